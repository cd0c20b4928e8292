"""Pusher: publishes the model and the results, `metrics.json` last. It is never cached."""

import datetime
import time
from typing import Any, Literal

from fscd.components import changes, releases, report
from fscd.components.io import registry, store
from fscd.components.io.registry import REPORT, RESULTS, Registry
from fscd.components.summary import summarize
from fscd.schemas.artifacts import EXTRA, SAVED_MODEL, Examples, Gates, Inputs, Statistics
from fscd.schemas.deployment import Serving
from fscd.schemas.errors import RejectedError
from fscd.schemas.results import Blessing, Evaluation, Lineage, Metrics, Release
from fscd.schemas.selection import Selection

Status = Literal["pushed", "unchanged", "held", "rejected"]


def run(
    model: str,
    blessing: str,
    evaluation: str,
    selection: str,
    examples: str,
    encoded: str,
    out: str,
    output: str,
    serving: Serving,
    settings: dict[str, Any],
    lineage: Lineage,
    seconds: dict[str, float],
    gated: str | None = None,
) -> None:
    """Publishes into `output`, and into `serving.path`, which may be the output's own."""
    started, saved_model = time.monotonic(), f"{model}/{SAVED_MODEL}"
    chosen, verdict = store.load(Selection, selection), store.load(Blessing, blessing)
    measured, statistics = store.load(Evaluation, evaluation), store.load(Statistics, encoded)
    described, inputs = store.load(Examples, examples), store.load(Inputs, f"{saved_model}/{EXTRA}")
    release = Release(model=registry.model_id(saved_model), name=serving.name, keep=serving.keep)
    watched = Registry(serving.path or f"{output}/serving")

    status, live = _status(verdict, watched, release), str(watched.live() or "")
    if status == "pushed":
        live = "{}/{}".format(*watched.place_for(inputs, serving.name))
    notes = described.notes + statistics.notes + chosen.notes + inputs.notes + measured.notes
    metrics = Metrics(
        **dict(measured.but(notes=notes)),
        saved_model=None,
        status=status,
        live=live or None,
        blessed=verdict.blessed,
        checks=verdict.checks,
        data=summarize(described, statistics, measured, chosen.selected),
        seconds=seconds,
        settings=settings,
        lineage=lineage,
    )
    if last := store.load_if_there(Metrics, output):
        metrics = metrics.but(changes=list(changes.between(last, metrics)))
    page = report.render(metrics, chosen, store.load_if_there(Gates, gated), statistics.review)
    metrics = metrics.but(seconds=seconds | {"Pusher": round(time.monotonic() - started, 2)})
    store.save(chosen, out)
    store.write(f"{out}/{REPORT}", page)
    store.save(metrics, out)

    if status == "rejected":
        folder = _keep_rejected(out, output, serving.keep)
        failed = "".join(f"\n  {c.name}: {c.detail}" for c in verdict.checks if c.passed is False)
        raise RejectedError(
            f"The model was rejected, and nothing was pushed.{failed}\nSee {folder}/{REPORT}"
        )
    place = _publish(saved_model, release, out, output, watched)
    for name in RESULTS[:-1]:
        store.write(f"{output}/{name}", store.read(f"{out}/{name}"))
    store.save(metrics.but(saved_model=place), output)
    _clean_up(output, place, watched, serving.keep)


def _publish(model: str, release: Release, out: str, output: str, watched: Registry) -> str:
    """Puts a blessed model in its places, and returns the one in the output folder."""
    results = {name: store.read(f"{out}/{name}") for name in RESULTS}
    if watched.is_held():
        place = f"held/{release.model}"
        if not store.exists(f"{output}/{place}/{registry.GRAPH}"):
            registry.write_bundle(model, f"{output}/{place}", release, results)
        return place
    own = Registry(f"{output}/serving")
    with own.locked():
        version = own.live()
        if not version or not version.holds(release):
            version = own.add(model, release, results)
        own.write_server_config()
    if watched.root != own.root:
        releases.push(version.folder, watched.root, ends_hold=False)
    return f"serving/{version}"


def _clean_up(output: str, place: str, watched: Registry, keep: int) -> None:
    for name in store.entries(f"{output}/held"):
        if f"held/{name}" != place:
            registry.remove_bundle(f"{output}/held/{name}")
    for versions in map(Registry, {f"{output}/serving", watched.root}):
        with versions.locked():
            versions.prune(keep)


def _status(verdict: Blessing, watched: Registry, release: Release) -> Status:
    live = watched.live()
    if not verdict.blessed:
        return "rejected"
    if live and live.is_rollback:
        return "held"
    return "unchanged" if live and live.holds(release) else "pushed"


def _keep_rejected(results: str, output: str, keep: int) -> str:
    root = f"{output}/rejected"
    folder = f"{root}/{datetime.datetime.now(datetime.UTC):%Y%m%dT%H%M%S.%fZ}"
    store.copy_all(results, folder, RESULTS)
    ours = [name for name in store.entries(root) if name[:8].isdecimal() and name.endswith("Z")]
    for name in ours[:-keep]:
        store.remove_only(f"{root}/{name}", RESULTS)
    return folder
