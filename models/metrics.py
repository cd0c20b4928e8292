"""Metrics on scores. All take row weights, and rows with group 0 belong to no group."""

import numpy as np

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


class Order:
    """Rows sorted by group and score, once, so that the AUC under any weights takes one pass.

    That is what GAUC and the bootstrap need, and pooled AUC is the case of a single group.
    """

    def __init__(self, label: np.ndarray, score: np.ndarray, group: np.ndarray | None = None):
        group = np.ones(len(label), np.uint8) if group is None else group
        self.rows = np.lexsort((score, group))
        self.rows = self.rows[group[self.rows] != 0]
        self.label, score, group = label[self.rows], score[self.rows], group[self.rows]
        new_group = np.diff(group, prepend=group[:1] - 1) != 0
        self.ties = np.flatnonzero(new_group | (np.diff(score, prepend=score[:1]) != 0))
        self.groups = np.flatnonzero(new_group[self.ties])

    def auc(self, weight: np.ndarray) -> float:
        """The mean AUC of the groups that have both classes, by their weight. NaN if none has."""
        if not len(self.rows):
            return np.nan
        weight = weight[self.rows].astype(np.float64)
        clicks = np.add.reduceat(weight * self.label, self.ties)
        others = np.add.reduceat(weight * (1 - self.label), self.ties)
        below = np.cumsum(others) - others
        below -= np.repeat(below[self.groups], np.diff(self.groups, append=len(below)))
        wins = np.add.reduceat(clicks * (below + others / 2), self.groups)
        clicks, others = np.add.reduceat(clicks, self.groups), np.add.reduceat(others, self.groups)
        mixed = clicks * others > 0
        if not mixed.any():
            return np.nan
        each = wins[mixed] / (clicks * others)[mixed]
        return float(np.average(each, weights=(clicks + others)[mixed]))


def auc(
    label: np.ndarray, score: np.ndarray, weight: np.ndarray, group: np.ndarray | None = None
) -> float:
    """AUC, or GAUC if groups are given. Tied scores count half."""
    return Order(label, score, group).auc(weight)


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
