"""Training on several machines, each of which runs `fscd run` with its own `TF_CONFIG`.

The chief runs the graph. For each step that trains, it leaves a ticket for every other worker in
the shared output folder. All then run that step in a fresh process, as TensorFlow needs.
"""

import subprocess
import sys
import tempfile
import time

from fscd.components.io import store
from fscd.pipeline.runners.call import call, reporting
from fscd.schemas.cluster import Cluster
from fscd.schemas.errors import RunError
from fscd.schemas.job import Job

_DONE = b"done"
_POLL_SECONDS = 0.5


def _ticket(work: str, rank: int) -> str:
    return f"{work}/tickets/{rank}"


def _announce(work: str, cluster: Cluster, content: bytes) -> None:
    for rank in range(1, cluster.size):
        store.write(_ticket(work, rank), content)


def _run_apart(job: Job) -> None:
    command = [sys.executable, "-P", "-m", __name__]
    if subprocess.run(command, input=job.model_dump_json().encode(), check=False).returncode:
        raise RunError("Training failed on this worker or on another.")


def run_together(job: Job, cluster: Cluster) -> None:
    _announce(job.work, cluster, job.model_dump_json().encode())
    _run_apart(job)


def dismiss(work: str, cluster: Cluster) -> None:
    _announce(work, cluster, _DONE)


def serve(work: str, cluster: Cluster) -> None:
    """Runs this worker's tickets until the chief is done."""
    ticket = _ticket(work, cluster.rank)
    if store.exists(ticket) and store.read(ticket) == _DONE:
        store.remove(ticket)  # Left by an earlier run.
    while True:
        while not store.exists(ticket):
            time.sleep(_POLL_SECONDS)
        content = store.read(ticket)
        store.remove(ticket)
        if content == _DONE:
            return
        job = Job.model_validate_json(content)
        with tempfile.TemporaryDirectory() as unused:
            _run_apart(job.but(out=unused, site=job.site and job.site.but(cluster=cluster)))


if __name__ == "__main__":
    given = Job.model_validate_json(sys.stdin.read())
    with reporting(given.step):
        call(given)
