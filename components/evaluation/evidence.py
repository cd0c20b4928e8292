"""Measures scores against the test labels, and compares models with paired intervals."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fscd.models import metrics
from fscd.models.estimate import Estimate, units
from fscd.schemas.results import Bin, Difference, Quality, Recall


class Truth(NamedTuple):
    """The labels of some rows. Groups are hashes, and 0 is no group."""

    label: np.ndarray
    weight: np.ndarray
    user: np.ndarray
    """GAUC's groups."""
    request: np.ndarray
    """The groups within which order counts, and which intervals take to be independent."""

    def by_request(self) -> "Truth":
        return self._replace(user=self.request)

    def take(self, rows: np.ndarray) -> "Truth":
        return Truth(*(column[rows] for column in self))


def measure(score: np.ndarray, truth: Truth) -> dict[str, Estimate]:
    """Each metric that these rows and scores allow."""
    label, weight, request = truth.label, truth.weight, units(truth.request)
    found = {
        "auc": metrics.auc(label, score, weight, request),
        "gauc": metrics.gauc(label, score, weight, units(truth.user)),
    }
    if metrics.is_probability(score):
        found["logloss"] = Estimate.of_mean(metrics.cross_entropy(label, score), weight, request)
    return {name: estimate for name, estimate in found.items() if math.isfinite(estimate.value)}


def compare(
    scores: Mapping[str, np.ndarray], truth: Truth, k: int
) -> tuple[dict[str, Quality], dict[str, dict[str, Difference]], Recall | None]:
    """Each model's quality, the pre-ranker's differences, and what recall counts."""
    measured = {name: measure(score, truth) for name, score in scores.items()}
    recall, sizes = None, metrics.group_sizes(truth.request)
    if "ranker" in scores and (counted := sizes > k).any():
        sizes, request = sizes[counted], truth.request[counted]
        unit = units(request)
        recall = Recall(k=k, groups=unit.max() + 1, random=np.average(k / sizes, weights=1 / sizes))
        best = metrics.top_k_share(scores["ranker"][counted], request, k)
        for name in set(scores) - {"ranker"}:
            hits = best * metrics.top_k_share(scores[name][counted], request, k) * sizes / k
            measured[name]["recall"] = Estimate.of_mean(hits, 1 / sizes, unit)

    quality = {
        name: Quality.model_validate(
            {metric: estimate.value for metric, estimate in own.items()}
            | {"errors": {metric: estimate.error for metric, estimate in own.items()}}
            | _calibration(scores[name], truth)
        )
        for name, own in measured.items()
    }
    ours = measured.pop("pre_ranker")
    differences = {
        name: {metric: _difference(ours[metric] - own[metric]) for metric in own if metric in ours}
        for name, own in measured.items()
    }
    return quality, differences, recall


def _difference(gap: Estimate) -> Difference:
    low, high = gap.interval()
    return Difference(value=gap.value, low=low, high=high)


def _calibration(score: np.ndarray, truth: Truth) -> dict[str, object]:
    if not metrics.is_probability(score):
        return {}
    bins = metrics.reliability(truth.label, score, truth.weight)
    return {
        "calibration": float(score @ truth.weight / (truth.label @ truth.weight)),
        "reliability": [
            Bin(predicted=predicted, observed=observed) for predicted, observed in bins
        ],
    }
