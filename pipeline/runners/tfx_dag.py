"""The graph as TFX components."""

import functools
import json
import tempfile
from typing import Any

from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.orchestration import metadata, pipeline
from tfx.orchestration.local.local_dag_runner import LocalDagRunner
from tfx.types import Artifact, Channel, component_spec, standard_artifacts

from fscd.components.io import store
from fscd.pipeline import graph
from fscd.pipeline.cache.plan import plan
from fscd.pipeline.cache.workspace import Workspace
from fscd.pipeline.runners.execute import execute
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import SPLITS
from fscd.schemas.job import Job
from fscd.schemas.results import Blessing


class EncodedExamples(Artifact):
    TYPE_NAME = "FscdEncodedExamples"


class Results(Artifact):
    TYPE_NAME = "FscdResults"


_TYPES = {
    "Examples": standard_artifacts.Examples,
    "Dataset": EncodedExamples,
    "Model": standard_artifacts.Model,
    "Evaluation": standard_artifacts.ModelEvaluation,
    "Blessing": standard_artifacts.ModelBlessing,
    "Artifact": Results,
}


class Executor(base_executor.BaseExecutor):
    """Runs a job in TFX's folders, and sets the properties that stock components read."""

    def Do(self, input_dict: Any, output_dict: Any, exec_properties: Any) -> None:
        [[artifact]] = output_dict.values()
        inputs = {name: artifacts[0].uri for name, artifacts in input_dict.items()}
        execute(exec_properties["job"], inputs, artifact.uri)
        if isinstance(artifact, standard_artifacts.Examples):
            artifact.split_names = json.dumps(SPLITS)
            artifact.set_string_custom_property("payload_format", "FORMAT_PARQUET")
            artifact.set_string_custom_property("file_format", "FILE_FORMAT_PARQUET")
        if isinstance(artifact, standard_artifacts.ModelBlessing):
            artifact.set_int_custom_property(
                "blessed", int(store.load(Blessing, artifact.uri).blessed)
            )


def _component(step: graph.Step, inputs: dict[str, Any], job: str) -> base_component.BaseComponent:
    kind, parameter = _TYPES[step.kind], component_spec.ChannelParameter
    spec = type(
        f"{step.name}Spec",
        (component_spec.ComponentSpec,),
        {
            "PARAMETERS": {"job": component_spec.ExecutionParameter(type=str)},
            "INPUTS": {name: parameter(type=channel.type) for name, channel in inputs.items()},
            "OUTPUTS": {step.output: parameter(type=kind)},
        },
    )
    members = {"SPEC_CLASS": spec, "EXECUTOR_SPEC": executor_spec.ExecutorClassSpec(Executor)}
    component = type(step.name, (base_component.BaseComponent,), members | {"__module__": __name__})
    return component(spec(job=job, **inputs, **{step.output: Channel(type=kind)}))


def components(
    config: Config, output: str, examples: Any = None, prefix: str = ""
) -> dict[str, Any]:
    """A component for each step, by step name. `examples` is a stock ExampleGen's channel."""
    jobs = plan(config, output, adopting=examples is not None)
    built: dict[str, Any] = {}
    channels = {"source": examples}
    for step in graph.steps(config, adopting=examples is not None):
        inputs = {name: channels[maker] for name, maker in step.inputs.items()}
        component = built[step.name] = _component(step, inputs, jobs[step.name]).with_id(
            prefix + step.name
        )
        component.add_upstream_nodes([built[name] for name in step.after])
        channels[step.name] = component.outputs[step.output]
    return built


def build(config: Config, output: str) -> pipeline.Pipeline:
    """The whole pipeline. Its artifacts are the work folder's, which every runner shares."""
    built = components(config, output)
    for component in built.values():
        [channel] = component.outputs.values()
        channel.set_external([store.load_file(Job, component.exec_properties["job"]).out])
    remote = store.is_remote(output)
    root = _temporary_folder().name if remote else f"{Workspace(output).root}/tfx"
    return pipeline.Pipeline(
        pipeline_name="fscd",
        pipeline_root=root,
        components=list(built.values()),
        metadata_connection_config=metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        # TFX can't see into S3, but a step whose result is there returns at once.
        enable_cache=not remote,
    )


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
