"""Metrics on scores. All take row weights."""

import numpy as np

from fscd.models.estimate import Estimate

_CLIP = 1e-7


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def is_probability(score: np.ndarray) -> bool:
    return bool(np.all((score >= 0) & (score <= 1)))


def cross_entropy(label: np.ndarray, score: np.ndarray) -> np.ndarray:
    score = np.clip(score.astype(np.float64), _CLIP, 1 - _CLIP)
    return -(label * np.log(score) + (1 - label) * np.log1p(-score))


def logloss(label: np.ndarray, score: np.ndarray, weight: np.ndarray) -> float:
    return float(np.average(cross_entropy(label, score), weights=weight))


def _wins(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray, group: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the weight of the other class in its group, and the part of that in order.

    A pair is in order if the click has the higher score. A tie counts half.
    """
    rows = np.lexsort((score, group))
    new_group = np.diff(group[rows], prepend=-1) != 0
    tie = np.empty(len(rows), np.intp)
    tie[rows] = np.cumsum(new_group | (np.diff(score[rows], prepend=0) != 0)) - 1
    totals, below = [], []
    for own in (weight * label, weight * (1 - label)):
        at_tie, in_group = np.bincount(tie, own), np.bincount(group, own)
        totals.append(in_group[group])
        below.append(
            (np.cumsum(at_tie) - at_tie / 2)[tie] - (np.cumsum(in_group) - in_group)[group]
        )
    is_click = label > 0
    return np.where(is_click, *totals[::-1]), np.where(is_click, below[1], totals[0] - below[0])


def auc(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray, unit: np.ndarray | None = None
) -> Estimate:
    """The area under the ROC curve, which is NaN unless there are both classes."""
    weight = weight.astype(np.float64)
    rivals, wins = _wins(label, score, weight, np.zeros(len(label), np.intp))
    pairs = weight @ rivals / 2
    if not pairs:
        return Estimate(np.nan, np.zeros(1))
    value = float(weight @ wins / (2 * pairs))
    influence = weight * (wins - value * rivals) / pairs
    return Estimate(value, influence if unit is None else np.bincount(unit, influence))


def gauc(label: np.ndarray, score: np.ndarray, weight: np.ndarray, unit: np.ndarray) -> Estimate:
    """The mean AUC of the units that have both classes, by their weight. NaN if none has."""
    weight = weight.astype(np.float64)
    pairs, wins = (np.bincount(unit, weight * own) for own in _wins(label, score, weight, unit))
    mixed = pairs > 0
    if not mixed.any():
        return Estimate(np.nan, np.zeros(1))
    each = wins[mixed] / pairs[mixed]
    return Estimate.of_mean(each, np.bincount(unit, weight)[mixed], np.arange(len(each)))


def places(score: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, how many rows of its unit have a higher score, and how many have the same."""
    rows = np.lexsort((-score, unit))
    new_unit = np.diff(unit[rows], prepend=-1) != 0
    ties = np.flatnonzero(new_unit | (np.diff(score[rows], prepend=0) != 0))
    sizes = np.diff(ties, append=len(rows))
    found = np.empty((2, len(rows)))
    found[0, rows] = np.repeat(
        ties - np.maximum.accumulate(np.where(new_unit[ties], ties, 0)), sizes
    )
    found[1, rows] = np.repeat(sizes, sizes)
    return found[0], found[1]


Places = tuple[np.ndarray, np.ndarray]


def in_top(k: np.ndarray | float, own: Places) -> np.ndarray:
    """Each row's chance of being in its unit's top k, if ties are broken at random."""
    return np.clip((k - own[0]) / own[1], 0, 1)


def ndcg(gain: np.ndarray, own: Places, k: np.ndarray | float, unit: np.ndarray) -> Estimate:
    """The mean NDCG at k of the units that have some gain."""

    def dcg(ahead: np.ndarray, tied: np.ndarray) -> np.ndarray:
        last = np.minimum(ahead + tied, np.ceil(k))
        # Tied rows share the discounts of the places that they fill.
        discounts = np.cumsum(1 / np.log2(2 + np.arange(last.max(initial=0))))
        total = np.concatenate([[0], discounts])
        shared = total[last.astype(int)] - total[np.minimum(ahead, last).astype(int)]
        return np.bincount(unit, gain * shared / tied)

    found, best = dcg(*own), dcg(*places(gain, unit))
    return mean_of_units(found[best > 0] / best[best > 0])


def mean_of_units(values: np.ndarray) -> Estimate:
    if not len(values):
        return Estimate(np.nan, np.zeros(1))
    return Estimate.of_mean(values, np.ones(len(values)), np.arange(len(values)))


def reliability(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray, bins: int = 10
) -> list[tuple[float, float]]:
    """The mean score and the click rate in each of some equal shares of the rows, by score."""
    parts = [rows for rows in np.array_split(np.argsort(score), bins) if weight[rows].sum() > 0]
    return [
        (
            float(np.average(score[rows], weights=weight[rows])),
            float(np.average(label[rows], weights=weight[rows])),
        )
        for rows in parts
    ]
