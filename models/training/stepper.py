"""Gradient steps, many to a call, on any number of replicas."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import tensorflow as tf
import tf_keras as keras

from fscd.models import loss
from fscd.models.batch import Bags, Batch, Column
from fscd.models.model import Model, Only, specs
from fscd.models.training.adagrad import TableAdagrad
from fscd.models.training.feed import Feed
from fscd.models.training.strategy import cluster_of
from fscd.schemas.config.learning import Gating, Training

MIN_STEPS_PER_EPOCH = 64
_MIN_GATE_ROWS = 256  # Few draws carry a gradient, so with less the gates would wander.
WARM_UP_STEPS = 128
"""The gates wait this long, or they would close on fields that only matter together."""


class Lesson(NamedTuple):
    """Some rows that every step learns from."""

    feed: Feed
    share: float = 1.0
    """Its rows in a step, as a share of the batch size."""
    teaches: Literal["both", "model", "gates"] = "both"


class Stepper:
    """A model's optimizers: Adagrad for the tables, and an Adam each for network and gates.

    Each worker is given rows of its own, and each of its replicas takes a slice of each lesson's.

    Attributes:
        sizes: Each lesson's rows in a step, on this worker.
        rate_factor: Multiplies the learning rates of the tables and the network.
        state: All that a checkpoint must hold.
    """

    def __init__(
        self,
        model: Model,
        settings: Training,
        lessons: Sequence[Lesson],
        rows: int,
        gating: Gating | None = None,
    ) -> None:
        self.model, self.settings, self.lessons = model, settings, lessons
        self._strategy = tf.distribute.get_strategy()
        size = min(settings.batch_size, 2 ** int(math.log2(max(16, rows / MIN_STEPS_PER_EPOCH))))
        replicas = self._strategy.num_replicas_in_sync
        least = [_MIN_GATE_ROWS if own.teaches == "gates" else 1 for own in lessons]
        wanted = map(max, (size * lesson.share for lesson in lessons), least)
        self.cluster = cluster_of(self._strategy)
        self._local = replicas // self.cluster.size
        self.sizes = [math.ceil(own / replicas) * self._local for own in wanted]
        self.batch_size, self.rate_factor = size, tf.Variable(1.0)

        self._decay = loss.decay(settings.l2, rows, model.objective.baseline)
        keyed = sum(field.has_keys for field in model.encoding.fields)
        tables = list(model.embedder.tables.by_width.values())
        self._adagrads = [TableAdagrad(table, self._decay, size * keyed) for table in tables]
        adam = keras.optimizers.legacy.Adam
        self._adam = adam(lambda: self.rate_factor * settings.learning_rate)
        schedule = keras.optimizers.schedules.PiecewiseConstantDecay
        self._gate_adam = adam(
            schedule([WARM_UP_STEPS], [0.0, gating.learning_rate if gating else 0.0])
        )
        # Keras makes these on first use, which inside a loop fails on several devices.
        self._steps, _ = self._adam.iterations, self._gate_adam.iterations
        gate: Any = model.gate
        self._weights = {
            "model": [*tables, *model.dense_weights],
            "gates": list(gate.trainable_weights) if gating else [],
        }
        self.learned = [*self._weights["model"], *self._weights["gates"]]
        # A network of the user's own may have more state, such as a batch norm's averages.
        self.learned += [w for w in model.network.variables if not w.trainable]
        self.state = {
            "weights": self.learned,
            "gate": gate.weights if gate is not None else [],
            "optimizers": [self._adam, self._gate_adam, *self._adagrads],
        }
        self._traced: Any = None

    def run(self, batches: Sequence[Batch]) -> float:
        """Takes each lesson's rows for some steps, makes those, and returns their summed loss."""
        if self._traced is None:
            signature = [list(map(specs, batches))]
            self._traced = tf.function(self._run, input_signature=signature, autograph=False)
        return float(self._traced(batches))

    def _run(self, batches: Sequence[Batch]) -> tf.Tensor:
        only = self.model.open_fields()
        batches = [_with_starts(self.model.embedder.narrowed(own, only)) for own in batches]

        def step(number: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            share = self._strategy.run(functools.partial(self._step, batches, number, only))
            return number + 1, total + self._strategy.reduce("sum", share, axis=None)

        steps = tf.size(batches[0].weight) // self.sizes[0]
        return tf.while_loop(lambda number, _: number < steps, step, (0, 0.0))[1]

    def _step(self, batches: Sequence[Batch], number: tf.Tensor, only: Only) -> tf.Tensor:
        model, replicas = self.model, self._strategy.num_replicas_in_sync
        replica = tf.distribute.get_replica_context().replica_id_in_sync_group % self._local
        slices = [
            _slice(batch, size // self._local, number * self._local + replica)
            for batch, size in zip(batches, self.sizes, strict=True)
        ]
        fits, gradients = [], dict[str, Any]()
        for teaches in ("model", "gates", "both"):
            own = [s for s, one in zip(slices, self.lessons, strict=True) if one.teaches == teaches]
            weights = self._weights if teaches == "both" else {teaches: self._weights[teaches]}
            if own:
                with tf.GradientTape(watch_accessed_variables=False) as tape:
                    tape.watch(weights)
                    fits.append(sum(model.compute_loss(s, training=True, only=only) for s in own))
                    penalties = sum(model.losses, loss.l2(model.dense_weights, self._decay))
                    total = (fits[-1] + penalties) / replicas
                gradients |= tape.gradient(total, weights)

        step, count = self._steps + 1, len(self._adagrads)
        rate = self.rate_factor * self.settings.embedding_learning_rate
        for adagrad, gradient in zip(self._adagrads, gradients["model"], strict=False):
            if gradient is not None:
                adagrad.apply(gradient, rate, step)
        pairs = zip(gradients["model"][count:], self._weights["model"][count:], strict=True)
        self._adam.apply_gradients((tf.convert_to_tensor(g), w) for g, w in pairs if g is not None)
        if self._weights["gates"]:
            self._gate_adam.apply_gradients(
                zip(gradients["gates"], self._weights["gates"], strict=True)
            )
        return fits[0] / replicas


def _with_starts(batch: Batch) -> Batch:
    """Pairs each `Bags` with where its rows' values start, so that no step adds those up again."""

    def paired(features: dict[str, Column]) -> dict[str, Any]:
        return {
            name: (own, tf.pad(tf.cumsum(tf.reduce_sum(own.sizes, 1)), [[1, 0]]))
            if isinstance(own, Bags)
            else own
            for name, own in features.items()
        }

    return batch._replace(per_request=paired(batch.per_request), per_row=paired(batch.per_row))


def _slice(batch: Batch, count: int, number: tf.Tensor) -> Batch:
    """The `number`th run of `count` rows, of tensors that have been through `_with_starts`."""

    def between(columns: dict[str, Any], start: tf.Tensor, stop: tf.Tensor) -> dict[str, Column]:
        return {
            name: Bags(own[0].values[own[1][start] : own[1][stop]], own[0].sizes[start:stop])
            if isinstance(own, tuple)
            else own[start:stop]
            for name, own in columns.items()
        }

    start = number * count
    request = batch.request[start : start + count]
    return Batch(
        between(batch.per_request, request[0], request[-1] + 1),
        between(batch.per_row, start, start + count),
        between(batch.labels, start, start + count),
        batch.weight[start : start + count],
        request - request[0],
    )
