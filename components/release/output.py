"""A run's output folder: its results, and the models that were held or rejected."""

import datetime
import re

from fscd.components.io import store
from fscd.components.io.sources import WORK_FOLDER
from fscd.components.release import bundles
from fscd.components.release.bundles import REPORT, RESULTS, SHEET
from fscd.components.report import sheet
from fscd.schemas.artifacts import EXTRA
from fscd.schemas.base import Stored
from fscd.schemas.errors import InputError
from fscd.schemas.results import Metrics, Release
from fscd.schemas.selection import Selection

REJECTED_MODEL = "model"

_OUR_REPORT = re.compile(rb"<title>Pre-ranker on \d+ of \d+ fields</title>")


def refuse_to_overwrite(output: str) -> None:
    """Refuses a folder in which a file of the user's own has the name of one of our results."""
    has_run = store.exists(f"{output}/{WORK_FOLDER}") or _holds(Metrics, output)
    for name in RESULTS:
        if store.exists(f"{output}/{name}") and not (has_run and _is_ours(output, name)):
            raise InputError(
                f"{output}/{name} is not a result of a run in this folder, and would be "
                "overwritten. Move it, or give another --output."
            )


def _is_ours(output: str, name: str) -> bool:
    if name == SHEET:
        return sheet.is_one(store.read(f"{output}/{name}"))
    if name != REPORT:
        return _holds(Metrics if name == Metrics.FILE else Selection, output)
    page = store.read(f"{output}/{name}")
    if _OUR_REPORT.search(page):
        return True
    model = _holds(Metrics, output) and store.load(Metrics, output).saved_model
    copy = f"{output}/{model}/{EXTRA}/{name}"
    return store.exists(copy) and store.read(copy) == page


def _holds(kind: type[Stored], folder: str) -> bool:
    try:
        return store.load_if_there(kind, folder) is not None
    except InputError:
        return False


def hold(output: str, model: str, release: Release, results: dict[str, bytes]) -> str:
    """Keeps a model that a rollback keeps from going live, and returns its place."""
    place = f"held/{release.model}"
    if not store.exists(f"{output}/{place}/{bundles.GRAPH}"):
        bundles.write(model, f"{output}/{place}", release, results)
    return place


def drop_held(output: str, but: str) -> None:
    for name in store.entries(f"{output}/held"):
        if f"held/{name}" != but:
            bundles.remove(f"{output}/held/{name}")


def keep_rejected(output: str, model: str, release: Release, results: dict[str, bytes]) -> str:
    """Keeps a rejected run's results, with its model for anyone who overrules the checks."""
    root = f"{output}/rejected"
    folder = f"{root}/{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S.%fZ}"
    bundles.write(model, f"{folder}/{REJECTED_MODEL}", release, results)
    for name, content in results.items():
        store.write(f"{folder}/{name}", content)
    ours = [name for name in store.entries(root) if name[:8].isdecimal() and name.endswith("Z")]
    for name in ours[: -release.keep]:
        bundles.remove(f"{root}/{name}/{REJECTED_MODEL}")
        store.remove_only(f"{root}/{name}", RESULTS)
    return folder
