"""The work folder inside an output folder: steps' results, their jobs, locks and checkpoints."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager

from fscd.components.io import locks, store
from fscd.components.io.sources import WORK_FOLDER
from fscd.schemas.artifacts import Manifest
from fscd.schemas.errors import InputError
from fscd.schemas.job import Job

_UNFINISHED = ".unfinished"
_OLD_RESULTS = 2  # For each step, so that going back to earlier settings costs nothing.


def _manifest(folder: str) -> Manifest | None:
    try:
        return store.load_if_there(Manifest, folder)
    except InputError:
        return None


def _fingerprints(folder: str, names: list[str]) -> dict[str, str]:
    paths = {name: f"{folder}/{name}" for name in names}
    return {
        name: store.fingerprint(path) for name, path in paths.items() if store.info(path).is_file
    }


def sealed_token(folder: str) -> str | None:
    """The token of a finished step, without a look at its files."""
    manifest = _manifest(folder)
    return manifest.token if manifest else None


def intact_token(folder: str) -> str | None:
    """The token of a finished step, unless any of its files is gone or has changed."""
    manifest = _manifest(folder)
    if manifest and _fingerprints(folder, list(manifest.files)) == manifest.files:
        return manifest.token
    return None


def clear(folder: str) -> None:
    """Removes what a step wrote."""
    if manifest := _manifest(folder):
        store.remove_only(folder, [*manifest.files, _UNFINISHED, Manifest.FILE])
    elif store.exists(f"{folder}/{_UNFINISHED}"):
        store.remove(folder)


def begin(folder: str) -> None:
    clear(folder)
    store.write(f"{folder}/{_UNFINISHED}", "")


def seal(folder: str, token: str, seconds: dict[str, float]) -> None:
    store.remove_drafts(folder)
    names = [name for name in store.files(folder) if name not in (_UNFINISHED, Manifest.FILE)]
    store.save(Manifest(token=token, seconds=seconds, files=_fingerprints(folder, names)), folder)
    store.remove(f"{folder}/{_UNFINISHED}")


def step_lock(work: str, step: str, wait: bool = False) -> AbstractContextManager[None]:
    return locks.held(f"{work}/locks/{step}", _busy(work), wait)


def _busy(work: str) -> str:
    advice = "Wait for it, or give another --output."
    if store.is_remote(work):
        advice += f" A run that was killed lets go after {locks.LEASE_SECONDS} seconds."
    return f"Another run, or a step of one, is still using {work.rpartition('/')[0]}. {advice}"


class Workspace:
    def __init__(self, output: str) -> None:
        self.root = f"{output}/{WORK_FOLDER}"

    def folder(self, step: str, key: str) -> str:
        return f"{self.root}/steps/{step}/{key}"

    def checkpoints(self, step: str, key: str) -> str:
        return f"{self.root}/checkpoints/{step}-{key}"

    def locked(self) -> AbstractContextManager[None]:
        """Held by the process that starts a local run."""
        return locks.held(f"{self.root}/run.lock", _busy(self.root))

    def refuse_if_busy(self) -> None:
        """A step can outlive the process that started it, so each holds a lock of its own."""
        for step in locks.names_in(f"{self.root}/locks"):
            with step_lock(self.root, step):
                pass

    def add_jobs(self, jobs: Mapping[str, Job], folder: str = "component-jobs") -> dict[str, str]:
        """Writes jobs, and returns their paths by step name."""
        paths = {
            name: f"{self.root}/{folder}/{name}-{job.token}.json" for name, job in jobs.items()
        }
        for name, job in jobs.items():
            store.write(paths[name], job.model_dump_json())
        return paths

    def replace_jobs(self, jobs: Mapping[str, Job]) -> dict[str, str]:
        """Writes a run's jobs, and removes old jobs, checkpoints and results."""
        paths = self.add_jobs(jobs, "jobs")
        current = {
            *paths.values(),
            *(job.site.checkpoints for job in jobs.values() if job.site),
            *(j.out for j in jobs.values()),
        }
        for folder in (f"{self.root}/jobs", f"{self.root}/checkpoints"):
            for name in store.entries(folder):
                if (
                    re.fullmatch(r"\w+-[0-9a-f]{16,}(\.json)?", name)
                    and f"{folder}/{name}" not in current
                ):
                    store.remove(f"{folder}/{name}")
        for step in store.entries(f"{self.root}/steps"):
            folders = {self.folder(step, key) for key in store.entries(f"{self.root}/steps/{step}")}
            finished = {
                f: store.info(f"{f}/{Manifest.FILE}").mtime_ns or 0 for f in folders - current
            }
            for place, folder in enumerate(sorted(finished, key=lambda f: -finished[f])):
                if place >= _OLD_RESULTS or not finished[folder]:
                    clear(folder)
        return paths
