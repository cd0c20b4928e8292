"""The graph as a native Kubeflow pipeline.

TFX's own Kubeflow runner compiles for Vertex AI, and its output fails on open-source Kubeflow.
"""

import itertools
import linecache
import os
import re
import sys
import tempfile
from typing import Any, NamedTuple

import kfp
from kfp import dsl, kubernetes, local

from fscd.components.io import store
from fscd.pipeline import graph
from fscd.pipeline.cache.workspace import Workspace
from fscd.pipeline.runners import relay
from fscd.pipeline.runners.kfp_tasks import PIPELINE, as_parameter, pack, settings_of
from fscd.schemas.config.config import Config
from fscd.schemas.config.deployment import Kubeflow, Resources
from fscd.schemas.errors import InputError, suggestion

_TYPES = {"Examples": "Dataset", "Dataset": "Dataset", "Model": "Model"}
_SECRET = re.compile(r"://[^/\s\"]*[:@][^/\s\"]*@|--[\w-]*(secret|password|token|access.key)", re.I)
_LOCAL_RUNS = 5
_RETRY_WITHIN = "4w"  # Kubeflow counts this from the first attempt's start, and assumes one hour.
_NEWER_FIELDS = ("optional", "secretNameParameter", "pvcNameParameter")
"""kfp writes these beside older fields that say the same. Servers that lack one refuse the run."""


def _component(name: str, parameters: list[str], returns: str, call: str, image: str) -> Any:
    """kfp ships a function as its source text, so this writes one that calls `kfp_tasks`."""
    source = (
        f"def {name}({', '.join(parameters)}){returns}:\n"
        "    from fscd.pipeline.runners import kfp_tasks\n"
        f"    return kfp_tasks.{call}\n"
    )
    file = f"<fscd task {store.digest(source)}>"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    names = {"NamedTuple": NamedTuple, **vars(dsl), "__name__": __name__}
    exec(compile(source, file, "exec"), names)
    return dsl.component(names[name], base_image=image, install_kfp_package=False)


def _plan_component(steps: list[graph.Step], image: str) -> Any:
    names = ["config", "data", "candidates", "budget", "serving", "output"]
    returns = ", ".join(f"('{step.name}', str)" for step in steps)
    parameters = [*(f"{name}: str" for name in names), "planned: Output[Artifact]"]
    call = f"plan_task({', '.join(names)}, planned)"
    return _component("Plan", parameters, f" -> NamedTuple('Jobs', [{returns}])", call, image)


def _step_component(step: graph.Step, types: dict[str, str], image: str) -> Any:
    outputs = {step.output: types[step.name]}
    if step.name == "Pusher":
        outputs |= {"metrics": "Metrics", "report": "HTML"}
    parameters = [
        "job: str",
        *(f"{name}: Input[{types[maker]}]" for name, maker in step.inputs.items()),
        *(f"{name}: Output[{kind}]" for name, kind in outputs.items()),
    ]
    inputs = ", ".join(f"{name}={name}" for name in step.inputs)
    call = f"step_task(job, dict({inputs}), {', '.join(outputs)})"
    return _component(step.name, parameters, "", call, image)


def _equip(task: Any, settings: Kubeflow, name: str, trains: bool) -> None:
    own = settings.steps.get(name, Resources())
    wanted = settings.but(gpus=settings.gpus * trains).but(**own.model_dump(exclude_unset=True))
    task.set_display_name(name)
    if wanted.cpu:
        task.set_cpu_request(wanted.cpu).set_cpu_limit(wanted.cpu)
    if wanted.memory:
        task.set_memory_request(wanted.memory).set_memory_limit(wanted.memory)
    if wanted.gpus:
        task.set_accelerator_type(wanted.gpu_type).set_accelerator_limit(wanted.gpus)
    if wanted.retries:
        task.set_retry(wanted.retries, backoff_max_duration=_RETRY_WITHIN)
    if settings.volume:
        kubernetes.mount_pvc(task, settings.volume.claim, settings.volume.mount)
    for secret, keys in settings.secrets.items():
        kubernetes.use_secret_as_env(task, secret, dict(zip(keys, keys, strict=True)))
    for entries in task.platform_config.get("kubernetes", {}).values():
        for entry, name in itertools.product(entries, _NEWER_FIELDS):
            entry.pop(name, None)


def build(config: Config, image: str, output: str | None) -> Any:
    """The pipeline, with the two logs, `budget`, `serving` and `output` as run parameters."""
    steps, settings = graph.steps(config), pack(config)
    known = ["Plan", *(step.name for step in steps)]
    for name in config.kubeflow.steps:
        if name not in known:
            raise InputError(f"kubeflow.steps: {name!r} is not a step. {suggestion(name, known)}")
    types = {step.name: _TYPES.get(step.kind, "Artifact") for step in steps}

    def pipeline(
        output: str = output or "",
        data: str = as_parameter(config.data.path),
        candidates: str = as_parameter(config.data.candidates),
        budget: str = config.select.budget or "",
        serving: str = config.serving.path or "",
    ) -> None:
        """Selects the fields that earn their cost, and pushes a pre-ranker on them."""
        planned = _plan_component(steps, image)(
            config=settings,
            data=data,
            candidates=candidates,
            budget=budget,
            serving=serving,
            output=output,
        )
        _equip(planned.set_caching_options(False), config.kubeflow, "Plan", trains=False)
        tasks: dict[str, Any] = {}
        made: dict[str, Any] = {}
        for step in steps:
            inputs = {name: made[maker] for name, maker in step.inputs.items()}
            task = _step_component(step, types, image)(job=planned.outputs[step.name], **inputs)
            # Most volumes can be mounted on one machine at a time, so steps then take turns.
            after = list(tasks)[-1:] if config.kubeflow.volume else step.after
            task.after(*(tasks[name] for name in after)).set_caching_options(step.cached)
            _equip(task, config.kubeflow, step.name, step.trains)
            tasks[step.name], made[step.name] = task, task.outputs[step.output]

    del pipeline.__annotations__["return"]
    try:
        return dsl.pipeline(pipeline, name=PIPELINE)
    except ValueError as error:
        raise InputError(f"kubeflow: {error}") from None


def write(config: Config, image: str, output: str | None, file: str) -> None:
    """Compiles the pipeline to a YAML file, which may be shared: it holds no secret."""
    if _SECRET.search(f"{settings_of(config)} {output}"):
        raise InputError(
            "A path or a Beam option holds a credential, which would land in the pipeline file. "
            "Pass it through kubeflow.secrets."
        )
    with tempfile.TemporaryDirectory() as folder:
        kfp.compiler.Compiler().compile(build(config, image, output), f"{folder}/pipeline.yaml")
        store.write(file, store.read(f"{folder}/pipeline.yaml"))


def run(config: Config, output: str) -> None:
    """Runs the pipeline with `kfp.local`. It changes this process's environment."""
    with tempfile.TemporaryDirectory() as temporary:
        root = temporary if store.is_remote(output) else f"{Workspace(output).root}/kfp"
        if len(store.entries(root)) > _LOCAL_RUNS:
            store.remove(root)  # It holds only pointers, and copies of models.
        # kfp.local replaces every "python3" in a task's arguments with `sys.executable`, unquoted.
        os.environ["PATH"] = f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"
        os.environ["PYTHONSAFEPATH"], sys.executable = "1", "python3"
        local.init(local.SubprocessRunner(use_venv=False), root, enable_caching=True)
        with relay.serving():
            build(config.but(kubeflow=Kubeflow()), "python", output)()
