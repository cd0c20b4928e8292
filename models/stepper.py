"""Gradient steps, many to a call, on any number of replicas."""

import tensorflow as tf
import tf_keras as keras

from fscd.models import loss
from fscd.models.embedding import TableAdagrad
from fscd.models.ranker import Ranker
from fscd.models.rows import Rows
from fscd.schemas.learning import Training


class Stepper:
    """A model's optimizers: Adagrad for the table, and an Adam each for network and gates.

    Every worker is given the same rows, and each replica takes its own slice of every batch. So
    the steps are the same for any number of replicas.
    """

    def __init__(
        self, model: Ranker, settings: Training, rows: int, batch_size: int, gate_rate: float = 0.0
    ) -> None:
        self.model, self.settings, self.batch_size = model, settings, batch_size
        self.decay = settings.l2 / rows
        self.pace = tf.Variable(1.0)
        """A factor on the step sizes of the table and the network."""
        ids_per_step = batch_size * len(model.encoding.fields)
        self._table = TableAdagrad(model.embedding.table, self.decay, ids_per_step)
        adam = keras.optimizers.legacy.Adam
        self._adams = [(adam(lambda: self.pace * settings.learning_rate), model.network)]
        if gate_rate:
            self._adams.append((adam(gate_rate), model.gate))
        self._strategy = tf.distribute.get_strategy()
        traced = tf.function(self._run, input_signature=[model.row_spec()])
        # Tracing makes Adam's variables, which a checkpoint may have to fill before any step.
        traced.get_concrete_function()
        self.run = traced
        """Takes one step for each batch in some `Rows`, and returns the sum of the losses."""

    @property
    def variables(self) -> list[tf.Variable]:
        adams = [variable for adam, _ in self._adams for variable in adam.variables()]
        return [*self.model.weights, *self._table.variables, *adams]

    def _run(self, rows: Rows) -> tf.Tensor:
        bag_starts = tf.pad(tf.cumsum(tf.reduce_sum(rows.bag_sizes, axis=1)), [[1, 0]])
        total = tf.constant(0.0)
        for first in tf.range(0, tf.size(rows.label), self.batch_size):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            share = self._strategy.run(self._step, (rows, bag_starts, first))
            total += self._strategy.reduce("sum", share, axis=None)
        return total

    @tf.autograph.experimental.do_not_convert
    def _step(self, rows: Rows, bag_starts: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        replica, model = tf.distribute.get_replica_context(), self.model
        size = self.batch_size // replica.num_replicas_in_sync
        start = first + size * replica.replica_id_in_sync_group
        own = slice(start, start + size)
        bag_ids = rows.bag_ids[bag_starts[start] : bag_starts[start + size]]
        batch = Rows(rows.ids[own], bag_ids, rows.bag_sizes[own], rows.label[own], rows.weight[own])

        with tf.GradientTape() as tape:
            fit = model.compute_loss(batch, training=True)
            penalties = sum(model.losses, loss.l2(model.network.trainable_weights, self.decay))
            # Gradients are summed over replicas, so each takes its share of the loss.
            total = (fit + penalties) / replica.num_replicas_in_sync
        groups = [layer.trainable_weights for _, layer in self._adams]
        table, gradients = tape.gradient(total, (model.embedding.table, groups))

        step = tf.cast(self._adams[0][0].iterations + 1, tf.int32)
        self._table.apply(table, self.pace * self.settings.embedding_learning_rate, step)
        for (adam, _), weights, gradient in zip(self._adams, groups, gradients, strict=True):
            adam.apply_gradients(zip(gradient, weights, strict=True))
        return fit / replica.num_replicas_in_sync
