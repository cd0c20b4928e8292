"""Gradient steps, many to a call, on any number of replicas."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from fscd.models import loss
from fscd.models.batch import Rows
from fscd.models.fields.embedding import TableAdagrad
from fscd.models.model import Ranker
from fscd.schemas.config.learning import Gating, Training

MIN_STEPS_PER_EPOCH = 64
_MIN_GATE_ROWS = 256  # Few draws carry a gradient, so with less the gates would wander.
WARM_UP_STEPS = 128
"""The gates wait this long, or they would close on fields that only matter together."""


class Stepper:
    """A model's optimizers: Adagrad for the table, and an Adam each for network and gates.

    A batch has one or two parts. With `gating.holdout`, the first trains the model and the second
    the gates. Every worker is given the same rows, and each replica takes its own slice of every
    part, so the steps are the same for any number of replicas.

    Attributes:
        part_sizes: The rows in each part of a batch.
        pace: A factor on the step sizes of the table and the network.
        run: Takes `Rows` for each part, makes all their steps, and returns the summed loss.
    """

    def __init__(
        self, model: Ranker, settings: Training, rows: int, gating: Gating | None = None
    ) -> None:
        self.model, self.settings, self._strategy = model, settings, tf.distribute.get_strategy()
        size = min(settings.batch_size, 2 ** int(math.log2(max(16, rows / MIN_STEPS_PER_EPOCH))))
        replicas = self._strategy.num_replicas_in_sync
        sizes: list[float] = [size]
        if gating and gating.holdout:
            sizes = [size * (1 - gating.holdout), max(size / 2, _MIN_GATE_ROWS)]
        self.part_sizes = [math.ceil(own / replicas) * replicas for own in sizes]
        self.batch_size = size
        self.pace = tf.Variable(1.0)

        self._decay = loss.decay(settings.l2, rows, model.base_rate)
        ids_per_step = size * len(model.encoding.fields)
        self._table = TableAdagrad(model.embedding.table, self._decay, ids_per_step)
        adam = keras.optimizers.legacy.Adam
        self._adams = [adam(lambda: self.pace * settings.learning_rate)]
        if gating:
            schedule = keras.optimizers.schedules.PiecewiseConstantDecay
            self._adams.append(adam(schedule([WARM_UP_STEPS], [0.0, gating.learning_rate])))
        self._weights = [model.network.trainable_weights]
        self._weights += [model.gate.trainable_weights] if model.gate and gating else []
        for optimizer, weights in zip(self._adams, self._weights, strict=True):
            optimizer._create_all_weights(weights)  # A checkpoint may fill them before any step.
        self.run = tf.function(self._run, input_signature=[[model.row_spec()] * len(sizes)])

    @property
    def variables(self) -> list[tf.Variable]:
        adams = [variable for adam in self._adams for variable in adam.variables()]
        return [*self.model.weights, *self._table.variables, *adams]

    def _run(self, parts: Sequence[Rows]) -> tf.Tensor:
        bag_starts = [tf.pad(tf.cumsum(tf.reduce_sum(p.bag_sizes, 1)), [[1, 0]]) for p in parts]
        only = self.model.open_fields()
        if only is not None:
            singles = only[only < parts[0].ids.shape[1]]
            parts = [part._replace(ids=tf.gather(part.ids, singles, axis=1)) for part in parts]
        total = tf.constant(0.0)
        for number in tf.range(tf.size(parts[0].label) // self.part_sizes[0]):
            share = self._strategy.run(self._step, (parts, bag_starts, number, only))
            total += self._strategy.reduce("sum", share, axis=None)
        return total

    @tf.autograph.experimental.do_not_convert
    def _step(
        self,
        parts: Sequence[Rows],
        bag_starts: Sequence[tf.Tensor],
        number: tf.Tensor,
        only: tf.Tensor | None,
    ) -> tf.Tensor:
        model, places = self.model, zip(parts, bag_starts, self.part_sizes, strict=True)
        batch, *held_out = [_own_slice(*place, number) for place in places]
        weights = self._weights
        together = weights[:1] if held_out else weights
        fit, (table, *gradients) = self._gradients(batch, [model.embedding.table, *together], only)
        for rows in held_out:
            gradients += self._gradients(rows, weights[1:], only)[1]

        step = self._adams[0].iterations + 1
        self._table.apply(table, self.pace * self.settings.embedding_learning_rate, step)
        for adam, own, gradient in zip(self._adams, weights, gradients, strict=True):
            adam.apply_gradients(zip(gradient, own, strict=True))
        return fit

    def _gradients(
        self, batch: Rows, weights: list[Any], only: tf.Tensor | None
    ) -> tuple[tf.Tensor, list[Any]]:
        """This replica's share of the cross-entropy, and of the whole loss's gradients."""
        model, replicas = self.model, self._strategy.num_replicas_in_sync
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            fit = model.compute_loss(batch, training=True, only=only)
            penalties = sum(model.losses, loss.l2(model.network.trainable_weights, self._decay))
            total = (fit + penalties) / replicas
        return fit / replicas, tape.gradient(total, weights)


def _own_slice(rows: Rows, bag_starts: tf.Tensor, size: int, number: tf.Tensor) -> Rows:
    replica = tf.distribute.get_replica_context()
    count = size // replica.num_replicas_in_sync
    start = number * size + count * replica.replica_id_in_sync_group
    own = slice(start, start + count)
    bag_ids = rows.bag_ids[bag_starts[start] : bag_starts[start + count]]
    return Rows(rows.ids[own], bag_ids, rows.bag_sizes[own], rows.label[own], rows.weight[own])
