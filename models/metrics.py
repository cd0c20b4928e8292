"""Metrics on scores. All take row weights."""

import numpy as np

from fscd.models.estimate import Estimate

_CLIP = 1e-7


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits.astype(np.float64)))


def is_probability(score: np.ndarray) -> bool:
    return bool(np.all((score >= 0) & (score <= 1)))


def entropy(rate: float) -> float:
    """The log loss of always predicting a base rate."""
    return float(cross_entropy(np.array(rate), np.array(rate)))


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


def top_k_share(score: np.ndarray, group: np.ndarray, k: int) -> np.ndarray:
    """Each row's chance of being in its group's top k, if ties are broken at random."""
    rows = np.lexsort((-score, group))
    score, group = score[rows], group[rows]
    new_group = np.diff(group, prepend=group[:1] - 1) != 0
    ties = np.flatnonzero(new_group | (np.diff(score, prepend=score[:1]) != 0))
    sizes = np.diff(ties, append=len(rows))
    ahead = ties - np.maximum.accumulate(np.where(new_group[ties], ties, 0))
    share = np.empty(len(rows))
    share[rows] = np.repeat(np.clip((k - ahead) / sizes, 0, 1), sizes)
    return share


def group_sizes(group: np.ndarray) -> np.ndarray:
    """The size of each row's group, and 0 for rows in none."""
    _, index, sizes = np.unique(group, return_inverse=True, return_counts=True)
    return np.where(group != 0, sizes[index], 0)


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
