"""The objective: which heads a model has, what they cost in the loss, and the scores they give."""

import functools

import tensorflow as tf

from fscd.models.batch import Batch
from fscd.models.grid import Grid
from fscd.models.objectives import labels, order
from fscd.schemas.labels import ORDER, RANK, Goal

_BETWEEN_REQUESTS = 0.1
"""When order is what counts, a label's own loss keeps this weight."""
_LEVEL = 0.02
"""The weight with which a served model also follows the level of the ranker's scores."""
_ORDER_BASELINE = 0.5
_LEAST_BASELINE = 0.02


class Objective:
    """A model's outputs are `[rows, heads]`, in the order of `goal.heads`.

    Args:
        goal: What the model learns.
        selecting: Whether its loss is to judge fields, and so only order counts.
    """

    def __init__(self, goal: Goal, selecting: bool = False) -> None:
        self.goal, self.selecting = goal, selecting
        self.labels = {target.name: labels.KINDS[target.kind](target) for target in goal.labels}

    @functools.cached_property
    def _baselines(self) -> dict[str, float]:
        with tf.init_scope():
            found = {name: label.baseline for name, label in self.labels.items()}
        return {name: found.get(name, _ORDER_BASELINE) for name in self.goal.trained_heads}

    @property
    def baseline(self) -> float:
        """The loss of a model that knows nothing, which is the scale for every penalty."""
        return next(iter(self._baselines.values()))

    @property
    def starts(self) -> list[float]:
        return [self.labels[h].start if h in self.labels else 0.0 for h in self.goal.trained_heads]

    def losses(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        """Each row's weighted loss, over the heads whose labels the batch has.

        Every head counts as much as the first, however rare its label is.
        """
        grid, total = Grid(batch.request), tf.zeros_like(batch.weight)
        for place, (head, baseline) in enumerate(self._baselines.items()):
            if head in batch.labels:
                loss = self._order_loss if head == ORDER else self._label_loss
                scale = self.baseline / max(baseline, min(self.baseline, _LEAST_BASELINE))
                total += scale * loss(head, outputs[:, place], batch, grid)
        return total * batch.weight

    def _order_loss(self, head: str, logit: tf.Tensor, batch: Batch, grid: Grid) -> tf.Tensor:
        assert self.goal.passed
        score, rank = batch.labels[ORDER], batch.labels[RANK]
        loss = order.imitation(logit, score, rank, grid, self.goal.passed, self.selecting)
        return loss if self.selecting else loss + _LEVEL * tf.square(logit - score) / 2

    def _label_loss(self, head: str, logit: tf.Tensor, batch: Batch, grid: Grid) -> tf.Tensor:
        kind, is_present = self.labels[head], ~tf.math.is_nan(batch.labels[head])
        label = tf.where(is_present, batch.labels[head], 0.0)
        present = tf.cast(is_present, "float32")
        loss = present * kind.loss(label, logit)
        if not (self.goal.by_request and (self.selecting or kind.target.kind == "grade")):
            return loss
        # A request of one row has no order, so there the label's own loss is all there is.
        ordered = (1 - _BETWEEN_REQUESTS) * tf.cast(grid.sum(present) > 1, tf.float32)
        unit = kind.target.unit
        within = order.within_request(label / unit, kind.mean(logit) / unit, present, grid)
        return (1 - ordered) * loss + ordered * within

    def scores(self, outputs: tf.Tensor) -> dict[str, tf.Tensor]:
        """What the signatures give, each `[rows]`: `score`, and with several heads each label's."""
        logits = dict(zip(self.goal.heads, tf.unstack(outputs, axis=1), strict=True))
        means = {name: label.mean(logits[name]) for name, label in self.labels.items()}
        if len(means) == 1 and (ORDER not in logits or self.goal.calibrates_order):
            return {"score": next(iter(means.values()))}
        each = {self.goal.output_of(name): mean for name, mean in means.items()}
        if ORDER in logits:
            return {"score": logits[ORDER], **each}
        return {"score": tf.add_n([t.weight * means[t.name] for t in self.goal.labels]), **each}
