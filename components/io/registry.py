"""A serving folder: `<name>/<version>/` for each version, and `models.config`.

Versions are numbered across names, and the highest whole one is live. So a single rename makes a
version live, and no other state can disagree with what a server sees.
"""

import json
import os
import posixpath
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from fscd.components.io import locks, store
from fscd.schemas.artifacts import EXTRA, Inputs
from fscd.schemas.errors import InputError
from fscd.schemas.results import Metrics, Release
from fscd.schemas.selection import Selection

GRAPH = "saved_model.pb"
REPORT = "report.html"
RESULTS = (Selection.FILE, REPORT, Metrics.FILE)

_RELEASE = f"{EXTRA}/{Release.FILE}"
_HEADER = "# Written by fscd, which replaces it on every push.\n"


class Version(NamedTuple):
    folder: str
    name: str
    number: int
    release: Release

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"

    @property
    def content(self) -> str:
        return self.release.refresh or self.release.model

    @property
    def is_rollback(self) -> bool:
        return self.release.restores is not None

    def holds(self, release: Release) -> bool:
        return (self.release.model, self.release.name) == (release.model, release.name)

    def inputs(self) -> Inputs:
        return store.load(Inputs, f"{self.folder}/{EXTRA}")

    def metrics(self) -> Metrics:
        return store.load(Metrics, f"{self.folder}/{EXTRA}")


def model_files(folder: str) -> list[str]:
    """A SavedModel's own files, without the results that a version keeps beside them."""
    results = {f"{EXTRA}/{name}" for name in (*RESULTS, Release.FILE)}
    return [name for name in store.files(folder) if name not in results]


def model_id(folder: str) -> str:
    return store.digest(
        {name: store.fingerprint(f"{folder}/{name}") for name in model_files(folder)}
    )


def write_bundle(model: str, folder: str, release: Release, results: Mapping[str, bytes]) -> None:
    """Copies a model with its results: first the list of its files, and last its graph."""
    names = [name for name in model_files(model) if name != GRAPH]
    extras = {f"{EXTRA}/{name}": content for name, content in results.items()}
    store.save(release.but(files=[GRAPH, *names, *extras, _RELEASE]), f"{folder}/{EXTRA}")
    store.copy_all(model, folder, names)
    for name, content in extras.items():
        store.write(f"{folder}/{name}", content)
    store.copy(f"{model}/{GRAPH}", f"{folder}/{GRAPH}")


def remove_bundle(folder: str) -> None:
    if release := store.load_if_there(Release, f"{folder}/{EXTRA}"):
        store.remove_only(folder, release.files)


def results_of(folder: str) -> dict[str, bytes]:
    return {name: store.read(f"{folder}/{EXTRA}/{name}") for name in RESULTS}


