"""Measures scores against the test labels, and compares models with paired intervals."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from fscd.models import metrics
from fscd.schemas.results import Bin, Difference, Quality, Recall

_RESAMPLES = 200

Measure = Callable[[np.ndarray], float]
"""A metric of fixed scores, as a function of how often each row is drawn."""


class Truth(NamedTuple):
    """The test rows. Groups are hashes, and 0 is no group."""

    label: np.ndarray
    weight: np.ndarray
    users: np.ndarray | None
    """GAUC's groups, which the bootstrap resamples."""
    requests: np.ndarray | None
    """Recall's groups."""


def compare(
    scores: Mapping[str, np.ndarray], truth: Truth, k: int
) -> tuple[dict[str, Quality], dict[str, dict[str, Difference]], Recall | None]:
    """Each model's quality, the pre-ranker's differences, and what recall counts."""
    measures = {name: _measures(score, truth) for name, score in scores.items()}
    recall = None
    if truth.requests is not None and "ranker" in scores:
        sizes = metrics.group_sizes(truth.requests)
        # Weights that make each group larger than k count once.
        counted = np.where(sizes > k, 1 / np.maximum(sizes, 1), 0)
        if counted.any():
            random = float(np.average(k / np.maximum(sizes, 1), weights=counted))
            recall = Recall(k=k, groups=round(counted.sum()), random=random)
            best = metrics.top_k_share(scores["ranker"], truth.requests, k)
            for name in set(scores) - {"ranker"}:
                hits = best * metrics.top_k_share(scores[name], truth.requests, k) * sizes / k
                measures[name]["recall"] = _mean(hits, counted)

    once = np.ones(len(truth.label))
    values = {n: {metric: f(once) for metric, f in own.items()} for n, own in measures.items()}
    values = {
        n: {metric: v for metric, v in own.items() if np.isfinite(v)} for n, own in values.items()
    }
    quality = {
        n: Quality.model_validate(values[n] | _calibration(scores[n], truth)) for n in scores
    }
    return quality, _differences(measures, values, truth), recall


def _mean(per_row: np.ndarray, weight: np.ndarray) -> Measure:
    weighted = per_row * weight
    return lambda draws: float(np.sum(weighted * draws) / (np.sum(weight * draws) or np.nan))


def _measures(score: np.ndarray, truth: Truth) -> dict[str, Measure]:
    label, weight = truth.label, truth.weight
    pooled = metrics.Order(label, score)
    measures: dict[str, Measure] = {"auc": lambda draws: pooled.auc(weight * draws)}
    if truth.users is not None:
        grouped = metrics.Order(label, score, truth.users)
        measures["gauc"] = lambda draws: grouped.auc(weight * draws)
    if metrics.is_probability(score):
        measures["logloss"] = _mean(metrics.cross_entropy(label, score), weight)
    return measures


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


def _differences(
    measures: dict[str, dict[str, Measure]], values: dict[str, dict[str, float]], truth: Truth
) -> dict[str, dict[str, Difference]]:
    """A Poisson bootstrap: every model sees the same draw of whole groups."""
    if len(measures) < 2:
        return {}
    size = len(truth.label)
    groups = np.zeros(size) if truth.users is None else truth.users
    group = np.where(groups != 0, np.unique(groups, return_inverse=True)[1] + size, np.arange(size))
    group = np.unique(group, return_inverse=True)[1]
    random = np.random.default_rng(0)
    samples: dict[tuple[str, str], list[float]] = {(n, m): [] for n in values for m in values[n]}
    for _ in range(_RESAMPLES):
        draws = random.poisson(1.0, group.max() + 1)[group]
        for (name, metric), own in samples.items():
            own.append(measures[name][metric](draws))

    ours = values["pre_ranker"]
    differences: dict[str, dict[str, Difference]] = {}
    for (name, metric), own in samples.items():
        if name != "pre_ranker" and metric in ours:
            gaps = np.subtract(samples["pre_ranker", metric], own)
            low, high = np.nanquantile(gaps, [0.025, 0.975])
            value = ours[metric] - values[name][metric]
            differences.setdefault(name, {})[metric] = Difference(value=value, low=low, high=high)
    return differences
