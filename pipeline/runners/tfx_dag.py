"""The graph as TFX components."""

import functools
import json
import tempfile
from typing import Any

from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.orchestration.portable.outputs_utils import RESOLVED_AT_RUNTIME
from tfx.types import Artifact, Channel, component_spec, standard_artifacts

from fscd.components.io import store
from fscd.components.release.bundles import GRAPH
from fscd.pipeline import graph
from fscd.pipeline.cache.plan import plan, plan_for_own_pipeline
from fscd.pipeline.cache.workspace import Workspace, sealed_token
from fscd.pipeline.runners import lineage
from fscd.pipeline.runners.execute import execute
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import SPLITS
from fscd.schemas.job import Job


class EncodedExamples(Artifact):
    TYPE_NAME = "FscdEncodedExamples"


class Weights(Artifact):
    TYPE_NAME = "FscdWeights"


class Results(Artifact):
    TYPE_NAME = "FscdResults"


_TYPES = {
    "Examples": standard_artifacts.Examples,
    "Dataset": EncodedExamples,
    "Weights": Weights,
    "Model": standard_artifacts.Model,
    "Evaluation": standard_artifacts.ModelEvaluation,
    "Blessing": standard_artifacts.ModelBlessing,
    "Artifact": Results,
}
_PIPELINE = "fscd"
_PUSHED = "pushed_model"
_TOKEN, _WORK = "fscd_token", "fscd_work"


class Executor(base_executor.BaseExecutor):
    """Runs a job in TFX's folders, and sets the properties that stock components read."""

    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        [[artifact]] = (artifacts for name, artifacts in output_dict.items() if name != _PUSHED)
        inputs = {name: artifacts[0].uri for name, artifacts in input_dict.items()}
        job = execute(exec_properties["job"], inputs, artifact.uri)
        # Only the results in the work folder are ours to clean up.
        ours = {_TOKEN: job.token, _WORK: job.work} if artifact.is_external else {}
        _describe(artifact, {**ours, **lineage.properties(job.out)})
        if isinstance(artifact, standard_artifacts.Examples):
            artifact.split_names = json.dumps(SPLITS)
            artifact.set_string_custom_property("payload_format", "FORMAT_PARQUET")
            artifact.set_string_custom_property("file_format", "FILE_FORMAT_PARQUET")
        if _PUSHED in output_dict and (pushed := lineage.pushed(job)):
            [version] = output_dict[_PUSHED]
            version.uri, properties = pushed
            _describe(version, {**ours, **properties})


def _describe(artifact: Artifact, properties: lineage.Properties) -> None:
    for name, value in properties.items():
        if isinstance(value, str):
            artifact.set_string_custom_property(name, value)
        elif isinstance(value, int):
            artifact.set_int_custom_property(name, value)
        else:
            artifact.set_float_custom_property(name, value)


def _component(step: graph.Step, inputs: dict[str, Any], job: str) -> base_component.BaseComponent:
    outputs, parameter = {step.output: _TYPES[step.kind]}, component_spec.ChannelParameter
    if step.name == "Pusher":
        outputs[_PUSHED] = standard_artifacts.PushedModel
    given = {"job": job, **lineage.parameters(store.load_file(Job, job))}
    spec = type(
        f"{step.name}Spec",
        (component_spec.ComponentSpec,),
        {
            "PARAMETERS": {name: component_spec.ExecutionParameter(type=str) for name in given},
            "INPUTS": {name: parameter(type=channel.type) for name, channel in inputs.items()},
            "OUTPUTS": {name: parameter(type=kind) for name, kind in outputs.items()},
        },
    )
    members = {"SPEC_CLASS": spec, "EXECUTOR_SPEC": executor_spec.ExecutorClassSpec(Executor)}
    component = type(step.name, (base_component.BaseComponent,), members | {"__module__": __name__})
    channels = {name: Channel(type=kind) for name, kind in outputs.items()}
    built = component(spec(**given, **inputs, **channels))
    if _PUSHED in outputs:  # Its place is the version's own folder, which only the Pusher knows.
        built.outputs[_PUSHED].set_external([RESOLVED_AT_RUNTIME])
    return built


