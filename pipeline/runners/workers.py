"""Training on several machines, each of which runs `fscd run` with its own `TF_CONFIG`.

The chief runs the graph. For each step that trains, it leaves a ticket for every other worker in
the shared output folder. All then run that step in a fresh process, as TensorFlow needs. The chief
also keeps rewriting one file, its pulse, by which workers tell this run from an earlier one.
"""

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator

from fscd.components.io import store
from fscd.pipeline.runners.call import call, reporting
from fscd.schemas.cluster import Cluster
from fscd.schemas.errors import RunError
from fscd.schemas.job import Job

_DONE = "done"
_POLL_SECONDS = 0.5
_PULSE_SECONDS = 2.0
_PATIENCE_SECONDS = 600.0
"""How long the chief and a worker wait for a sign of each other."""


def _tickets(work: str, cluster: Cluster) -> dict[int, str]:
    return {rank: f"{work}/tickets/{rank}" for rank in range(1, cluster.size)}


def _pulse(work: str) -> str:
    return f"{work}/tickets/chief"


def _read(uri: str) -> str:
    try:
        return store.read(uri).decode()
    except FileNotFoundError:
        return ""


def _run_apart(job: Job) -> None:
    command = [sys.executable, "-P", "-m", __name__]
    if subprocess.run(command, input=job.model_dump_json().encode(), check=False).returncode:
        raise RunError("Training failed on this worker or on another.")


@contextlib.contextmanager
def leading(work: str, cluster: Cluster) -> Iterator[None]:
    """Held by the chief for a whole run. Its end dismisses the workers."""
    if cluster.size == 1:
        yield
        return
    for ticket in _tickets(work, cluster).values():
        store.remove(ticket)  # A run that was killed may have left it.
    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_PULSE_SECONDS):
            with contextlib.suppress(OSError):
                store.write(_pulse(work), uuid.uuid4().hex)

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
        store.write(_pulse(work), f"{_DONE} {uuid.uuid4().hex}")


def run_together(job: Job, cluster: Cluster) -> None:
    """Runs a job once every worker has taken its ticket, since TensorFlow would wait for ever."""
    tickets, deadline = _tickets(job.work, cluster), time.monotonic() + _PATIENCE_SECONDS
    for ticket in tickets.values():
        store.write(ticket, job.model_dump_json())
    while absent := [rank for rank, ticket in tickets.items() if store.exists(ticket)]:
        if time.monotonic() > deadline:
            raise RunError(
                f"Worker {absent[0]} did not join within {_PATIENCE_SECONDS:g} seconds. Start "
                "every worker of TF_CONFIG with the same --output."
            )
        time.sleep(_POLL_SECONDS)
    _run_apart(job)


def serve(work: str, cluster: Cluster) -> None:
    """Runs this worker's tickets until the chief is done."""
    ticket = _tickets(work, cluster)[cluster.rank]
    last, heard = _read(_pulse(work)), time.monotonic()
    while time.monotonic() < heard + _PATIENCE_SECONDS:
        time.sleep(_POLL_SECONDS)
        if (pulse := _read(_pulse(work))) == last:
            continue
        if pulse.startswith(_DONE):
            return
        if content := _read(ticket):
            store.remove(ticket)
            job = Job.model_validate_json(content)
            with tempfile.TemporaryDirectory() as unused:
                _run_apart(job.but(out=unused, site=job.site and job.site.but(cluster=cluster)))
        last, heard = pulse, time.monotonic()
    # A chief with nothing to train may have finished before this worker started.
    if not last.startswith(_DONE):
        raise RunError(
            f"The chief gave no sign for {_PATIENCE_SECONDS:g} seconds. Start it with the same "
            "--output as this worker."
        )


if __name__ == "__main__":
    given = Job.model_validate_json(sys.stdin.read())
    with reporting(given.step):
        call(given)
