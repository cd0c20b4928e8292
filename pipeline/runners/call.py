"""Calls a job's function in this process."""

import contextlib
import os
import pkgutil
from collections.abc import Iterator

import pydantic

from fscd.components.io import progress
from fscd.schemas.errors import InputError, RejectedError
from fscd.schemas.job import Job


def call(job: Job) -> None:
    """pydantic turns the settings back into the types that the function declares."""
    # TensorFlow would take a GPU's whole memory, and leave none for a step in another process.
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    function = pydantic.validate_call(pkgutil.resolve_name(job.function))
    function(out=job.out, **job.inputs, **job.settings, **({"site": job.site} if job.site else {}))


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
