"""Measures scores against labels, or against the ranker's order, with intervals by request."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fscd.models import metrics
from fscd.models.estimate import Estimate, units
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.results import Bin, Interval

Measures = dict[str, Estimate]

_CURVE = (0.25, 0.5, 0.75, 1, 1.5, 2, 3, 5)
"""The values of `passed` on a recall curve, as multiples of the funnel's."""


class Truth(NamedTuple):
    """Some of a split's rows. Groups are hashes, and 0 is no group."""

    label: np.ndarray
    """One label, or the ranker's score."""
    weight: np.ndarray
    user: np.ndarray
    """GAUC's groups."""
    request: np.ndarray
    """The groups within which order counts, and which intervals take to be independent."""
    row: np.ndarray
    """Each one's place in the split."""

    def by_request(self) -> "Truth":
        return self._replace(user=self.request)

    def take(self, rows: np.ndarray) -> "Truth":
        return Truth(*(column[rows] for column in self))

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.label, (0, 1)).all())

    @property
    def classes(self) -> np.ndarray:
        """1 above the median, or at it if nothing is above. A binary label stays as it is."""
        middle = np.median(self.label)
        return (self.label > middle if self.label.max() > middle else self.label >= middle) * 1.0


def measure(score: np.ndarray, truth: Truth, shown: int | None = None) -> Measures:
    """Each metric of a label that these rows and scores allow. Give `shown` for a grade."""
    label, weight, request = truth.label, truth.weight, units(truth.request)
    found = {
        "auc": metrics.auc(truth.classes, score, weight, request),
        "gauc": metrics.gauc(truth.classes, score, weight, units(truth.user)),
    }
    if truth.is_binary and metrics.is_probability(score):
        found["logloss"] = Estimate.of_mean(metrics.cross_entropy(label, score), weight, request)
    if shown and truth.request.any():
        found["grade_ndcg"] = metrics.ndcg(
            2**label - 1, metrics.places(score, request), shown, request
        )
    return {name: estimate for name, estimate in found.items() if math.isfinite(estimate.value)}


def fit_of(score: np.ndarray, truth: Truth) -> dict[str, Any]:
    """The figures of a score that is meant to be the label's expected value."""
    bins = metrics.reliability(truth.label, score, truth.weight)
    squared = np.average((score - truth.label) ** 2, weights=truth.weight)
    return {
        "calibration": float(score @ truth.weight / (truth.label @ truth.weight or math.inf)),
        "reliability": [Bin(predicted=own, observed=real) for own, real in bins],
        "rmse": None if truth.is_binary else math.sqrt(squared),
    }


class Lists:
    """The ranker's order of some lists, against which any score can be measured.

    Attributes:
        count: The lists that are long enough to lose anything.
    """

    def __init__(self, ranker: Truth, funnel: Funnel, usual_list: float) -> None:
        self.passed, self.shown = funnel.sizes(usual_list)
        unit = units(ranker.request)
        size = np.bincount(unit)[unit]
        scale = np.minimum(1, size / (funnel.candidates or size))
        self._rows = np.flatnonzero(size > np.maximum(1, self.passed * scale))
        self._unit = np.unique(unit[self._rows], return_inverse=True)[1]
        self._size, self._scale = size[self._rows], scale[self._rows]
        self._top = np.maximum(1, self.shown * self._scale)
        self._ranker = metrics.places(ranker.label[self._rows], self._unit)
        self.count = int(self._unit.max(initial=-1)) + 1

    def _cut(self, passed: float) -> np.ndarray:
        return np.maximum(self._top, passed * self._scale)

    def _recall(self, chance: np.ndarray) -> Estimate:
        hits = metrics.in_top(self._top, self._ranker) * chance / self._top
        return metrics.mean_of_units(np.bincount(self._unit, hits))

    @property
    def random(self) -> float:
        return self._recall(self._cut(self.passed) / self._size).value

    def measure(self, score: np.ndarray) -> Measures:
        own, cut = metrics.places(score[self._rows], self._unit), self._cut(self.passed)
        ahead, tied = self._ranker
        last = np.minimum(ahead + tied, np.ceil(self._top))
        # The mean of top, top − 1 and so on over the places that tied rows fill.
        gain = np.maximum(last - ahead, 0) * (self._top - (ahead + last - 1) / 2) / tied
        return {
            "recall": self._recall(metrics.in_top(cut, own)),
            "ndcg": metrics.ndcg(gain, own, cut, self._unit),
        }

    def curve(self, score: np.ndarray) -> dict[int, float]:
        own = metrics.places(score[self._rows], self._unit)
        longest = np.max(self._size / self._scale)
        points = {self.shown, *(round(self.passed * multiple) for multiple in _CURVE)}
        return {
            passed: self._recall(metrics.in_top(self._cut(passed), own)).value
            for passed in sorted(points)
            if self.shown <= passed < longest
        }


def interval(estimate: Estimate) -> Interval:
    low, high = estimate.interval()
    return Interval(value=estimate.value, low=low, high=high)


def figures(measures: Measures) -> dict[str, Any]:
    errors = {metric: estimate.error for metric, estimate in measures.items()}
    return {metric: estimate.value for metric, estimate in measures.items()} | {"errors": errors}


def differences(measured: Mapping[str, Measures]) -> dict[str, dict[str, Interval]]:
    """The pre-ranker's figures minus each other model's, paired."""
    ours = measured["pre_ranker"]
    return {
        name: {metric: interval(ours[metric] - own[metric]) for metric in own if metric in ours}
        for name, own in measured.items()
        if name != "pre_ranker"
    }
