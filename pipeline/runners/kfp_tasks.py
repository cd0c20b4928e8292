"""What Kubeflow's tasks run.

Steps keep their files in the output folder, where Beam's workers and later runs can reach them.
An artifact names its step's folder, so Kubeflow never copies a log between tasks. A `Model` also
holds the SavedModel itself.
"""

import base64
import collections
import json
import lzma
import os
from pathlib import Path
from typing import Any

from fscd.components.io import store
from fscd.pipeline.runners import relay
from fscd.pipeline.runners.call import reporting
from fscd.pipeline.runners.process import collect_less_garbage
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import GivenSplits
from fscd.schemas.errors import InputError

PIPELINE = "fscd-prerank"

_LONGEST_CONFIG = 100_000  # Linux takes 128 KiB in one argument, which holds all of a task's input.
_LONGEST_SETTING = 2000  # An artifact's metadata is in that argument too.


def settings_of(config: Config) -> str:
    return config.model_dump_json(by_alias=True, exclude={"kubeflow"})


def pack(config: Config) -> str:
    """The config, compressed, since thousands of names overflow a command line."""
    packed = base64.b64encode(lzma.compress(settings_of(config).encode())).decode()
    if len(packed) > _LONGEST_CONFIG:
        raise InputError(
            f"The config takes {len(packed):,} bytes even when compressed, and a task can be given "
            f"{_LONGEST_CONFIG:,}. Shorten `fields` or `data.columns`, or give the files a header."
        )
    return packed


def as_parameter(path: str | GivenSplits | None) -> str:
    """A log's place as text: one path, JSON for its splits, or nothing."""
    return path.model_dump_json(exclude_none=True) if isinstance(path, GivenSplits) else path or ""


def plan_task(
    config: str, data: str, candidates: str, budget: str, serving: str, output: str, planned: Any
) -> tuple[str, ...]:
    """Applies the run's parameters, and returns each step's job."""
    settings = json.loads(lzma.decompress(base64.b64decode(config)))
    for key, given in [("path", data), ("candidates", candidates)]:
        settings["data"][key] = json.loads(given) if given.startswith('{"') else given or None
    settings["select"]["budget"] = budget or None
    settings["serving"]["path"] = serving or None
    jobs = relay.call(_plan, settings, output, planned.uri)
    Path(planned.path).write_text(json.dumps(jobs, indent=1), encoding="utf-8")
    return collections.namedtuple("Jobs", list(jobs))(**jobs)


def _plan(settings: dict[str, Any], output: str, artifact: str) -> dict[str, str]:
    from fscd.pipeline.cache.plan import plan
    from fscd.pipeline.loading import load_config

    with reporting("Plan"):
        folder = store.absolute(output or _beside(artifact))
        try:
            return plan(load_config(settings), folder)
        except PermissionError as error:
            raise InputError(
                f"{error}. Tasks run as user {os.getuid()}, and a fresh volume belongs to root. "
                f"Give that user the folder {folder}, once, with chown."
            ) from None


def _beside(artifact: str) -> str:
    """The output folder of a run under `kfp.local` that names none: beside the runs' folders.

    A cluster's URIs tell neither where the pipeline root ends nor which server holds it.
    """
    root, found, _ = artifact.rpartition(f"/{PIPELINE}")
    if store.is_remote(artifact) or not found:
        raise InputError("Set the run's `output` to a folder of yours that the tasks can reach.")
    return f"{root}/fscd-output"


def step_task(
    job: str, inputs: dict[str, Any], artifact: Any, metrics: Any = None, report: Any = None
) -> None:
    """Runs a job on the folders that its input artifacts name, and fills its own artifacts."""
    collect_less_garbage()
    folders = {name: own.metadata["folder"] for name, own in inputs.items()}
    described = relay.call(_step, job, folders, artifact.path, report and report.path)
    artifact.metadata.update(described)
    if metrics is not None:
        for name, value in described.items():
            if isinstance(value, float):
                metrics.log_metric(name, value)


def _step(path: str, inputs: dict[str, str], artifact: str, report: str | None) -> dict[str, Any]:
    from fscd.components.release.bundles import REPORT
    from fscd.pipeline.runners import lineage
    from fscd.pipeline.runners.execute import execute
    from fscd.schemas.artifacts import SAVED_MODEL

    job = execute(path, inputs)
    described = {**lineage.parameters(job, _LONGEST_SETTING), **lineage.properties(job.out)}
    if store.exists(f"{job.out}/{SAVED_MODEL}"):
        store.copy_all(f"{job.out}/{SAVED_MODEL}", artifact)
    else:
        store.write(artifact, job.out + "\n")
    if report:
        store.copy(f"{job.out}/{REPORT}", report)
        described |= pushed[1] if (pushed := lineage.pushed(job)) else {}
    return {"folder": job.out, **described}