class Registry:
    def __init__(self, root: str) -> None:
        self.root = root

    def locked(self) -> AbstractContextManager[None]:
        return locks.held(f"{self.root}/.fscd-lock", "", wait=True)

    def _folders(self) -> list[tuple[int, str]]:
        """The number and name of every version folder, whoever wrote it."""
        return sorted(
            (int(number), name)
            for name in store.entries(self.root)
            for number in store.entries(f"{self.root}/{name}")
            if number.isdecimal() and number == str(int(number))
        )

    def versions(self, whole: bool = True) -> list[Version]:
        """Our versions, oldest first. Those that are not `whole` were cut short."""
        found = []
        for number, name in self._folders():
            folder = f"{self.root}/{name}/{number}"
            release = store.load_if_there(Release, f"{folder}/{EXTRA}")
            if release and store.exists(f"{folder}/{GRAPH}") == whole:
                found.append(Version(folder, name, number, release))
        return found

    def live(self) -> Version | None:
        return next(reversed(self.versions()), None)

    def is_held(self) -> bool:
        """Whether a rollback keeps runs from pushing."""
        live = self.live()
        return live is not None and live.is_rollback

    def place_for(self, inputs: Inputs, name: str) -> tuple[str, int]:
        """The name and number of the next version. Other inputs get another name."""
        folders, ours = self._folders(), {v.name: v for v in self.versions()}
        if name in ours:
            taken = ours[name].inputs().contract() != inputs.contract()
        else:
            taken = any(
                store.exists(f"{self.root}/{n}/{v}/{GRAPH}") for v, n in folders if n == name
            )
        number = max((number for number, _ in folders), default=0) + 1
        return f"{name}-{store.digest(inputs.contract())[:8]}" if taken else name, number

    def add(self, model: str, release: Release, results: Mapping[str, bytes]) -> Version:
        """Makes a model live. Call this while `locked`."""
        name, number = self.place_for(store.load(Inputs, f"{model}/{EXTRA}"), release.name)
        folder = f"{self.root}/{name}/{number}"
        metrics = Metrics.model_validate_json(results[Metrics.FILE]).but(saved_model="..")
        results = {**results, Metrics.FILE: metrics.model_dump_json(indent=1).encode()}
        if store.is_remote(folder):
            write_bundle(model, folder, release, results)
        else:
            draft = f"{self.root}/.fscd-draft"
            store.remove(draft)
            try:
                write_bundle(model, draft, release, results)
                for file in store.files(draft):
                    store.sync(f"{draft}/{file}")
                os.makedirs(os.path.dirname(folder), exist_ok=True)
                os.rename(draft, folder)
            finally:
                store.remove(draft)
        self.write_server_config()
        return Version(folder, name, number, release)

    def write_server_config(self) -> None:
        """Lists every name. An object store can't rename, so there the versions are pinned."""
        entries = []
        for name, version in {version.name: version for version in self.versions()}.items():
            path = json.dumps(f"{self.root}/{name}", ensure_ascii=False)
            lines = [f'name: "{name}"', f"base_path: {path}", 'model_platform: "tensorflow"']
            if store.is_remote(self.root):
                lines.append(
                    f"model_version_policy {{ specific {{ versions: {version.number} }} }}"
                )
            entries.append("  config {\n" + "".join(f"    {line}\n" for line in lines) + "  }\n")
        uri = f"{self.root}/models.config"
        text = f"{_HEADER}model_config_list {{\n{''.join(entries)}}}\n"
        if store.exists(uri) and not store.read(uri).startswith(_HEADER.encode()):
            uri = f"{self.root}/fscd-models.config"  # The other file is the user's own.
        if not store.exists(uri) or store.read(uri) != text.encode():
            store.write(uri, text)

    def prune(self, keep: int) -> None:
        """Removes all but the newest versions.

        It spares the live name's previous version, each other name's last, which callers may still
        use, and the one that the results of the run around this folder describe.
        """
        versions, run = self.versions(), posixpath.dirname(self.root)
        results = store.load_if_there(Metrics, run) if self.root.endswith("/serving") else None
        spare = results and f"{run}/{results.saved_model}"
        for index, version in enumerate(versions[:-keep]):
            newer = sum(other.name == version.name for other in versions[index + 1 :])
            if newer >= (2 if version.name == versions[-1].name else 1) and version.folder != spare:
                remove_bundle(version.folder)
        for version in self.versions(whole=False):
            remove_bundle(version.folder)


def versions_in(path: str) -> list[Version]:
    """The versions in a serving folder, or in the folder of one model name."""
    root, _, name = path.rpartition("/")
    return Registry(path).versions() or [v for v in Registry(root).versions() if v.name == name]


def find_model(path: str) -> str:
    """The SavedModel that a path stands for: itself, a run's model, or a folder's live version."""
    if store.exists(f"{path}/{GRAPH}") and store.exists(f"{path}/{EXTRA}/{Inputs.FILE}"):
        return path
    if (metrics := store.load_if_there(Metrics, path)) and metrics.saved_model:
        return f"{path}/{metrics.saved_model}"
    versions = versions_in(path)
    if not versions:
        raise InputError(
            f"{path} is not a run's output folder, a serving folder or a version in one."
        )
    return versions[-1].folder
