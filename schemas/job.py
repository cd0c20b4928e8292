"""One step of one run, with everything settled: all that a runner has to pass on."""

from typing import Any

from fscd.schemas.base import Record, Stored
from fscd.schemas.cluster import Cluster


class Site(Record):
    """Where a step trains. Nothing here changes its result."""

    checkpoints: str | None = None
    cluster: Cluster = Cluster()


class Job(Stored):
    FILE = "job.json"

    step: str
    function: str
    settings: dict[str, Any]
    work: str
    """The run's work folder."""
    out: str
    inputs: dict[str, str]
    token: str
    """Stays the same for just as long as `out` holds this job's intact result."""
    fingerprints: dict[str, str] = {}
    """Of its code and of the outside files that it reads, and the cache key that covers all."""
    site: Site | None = None
    """For a step that trains."""
    reads: dict[str, str] = {}
    """The files that it reads from outside the pipeline, with their stamps when it was planned."""
