"""Turns a model's order into a calibrated logit for one binary label, without changing it.

    logit = slope · order + (a linear term in the user's embeddings) + bias,   slope > 0

The user's term is the same for a whole request. So the ranker's lists decide the order, and the
click log the level.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models import metrics
from fscd.models.fields.block import Term
from fscd.models.grid import Grid

_LEAST_SLOPE = 0.05
_PRIOR = 1.0
_NEWTON_STEPS = 25


class Calibration(tf.Module):
    def __init__(self, user_terms: Sequence[Term]) -> None:
        super().__init__()
        self._terms = lambda: user_terms
        self.line = tf.Variable([1.0, 0.0], trainable=False)
        self.user = tf.Variable(tf.zeros([sum(t.width for t in user_terms), 1]), trainable=False)

    def __call__(self, order: tf.Tensor, user: tf.Tensor | None, grid: Grid) -> tf.Tensor:
        """`order` and the result are `[rows, 1]`, and `user` is `[requests, widths]`."""
        logit = self.line[0] * order + self.line[1]
        return logit if user is None else grid.combine(tf.add, user @ self.user, logit)

    def fit(
        self, order: np.ndarray, user: np.ndarray, label: np.ndarray, weight: np.ndarray
    ) -> None:
        """A ridge logistic regression on rows of the click log, by Newton's method."""
        inputs = np.column_stack([order, np.ones(len(order)), user]).astype(np.float64)
        found = _regress(inputs, np.zeros(len(order)), label, weight, free=2)
        if found[0] < _LEAST_SLOPE:  # Scores must rise with the order, even if clicks don't.
            rest = _regress(inputs[:, 1:], _LEAST_SLOPE * order, label, weight, free=1)
            found = np.concatenate([[_LEAST_SLOPE], rest])
        self.line.assign(found[:2].astype(np.float32))
        self.user.assign(found[2:, None].astype(np.float32))

    def arrays(self) -> dict[str, np.ndarray]:
        pieces = np.split(self.user.numpy(), np.cumsum([term.width for term in self._terms()]))
        named = zip(self._terms(), pieces, strict=False)
        return {"calibration": self.line.numpy()} | {f"level/{t.name}": own for t, own in named}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.line.assign(arrays["calibration"])
        if self._terms():
            self.user.assign(np.vstack([arrays[f"level/{term.name}"] for term in self._terms()]))


def _regress(
    inputs: np.ndarray, offset: np.ndarray, label: np.ndarray, weight: np.ndarray, free: int
) -> np.ndarray:
    """The coefficients. All but the first `free` have a normal prior."""
    found = np.zeros(inputs.shape[1])
    prior = np.where(np.arange(len(found)) < free, 1e-6, _PRIOR)
    for _ in range(_NEWTON_STEPS):
        score = metrics.sigmoid(inputs @ found + offset)
        curvature = (inputs.T * (weight * score * (1 - score))) @ inputs + np.diag(prior)
        step = np.linalg.solve(curvature, inputs.T @ (weight * (label - score)) - prior * found)
        change = np.abs(inputs @ step)
        found += step / max(1, change.mean())
        if change.max() < 1e-4:
            break
    return found
