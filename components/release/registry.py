"""One `serving.name` in a serving folder, which it may share with other names and other teams.

A version is a bundle in `<name>/<number>/`, or in `<name>-<hash>/<number>/` if it takes other
inputs. Numbers run on across those folders, and the highest whole version is live. So a single
rename makes a version live, and no other state can disagree with what a server sees.
"""

import os
import posixpath
import re
import stat
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import NamedTuple

from fscd.components.io import locks, store
from fscd.components.release import bundles, server_config
from fscd.components.release.bundles import GRAPH
from fscd.schemas.artifacts import EXTRA, Inputs
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Metrics, Release

_SUFFIX = r"-[0-9a-f]{8}"


class Version(NamedTuple):
    folder: str
    name: str
    number: int
    release: Release

    def __str__(self) -> str:
        return f"{self.name}/{self.number}"

    @property
    def is_rollback(self) -> bool:
        return self.release.restores is not None

    def inputs(self) -> Inputs:
        return store.load(Inputs, f"{self.folder}/{EXTRA}")

    def metrics(self) -> Metrics:
        return store.load(Metrics, f"{self.folder}/{EXTRA}")

    def access_note(self) -> str | None:
        """A warning if only the version's owner can read it, as under umask 077."""
        if store.is_remote(self.folder):
            return None
        places = [f"{self.folder}/{GRAPH}", self.folder, posixpath.dirname(self.folder)]
        if all(os.stat(place).st_mode & (stat.S_IRGRP | stat.S_IROTH) for place in places):
            return None
        return (
            f"Only its owner can read {self}, so a server that runs as another user can't load "
            "it. Run chmod -R go+rX on the serving folder, and push under umask 022."
        )


def _numbers(folder: str) -> list[int]:
    """The version folders of one model name, whoever wrote them."""
    return sorted(int(n) for n in store.entries(folder) if n.isdecimal() and n == str(int(n)))


def _is_whole(folder: str) -> bool:
    return any(store.exists(f"{folder}/{graph}") for graph in (GRAPH, "saved_model.pbtxt"))


def _versions(root: str, name: str, whole: bool = True) -> list[Version]:
    """The versions that we wrote in one model name's folder."""
    found = []
    for number in _numbers(f"{root}/{name}"):
        folder = f"{root}/{name}/{number}"
        release = store.load_if_there(Release, f"{folder}/{EXTRA}")
        if release and _is_whole(folder) == whole:
            found.append(Version(folder, name, number, release))
    return found


class Registry:
    """The versions of `name` in the serving folder `root`."""

    def __init__(self, root: str, name: str) -> None:
        self.root, self.name = root, name

    @classmethod
    def at(cls, path: str) -> "Registry":
        """The versions in a model name's folder, in a serving folder, or in a run's own."""
        root, _, name = path.rpartition("/")
        if versions := _versions(root, name):
            return cls(root, versions[-1].release.name)
        for root in (path, f"{path}/serving"):
            names = {v.release.name for n in store.entries(root) for v in _versions(root, n)}
            if len(names) > 1:
                raise InputError(
                    f"{root} holds several models: {listing(sorted(names))}. Give the folder of "
                    f"one, such as {root}/{min(names)}."
                )
            if names:
                return cls(root, names.pop())
        raise InputError(
            f"{path} holds no versions that fscd pushed. Give a run's output folder, a serving "
            "folder or a model's folder in one."
        )

    def locked(self) -> AbstractContextManager[None]:
        """All names share the lock, as they share `models.config`."""
        return locks.held(f"{self.root}/.fscd-lock", "", wait=True)

    def _names(self) -> list[str]:
        own = re.compile(f"{re.escape(self.name)}({_SUFFIX})?")
        return [name for name in store.entries(self.root) if own.fullmatch(name)]

    def versions(self, whole: bool = True) -> list[Version]:
        """Oldest first. Those that are not `whole` were cut short."""
        found = (v for name in self._names() for v in _versions(self.root, name, whole))
        return sorted((v for v in found if v.release.name == self.name), key=lambda v: v.number)

    def live(self) -> Version | None:
        return next(reversed(self.versions()), None)

    def place_for(self, inputs: Inputs) -> tuple[str, int]:
        """The name and number of the next version. Other inputs get another name."""
        numbers = {name: _numbers(f"{self.root}/{name}") for name in self._names()}
        if ours := [version for version in self.versions() if version.name == self.name]:
            taken = ours[-1].inputs().contract() != inputs.contract()
        else:
            folder = f"{self.root}/{self.name}"
            taken = any(_is_whole(f"{folder}/{number}") for number in numbers.get(self.name, []))
        name = f"{self.name}-{store.digest(inputs.contract())[:8]}" if taken else self.name
        return name, 1 + max((n for own in numbers.values() for n in own), default=0)

    def add(self, model: str, release: Release, results: Mapping[str, bytes]) -> Version:
        """Makes a model live. Call this while `locked`."""
        bundles.refuse_unloadable(self.root)
        name, number = self.place_for(store.load(Inputs, f"{model}/{EXTRA}"))
        folder = f"{self.root}/{name}/{number}"
        if store.is_remote(folder):
            bundles.write(model, folder, release, results)
        else:
            draft = f"{self.root}/.fscd-draft"
            store.remove(draft)
            try:
                bundles.write(model, draft, release, results)
                for file in store.files(draft):
                    store.sync(f"{draft}/{file}")
                os.makedirs(os.path.dirname(folder), exist_ok=True)
                os.rename(draft, folder)
            finally:
                store.remove(draft)
        self.write_server_config()
        return Version(folder, name, number, release)

    def write_server_config(self) -> None:
        """Lists every model in the folder. An object store can't rename, so there we pin ours."""
        pinned: dict[str, int | None] = {}
        for name in store.entries(self.root):
            folder = f"{self.root}/{name}"
            whole = (n for n in reversed(_numbers(folder)) if _is_whole(f"{folder}/{n}"))
            if (number := next(whole, None)) is not None:
                is_ours = store.exists(f"{folder}/{number}/{EXTRA}/{Release.FILE}")
                pinned[name] = number if is_ours and store.is_remote(folder) else None
        server_config.write(self.root, pinned)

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
                bundles.remove(version.folder)
        for version in self.versions(whole=False):
            bundles.remove(version.folder)


def find_model(path: str) -> str:
    """The SavedModel that a path stands for: itself, a run's model, or a folder's live version."""
    if store.exists(f"{path}/{GRAPH}") and store.exists(f"{path}/{EXTRA}/{Inputs.FILE}"):
        return path
    if (metrics := store.load_if_there(Metrics, path)) and metrics.saved_model:
        return f"{path}/{metrics.saved_model}"
    root, _, name = path.rpartition("/")
    return (_versions(root, name) or Registry.at(path).versions())[-1].folder
