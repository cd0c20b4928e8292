"""Runs one job. Every runner's task ends up here."""

import contextlib
import inspect
import os
import pkgutil
import time
from collections.abc import Iterator, Mapping

import pydantic

from fscd.components.io import progress, store
from fscd.pipeline.cache import workspace
from fscd.pipeline.runners import workers
from fscd.schemas.artifacts import Manifest
from fscd.schemas.cluster import Cluster
from fscd.schemas.errors import InputError, RejectedError
from fscd.schemas.job import Job


def execute(path: str, inputs: Mapping[str, str] | None = None, out: str | None = None) -> Job:
    """Runs the job at `path`, unless its result is there. A runner may give folders of its own."""
    job = store.load_file(Job, path)
    job = job.but(inputs=dict(inputs or job.inputs), out=out or job.out)
    with reporting(job.step), workspace.step_lock(job.work, job.step, wait=True):
        done = store.exists(f"{job.out}/{Manifest.FILE}") and workspace.intact_token(job.out)
        if done != job.token:
            started = time.monotonic()
            progress.send(event="started")
            workspace.begin(job.out)
            if job.trains and Cluster.from_environment().size > 1:
                workers.run_together(job)
            else:
                call(job)
            _refuse_changed_files(job)
            seconds = round(time.monotonic() - started, 2)
            workspace.seal(job.out, job.token, _earlier_seconds(job) | {job.step: seconds})
            store.remove(workspace.checkpoints(job))
            progress.send(event="finished", seconds=seconds)
    return job


def call(job: Job, out: str | None = None) -> None:
    """Calls the step's function, with its settings turned back into typed values."""
    function = pkgutil.resolve_name(job.function)
    offered = {"checkpoints": workspace.checkpoints(job), "seconds": _earlier_seconds(job)}
    wanted = {k: v for k, v in offered.items() if k in inspect.signature(function).parameters}
    pydantic.validate_call(function)(out=out or job.out, **job.inputs, **job.settings, **wanted)


def _refuse_changed_files(job: Job) -> None:
    """A result is filed under what its files held at planning time, so they must not change."""
    if changed := [uri for uri, stamp in job.reads.items() if store.stamp(uri) != stamp]:
        raise InputError(
            f"{changed[0]} changed while {job.step} was waiting for it or reading it. Run again "
            "once it is fully written."
        )


def _earlier_seconds(job: Job) -> dict[str, float]:
    manifests = [store.load_if_there(Manifest, folder) for folder in job.inputs.values()]
    return {
        step: time
        for manifest in filter(None, manifests)
        for step, time in manifest.seconds.items()
    }


@contextlib.contextmanager
def reporting(step: str) -> Iterator[None]:
    """Passes an error on to the process that started the run, since runners lose its message."""
    os.environ[progress.STEP] = step
    try:
        yield
    except Exception as error:
        expected = isinstance(error, InputError | RejectedError)
        text = (
            str(error) if expected else f"{step} failed: {type(error).__name__}: {str(error)[:500]}"
        )
        progress.send(event="failed", kind=type(error).__name__, text=text)
        raise
