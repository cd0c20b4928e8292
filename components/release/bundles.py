"""A bundle: a SavedModel with the results that describe it, and a list of its files.

A bundle may come from anyone, so nothing in it is trusted to name a place outside it.
"""

import re
from collections.abc import Mapping

from fscd.components.io import store
from fscd.schemas.artifacts import EXTRA
from fscd.schemas.errors import InputError
from fscd.schemas.results import Metrics, Release
from fscd.schemas.selection import Selection

GRAPH = "saved_model.pb"
REPORT = "report.html"
SHEET = "look_ups.csv"
RESULTS = (Selection.FILE, SHEET, REPORT, Metrics.FILE)

_RELEASE = f"{EXTRA}/{Release.FILE}"


def refuse_unloadable(folder: str) -> None:
    """TensorFlow finds a model's weights by taking their path for a glob."""
    if re.search(r"\[.*\]|\\", folder):
        raise InputError(
            f"TensorFlow can't load a model from {folder}, since it takes brackets and "
            "backslashes in a path for a pattern. Use a folder without them."
        )


def model_files(folder: str) -> list[str]:
    """A SavedModel's own files, without the results that a bundle keeps beside them."""
    names = store.files(folder)
    for name in names:
        if not store.stays_inside(folder, name):
            raise InputError(f"{folder}/{name} is a link out of the model's folder. Remove it.")
    results = {f"{EXTRA}/{name}" for name in (*RESULTS, Release.FILE)}
    return [name for name in names if name not in results]


def model_id(folder: str) -> str:
    return store.digest(
        {name: store.fingerprint(f"{folder}/{name}") for name in model_files(folder)}
    )


def write(model: str, folder: str, release: Release, results: Mapping[str, bytes]) -> None:
    """Copies a model with its results: first the list of its files, and last its graph."""
    names = [name for name in model_files(model) if name != GRAPH]
    metrics = Metrics.model_validate_json(results[Metrics.FILE]).but(saved_model="..")
    results = {**results, Metrics.FILE: metrics.model_dump_json(indent=1).encode()}
    extras = {f"{EXTRA}/{name}": content for name, content in results.items()}
    store.save(release.but(files=[GRAPH, *names, *extras, _RELEASE]), f"{folder}/{EXTRA}")
    store.copy_all(model, folder, names)
    for name, content in extras.items():
        store.write(f"{folder}/{name}", content)
    store.copy_whole(f"{model}/{GRAPH}", f"{folder}/{GRAPH}")


def remove(folder: str) -> None:
    if release := store.load_if_there(Release, f"{folder}/{EXTRA}"):
        store.remove_only(folder, release.files)


def results_of(folder: str) -> dict[str, bytes]:
    """A bundle of version 1 has no sheet."""
    uris = {name: f"{folder}/{EXTRA}/{name}" for name in RESULTS}
    return {name: store.read(uri) for name, uri in uris.items() if store.exists(uri)}
