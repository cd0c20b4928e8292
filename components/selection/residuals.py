"""What any one field could add to a model, without training: a score test on its residuals.

Giving each of the field's ids an offset of its own would lower the loss by about
Σ (Σ gradients)² / (2 Σ curvatures), over ids. Each row's product with itself is left out, so that a
field of noise comes to 0 on average.
"""

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fscd.components.io.batches import Layout, Prepared
from fscd.components.io.columns import is_list
from fscd.components.io.parts import Part
from fscd.components.selection.estimates import ROW, judged_splits, validation_sample
from fscd.models.objectives.objective import Objective
from fscd.models.training.feed import parts_for
from fscd.schemas.encoding import Encoding
from fscd.schemas.labels import Goal

_PRIOR_ROWS = 20
_SIGMAS = 5
_MERGED_BUCKETS = 3


class Residuals:
    """Every field's ids on a sample of validation rows. A vector has none, and is not judged."""

    def __init__(self, prepared: Prepared, goal: Goal) -> None:
        self._objective = Objective(goal, selecting=True)
        rows = self._rows = validation_sample(prepared, Layout(Encoding(fields=[]), goal))
        sizes = prepared.parts("lists" if goal.passed else "log", *judged_splits(prepared, goal))
        stems = list(sizes)[: parts_for(list(sizes.values()), rows.labels[ROW].max() + 1)]
        parts = [Part(f"{prepared.folder}/{stem}", prepared.encoding.names) for stem in stems]
        self._ids = {}
        for field in prepared.encoding.fields:
            if field.kind != "vector":
                # A list is judged by its first value.
                columns = (part[field.name] for part in parts)
                ids = np.concatenate([_firsts(own) if is_list(own) else own for own in columns])
                if len(field.edges) > 4 * _MERGED_BUCKETS:
                    ids = (ids + 1) // _MERGED_BUCKETS
                self._ids[field.name] = np.unique(
                    ids[rows.labels[ROW]].astype(int), return_inverse=True
                )[1]

    def gains(self, outputs: np.ndarray | None = None) -> dict[str, tuple[float, bool]]:
        """For each field, the mean loss that it would save, and whether that is beyond chance.

        With no `outputs` of a model, that is what the field would save alone.
        """
        if outputs is None:
            outputs = np.tile(np.array(self._objective.starts, np.float32), (self._rows.size, 1))
        logits, weight = tf.constant(outputs), self._rows.weight.astype(float)
        gradients = self._gradient(logits)
        signs = np.random.default_rng(0).choice([-0.1, 0.1], outputs.shape).astype(np.float32)
        curvatures = ((self._gradient(logits + signs) - gradients) / signs).sum(
            axis=0
        ) / weight.sum()
        gradients -= weight[:, None] * gradients.sum(axis=0) / weight.sum()
        gains, powers = {}, [(own, own**2, (own**2) ** 2) for own in gradients.T]
        for name, ids in self._ids.items():
            found = variance = 0.0
            mass = np.bincount(ids, weight) + _PRIOR_ROWS
            for each, curvature in zip(powers, np.maximum(curvatures, 1e-9), strict=True):
                first, second, fourth = (np.bincount(ids, power) for power in each)
                found += np.sum((first**2 - second) / mass) / curvature
                variance += 2 * np.sum(np.maximum(second**2 - fourth, 0) / mass**2) / curvature**2
            gains[name] = found / (2 * weight.sum()), found > _SIGMAS * np.sqrt(variance)
        return gains

    def _gradient(self, logits: tf.Tensor) -> np.ndarray:
        with tf.GradientTape() as tape:
            tape.watch(logits)
            losses = self._objective.losses(logits, self._rows)
        return tape.gradient(losses, logits).numpy().astype(float)


def _firsts(lists: pa.Array) -> np.ndarray:
    return lists.values.to_numpy()[lists.offsets.to_numpy()[:-1]]
