"""Compares a model with the live one: on the same rows where it can, or else by their records."""

import math
from typing import NamedTuple

import numpy as np

from fscd.components.io import store
from fscd.components.io.examples import TIME
from fscd.components.release import checks
from fscd.components.release.registry import Version
from fscd.components.release.yardsticks import Yardstick, yardsticks
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.deployment import Serving
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Check, DataSummary, Evaluation, Metrics

NAME = "against the live model"

_TRADED_SHARE = 0.2
"""Other fields, or another log, may cost this share of what the live model has over chance."""


class Challenger(NamedTuple):
    """A model that would replace the live one, and the folders of its test rows if they remain."""

    measured: Evaluation
    data: DataSummary
    examples: str | None
    evaluation: str | None


class _UnpairedError(Exception):
    """Why the two models can't be scored on the same rows."""


def against_live(new: Challenger, live: Version, serving: Serving) -> Check:
    record = live.metrics()
    try:
        return checks.together(NAME, _paired(new, live, record, serving))
    except _UnpairedError as why:
        return _by_records(
            new.measured, record, f"for {live}, each on its own test rows, since {why}", serving
        )


def _traded(record: Evaluation, by_recall: bool, serving: Serving) -> float:
    assert record.pre_ranker
    if by_recall:
        lift = record.recall.value - record.recall.random if record.recall else 0
        return max(serving.recall_margin, _TRADED_SHARE * lift)
    return max(serving.auc_margin, _TRADED_SHARE * ((record.pre_ranker.auc or 0) - 0.5))


def _by_records(new: Evaluation, old: Evaluation, whose: str, serving: Serving) -> Check:
    ours, theirs = new.pre_ranker, old.pre_ranker
    assert ours and theirs
    sizes = [own.recall and (own.recall.passed, own.recall.shown) for own in (new, old)]
    by_recall = bool(new.goal.passed and old.goal.passed and sizes[0] and sizes[0] == sizes[1])
    wanted = {"recall": "recall"} if by_recall else {"auc": "AUC", "gauc": "GAUC"}
    margin, passed, told = _traded(old, by_recall, serving), True, []
    for metric in (own for own in wanted if own in ours.errors and own in theirs.errors):
        one, other = getattr(ours, metric), getattr(theirs, metric)
        chance = checks.SIGMAS * math.hypot(ours.errors[metric], theirs.errors[metric])
        passed &= other - one <= margin + chance
        told.append(f"{wanted[metric]} is {one:.4f} against {other:.4f}")
    if not told:
        return Check(name=NAME, passed=None, detail=f"no figure can be compared {whose}")
    detail = f"{' and '.join(told)} {whose} (it may be {margin:.3g} lower, beyond chance)"
    return Check(name=NAME, passed=passed, detail=detail)


def _paired(new: Challenger, live: Version, record: Metrics, serving: Serving) -> dict[str, Check]:
    if not (new.examples and new.evaluation):
        raise _UnpairedError("the run's work folder is not at hand")
    if new.data.split_key != record.data.split_key:
        raise _UnpairedError("the logs are split differently")
    described = store.load(Examples, new.examples)
    if absent := {field.name for field in live.inputs().all_fields} - set(described.columns):
        raise _UnpairedError(f"the log lacks its inputs {listing(sorted(absent))}")
    if record.data.trained_on_test and record.data.trained_until is None:
        raise _UnpairedError("it trained on the test rows")

    # TensorFlow is slow to import, and a first version doesn't need it here.
    from fscd.components.serving.inference import RawRows, Served

    def compare(stick: Yardstick) -> Check:
        test = (described.splits if stick.label else described.lists)["test"]
        rows = RawRows(str(new.examples), test.parts, stick.truth.row[-1] + 1)
        place = stick.truth.row
        fresh = np.ones(len(place), bool)
        if record.data.trained_until is not None:
            times = np.concatenate([part[TIME].to_numpy() for part in rows.stored([TIME])])
            fresh = times[place] > record.data.trained_until
        # A few late rows would leave the comparison blind.
        if fresh.mean() < 0.1 or len(set(stick.truth.label[fresh])) < 2:
            raise _UnpairedError("it trained on the test rows")
        output = new.measured.goal.output_of(stick.label) if stick.label else "score"
        outputs = served.call_on(rows)
        if set(record.data.rates) != set(new.data.rates):
            stick = stick._replace(margin=_traded(record, stick.label is None, serving))
        whose = f"for {live}, on {fresh.sum():,} rows new to both"
        old = outputs.get(output, outputs["score"])[place][fresh]
        return stick.take(fresh).no_worse("pre_ranker", old, whose)

    sticks = [own for own in yardsticks(new.evaluation, new.measured, serving) if own.decides]
    try:
        served = Served(live.folder)
        return {
            f"for {own.label}, " * bool(sticks[1:] and own.label): compare(own) for own in sticks
        }
    except InputError as error:
        raise _UnpairedError(f"it can't score the log: {error}") from None
