"""Compares a model with the live one: on the same rows where it can, or else by their records."""

import math
from typing import NamedTuple

import numpy as np

from fscd.components.evaluation import predictions
from fscd.components.io import store
from fscd.components.io.examples import TIME, read_split
from fscd.components.release import checks
from fscd.components.release.registry import Version
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.deployment import Serving
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Check, DataSummary, Quality

NAME = "against the live model"

_TRADED_SHARE = 0.2
"""Another field list, or another log, may cost this share of the live model's AUC above 0.5."""


class Challenger(NamedTuple):
    """A model that would replace the live one, and the folders of its test rows if they remain."""

    quality: Quality
    data: DataSummary
    examples: str | None
    evaluation: str | None


class _UnpairedError(Exception):
    """Why the two models can't be scored on the same rows."""


def against_live(new: Challenger, live: Version, serving: Serving) -> Check:
    record = live.metrics()
    assert record.pre_ranker
    traded = max(serving.auc_margin, _TRADED_SHARE * (record.pre_ranker.auc - 0.5))
    same_fields = set(record.data.rates) == set(new.data.rates)
    try:
        return _paired(new, live, record.data, serving.auc_margin if same_fields else traded)
    except _UnpairedError as why:
        ours, theirs = new.quality, record.pre_ranker
        passed = all(
            getattr(theirs, metric) - getattr(ours, metric)
            <= traded + checks.SIGMAS * math.hypot(ours.errors[metric], theirs.errors[metric])
            for metric in {"auc", "gauc"} & ours.errors.keys() & theirs.errors.keys()
        )
        detail = f"AUC is {ours.auc:.4f} against {theirs.auc:.4f}"
        if ours.gauc is not None and theirs.gauc is not None:
            detail += f" and GAUC is {ours.gauc:.4f} against {theirs.gauc:.4f}"
        detail += f" for {live}, each on its own test rows, since {why}"
        allowed = f"(it may be {traded:.3g} lower, beyond chance)"
        return Check(name=NAME, passed=passed, detail=f"{detail} {allowed}")


def _paired(new: Challenger, live: Version, before: DataSummary, margin: float) -> Check:
    if not (new.examples and new.evaluation):
        raise _UnpairedError("the run's work folder is not at hand")
    if new.data.split_key != before.split_key:
        raise _UnpairedError("the logs are split differently")
    needed = {field.name for field in live.inputs().all_fields}
    if absent := needed - set(store.load(Examples, new.examples).columns):
        raise _UnpairedError(f"the log lacks its inputs {listing(sorted(absent))}")
    truth, scores = predictions.read(new.evaluation)
    size = len(truth.label)
    fresh = np.full(size, not before.trained_on_test)
    if before.trained_until is not None:
        times = [part[TIME].to_numpy() for part in read_split(new.examples, "test", [TIME], size)]
        fresh = np.concatenate(times) > before.trained_until
    # A few late rows would leave the comparison blind.
    if fresh.mean() < 0.1 or len(set(truth.label[fresh])) < 2:
        raise _UnpairedError("it trained on the test rows")

    from fscd.components.serving.inference import (
        Served,  # TensorFlow is slow to import, and rarely needed.
    )

    try:
        old = Served(live.folder).call_on_split(new.examples, "test", size)["score"]
    except InputError as error:
        raise _UnpairedError(f"it can't score the log: {error}") from None
    whose = f"for {live}, on {fresh.sum():,} rows new to both"
    ours = scores["pre_ranker"][fresh]
    return checks.no_worse(NAME, truth.take(fresh), ours, old[fresh], margin, whose)
