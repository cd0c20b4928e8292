"""Runs one job. Every runner's task ends up here."""

import time
from collections.abc import Mapping

from fscd.components.io import progress, store
from fscd.components.io.timings import seconds_before
from fscd.pipeline.cache import workspace
from fscd.pipeline.runners import workers
from fscd.pipeline.runners.call import call, reporting
from fscd.schemas.artifacts import Manifest
from fscd.schemas.errors import InputError
from fscd.schemas.job import Job


def execute(path: str, inputs: Mapping[str, str] | None = None, out: str | None = None) -> Job:
    """Runs the job at `path`, unless its result is there. A runner may give folders of its own."""
    job = store.load_file(Job, path)
    if inputs and inputs != job.inputs and job.site:
        # The key doesn't cover inputs that a runner made, and a checkpoint must not outlive them.
        checkpoints = f"{job.site.checkpoints}{store.digest(sorted(inputs.items()))}"
        job = job.but(site=job.site.but(checkpoints=checkpoints))
    job = job.but(inputs=dict(inputs or job.inputs), out=out or job.out)
    with reporting(job.step), workspace.step_lock(job.work, job.step, wait=True):
        done = store.exists(f"{job.out}/{Manifest.FILE}") and workspace.intact_token(job.out)
        if done != job.token:
            started = time.monotonic()
            progress.send(event="started")
            workspace.begin(job.out)
            if job.site and job.site.cluster.size > 1:
                workers.run_together(job, job.site.cluster)
            else:
                call(job)
            _refuse_changed_files(job)
            seconds = round(time.monotonic() - started, 2)
            workspace.seal(
                job.out, job.token, seconds_before(job.inputs.values()) | {job.step: seconds}
            )
            if job.site and job.site.checkpoints:
                store.remove(job.site.checkpoints)
            progress.send(event="finished", seconds=seconds)
    return job


def _refuse_changed_files(job: Job) -> None:
    """A result is filed under what its files held at planning time, so they must not change."""
    if changed := [uri for uri, stamp in job.reads.items() if store.stamp(uri) != stamp]:
        raise InputError(
            f"{changed[0]} changed while {job.step} was waiting for it or reading it. Run again "
            "once it is fully written."
        )