def _outside(examples: Any) -> dict[str, Any]:
    """The channel of stock examples, with the graph of the Transform that made them, if one did."""
    if examples is None:
        return {}
    siblings = getattr(getattr(examples, "producer_component", None), "outputs", {})
    graphs = [own for own in siblings.values() if own.type is standard_artifacts.TransformGraph]
    return {"source": examples} | ({"transform_graph": graphs[0]} if graphs else {})


def components(config: Config, output: str, examples: Any = None) -> dict[str, Any]:
    """A component for each step, by step name. `examples` is a stock component's channel."""
    jobs = plan_for_own_pipeline(config, output, adopting=examples is not None)
    return _wired(config, jobs, examples, "Fscd")


def _wired(
    config: Config, jobs: dict[str, str], examples: Any = None, prefix: str = ""
) -> dict[str, Any]:
    built: dict[str, Any] = {}
    channels: dict[str, Any] = {}
    outside = _outside(examples)
    for step in graph.steps(config, adopting=examples is not None):
        inputs = {name: channels[maker] for name, maker in step.inputs.items()}
        inputs |= {name: outside[name] for name in step.outside if name in outside}
        component = built[step.name] = _component(step, inputs, jobs[step.name]).with_id(
            prefix + step.name
        )
        component.add_upstream_nodes([built[name] for name in step.after])
        channels[step.name] = component.outputs[step.output]
    return built


def build(config: Config, output: str, connection: Any = None) -> pipeline.Pipeline:
    """The whole pipeline. Its artifacts are the work folder's, which every runner shares."""
    paths = plan(config, output)
    built = _wired(config, paths)
    jobs = {name: store.load_file(Job, path) for name, path in paths.items()}
    for step in graph.steps(config):
        built[step.name].outputs[step.output].set_external([jobs[step.name].out])
    remote = store.is_remote(output)
    root = _temporary_folder().name if remote else f"{Workspace(output).root}/tfx"
    connection = connection or metadata.sqlite_metadata_connection_config(f"{root}/metadata.db")
    _mark_deleted(connection, Workspace(output).root, {j.out: j.token for j in jobs.values()})
    return pipeline.Pipeline(
        pipeline_name=_PIPELINE,
        pipeline_root=root,
        components=list(built.values()),
        metadata_connection_config=connection,
        # TFX can't see into S3, but a step whose result is there returns at once.
        enable_cache=not remote,
    )


def _mark_deleted(connection: Any, work: str, tokens: dict[str, str]) -> None:
    """Marks the artifacts that clean-up removed, and those whose folders this run will rebuild."""

    def is_gone(artifact: Any) -> bool:
        if "pushed" in artifact.custom_properties:
            return not store.exists(f"{artifact.uri}/{GRAPH}")
        token = artifact.custom_properties[_TOKEN].string_value
        return token != (tokens.get(artifact.uri) or sealed_token(artifact.uri))

    def is_ours(artifact: Any) -> bool:
        owner = artifact.custom_properties.get(_WORK)
        return bool(owner) and owner.string_value == work

    with metadata.Metadata(connection) as handle:
        context = handle.store.get_context_by_type_and_name("pipeline", _PIPELINE)
        known = handle.store.get_artifacts_by_context(context.id) if context else []
        gone = [own for own in known if own.state == own.LIVE and is_ours(own) and is_gone(own)]
        for artifact in gone:
            artifact.state = artifact.DELETED
        if gone:
            handle.store.put_artifacts(gone)


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """ML Metadata's SQLite file can't be in an object store."""
    return tempfile.TemporaryDirectory()


def run(config: Config, output: str) -> None:
    built = build(config, output)
    for name in store.entries(built.pipeline_info.pipeline_root):
        if not name.startswith("metadata.db"):  # The empty folders of earlier runs.
            store.remove(f"{built.pipeline_info.pipeline_root}/{name}")
    LocalDagRunner().run(built)
    _mark_deleted(built.metadata_connection_config, Workspace(output).root, {})  # Old versions.
