"""Pusher: publishes the model and the results, `metrics.json` last. It is never cached."""

import contextlib
import datetime
import importlib.metadata
import shlex
import time
from typing import Any, Literal

from fscd.components.io import store
from fscd.components.io.timings import seconds_before
from fscd.components.release import bundles
from fscd.components.release import output as output_folder
from fscd.components.release.bundles import REPORT, RESULTS, SHEET
from fscd.components.release.judgement import judge
from fscd.components.release.overruling import failures, how_to_overrule
from fscd.components.release.registry import Registry, Version
from fscd.components.release.summary import summarize
from fscd.components.report import changes, sheet
from fscd.components.report import page as report
from fscd.schemas.artifacts import (
    EXTRA,
    SAVED_MODEL,
    SOURCE,
    Examples,
    Gates,
    Inputs,
    ModelSpec,
    Statistics,
)
from fscd.schemas.config.deployment import Serving
from fscd.schemas.encoding import Encoding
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
    gated: str | None = None,
) -> None:
    """Publishes into `output`, and into `serving.path`, which may be the output's own."""
    started, saved_model = time.monotonic(), f"{model}/{SAVED_MODEL}"
    seconds = seconds_before([examples, encoded, gated, selection, model, evaluation, blessing])
    output_folder.refuse_to_overwrite(output)
    chosen = _as_trained(store.load(Selection, selection), saved_model)
    verdict = store.load(Blessing, blessing)
    measured, statistics = store.load(Evaluation, evaluation), store.load(Statistics, encoded)
    described, inputs = store.load(Examples, examples), store.load(Inputs, f"{saved_model}/{EXTRA}")
    release = Release(model=bundles.model_id(saved_model), name=serving.name, keep=serving.keep)
    watched = Registry(serving.path or f"{output}/serving", serving.name)
    notes = described.notes + statistics.notes + chosen.notes + inputs.notes + measured.notes
    rows = {"examples": examples, "evaluation": evaluation}
    inside = {
        k: v.removeprefix(f"{output}/") for k, v in rows.items() if v.startswith(f"{output}/")
    }

    # The lock spans the decision and the push, so that no other run can come between them.
    with watched.locked() if verdict.blessed else contextlib.nullcontext():
        live = watched.live()
        if verdict.blessed and verdict.compared_with != (live and live.release.content):
            verdict = judge(model, evaluation, selection, examples, encoded, serving, live)
        status = _status(verdict, live, release)
        name = "{}/{}".format(*watched.place_for(inputs)) if status == "pushed" else live
        metrics = Metrics(
            **dict(measured.but(notes=notes)),
            saved_model=output_folder.REJECTED_MODEL if status == "rejected" else None,
            status=status,
            live=name and str(name),
            blessed=verdict.blessed,
            checks=verdict.checks,
            data=summarize(described, statistics, measured, chosen.selected),
            seconds=seconds,
            settings=settings,
            lineage=lineage.but(compared_with=verdict.compared_with, **inside),
            previous=live and str(live),
            look_ups=chosen.costs.look_ups(inputs.fetched),
            finished=datetime.datetime.now(datetime.UTC),
            release=importlib.metadata.version("fscd-prerank"),
        )
        if live:
            metrics = metrics.but(changes=list(changes.between(live.metrics(), metrics)))
        before = [field.name for field in live.inputs().fields] if live else []
        store.write(f"{out}/{SHEET}", sheet.render(chosen, [f.name for f in inputs.fields], before))
        page = report.render(metrics, chosen, store.load_if_there(Gates, gated), statistics.review)
        metrics = metrics.but(seconds=seconds | {"Pusher": round(time.monotonic() - started, 2)})
        store.save(chosen, out)
        store.write(f"{out}/{REPORT}", page)
        store.save(metrics, out)
        results = {name: store.read(f"{out}/{name}") for name in RESULTS}

        if status == "rejected":
            folder = output_folder.keep_rejected(output, saved_model, release, results)
            command = shlex.join(["fscd", "push", folder, "--to", watched.root])
            raise RejectedError(
                f"The model was rejected, and nothing was pushed.{failures(verdict.checks)}\n"
                f"See {folder}/{REPORT}{how_to_overrule(verdict.checks, command)}"
            )
        if status == "held":
            place = output_folder.hold(output, saved_model, release, results)
        else:
            live = _publish(watched, saved_model, release, results)
            place = f"serving/{_keep_a_copy(live, watched, output, saved_model, results)}"
            if warning := live.access_note():
                metrics = metrics.but(notes=[*notes, warning])
        for file in RESULTS[:-1]:
            store.write(f"{output}/{file}", results[file])
        store.save(metrics.but(saved_model=place), output)
        output_folder.drop_held(output, but=place)
        watched.prune(serving.keep)


def _as_trained(chosen: Selection, model: str) -> Selection:
    """The selection with the network and the widths that the FineTuner chose."""
    widths = {f.name: f.width for f in store.load(Encoding, f"{model}/{SOURCE}").fields}
    fields = [field.but(width=widths.get(field.name, field.width)) for field in chosen.fields]
    return chosen.but(
        network=store.load(ModelSpec, f"{model}/{SOURCE}").architecture, fields=fields
    )


def _status(verdict: Blessing, live: Version | None, release: Release) -> Status:
    if not verdict.blessed:
        return "rejected"
    if live and live.is_rollback:
        return "held"
    return "unchanged" if live and live.release.model == release.model else "pushed"


def _publish(target: Registry, model: str, release: Release, results: dict[str, bytes]) -> Version:
    live = target.live()
    if not live or live.release.model != release.model:
        return target.add(model, release, results)
    target.write_server_config()
    return live


def _keep_a_copy(
    live: Version, watched: Registry, output: str, model: str, results: dict[str, bytes]
) -> Version:
    """The version in the run's own serving folder, which its results name."""
    own = Registry(f"{output}/serving", watched.name)
    if store.same_file(own.root, watched.root):
        return live
    with own.locked():
        copy = _publish(own, model, live.release.but(refresh=None), results)
        own.prune(live.release.keep)
    return copy
