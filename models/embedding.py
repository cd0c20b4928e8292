"""One table for all fields' embeddings, and an optimizer whose step ignores the table's size."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from fscd.models.rows import Rows
from fscd.schemas.encoding import Encoding

_START_SCALE = 0.03
_EPSILON = 1e-8
_FIRST_ACCUMULATOR = 1e-7


def mean_of_bags(table: tf.Tensor, ids: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
    """The mean embedding of each run of `ids`, `[len(sizes), width]`. No run may be empty."""
    bags = tf.ragged.row_splits_to_segment_ids(
        tf.pad(tf.cumsum(sizes), [[1, 0]]), out_type=tf.int32
    )
    return tf.math.segment_mean(_gather(table, ids), bags)


class Embedding(keras.layers.Layer):
    """Turns `Rows` into `[batch, fields, width]`. A multi field gives the mean of its values."""

    def __init__(self, encoding: Encoding, width: int, seed: int) -> None:
        super().__init__()
        self.width = width
        self.bags = sum(field.kind == "multi" for field in encoding.fields)
        start = keras.initializers.RandomNormal(stddev=_START_SCALE, seed=seed + 1)
        self.table = self.add_weight("table", [encoding.offsets[-1], width], initializer=start)

    def call(self, rows: Rows) -> tf.Tensor:
        singles = _gather(self.table, rows.ids)
        if not self.bags:
            return singles
        means = mean_of_bags(self.table, rows.bag_ids, tf.reshape(rows.bag_sizes, [-1]))
        return tf.concat([singles, tf.reshape(means, [-1, self.bags, self.width])], axis=1)


class TableAdagrad:
    """Adagrad on the table, under the penalty `decay · ‖v‖²`.

    A small table takes one dense step. In a large one only the batch's keys are touched, and
    each then pays the penalty of all the steps since it was last seen.

    Updates go through handles, so that each replica applies the summed gradient to its own copy.
    """

    def __init__(self, table: tf.Variable, decay: float, ids_per_step: int) -> None:
        self.table, self.decay = table, decay
        self.dense = table.shape[0] <= ids_per_step
        self.accumulator = tf.Variable(tf.fill(table.shape, _FIRST_ACCUMULATOR))
        self.last_step = tf.Variable(np.zeros(table.shape[0], np.int64))
        self._position = tf.Variable(np.zeros(table.shape[0], np.int64))

    @property
    def variables(self) -> list[tf.Variable]:
        return [self.accumulator, self.last_step]

    def apply(self, gradient: tf.IndexedSlices, rate: tf.Tensor, step: tf.Tensor) -> None:
        replica = tf.distribute.get_replica_context()
        state = {"var": self.table.handle, "accum": self.accumulator.handle}
        if self.dense:
            summed = replica.all_reduce("sum", tf.convert_to_tensor(gradient))
            summed += 2 * self.decay * self.table
            tf.raw_ops.ResourceApplyAdagradV2(**state, lr=rate, epsilon=_EPSILON, grad=summed)
            return
        ids, values = gradient.indices, gradient.values
        if replica.num_replicas_in_sync > 1:
            ids, values = replica.all_gather(ids, axis=0), replica.all_gather(values, axis=0)
        keys, summed = self._sum_by_key(ids, values)
        owed = tf.cast(step - _gather(self.last_step, keys), tf.float32)[:, None]
        summed += 2 * self.decay * owed * _gather(self.table, keys)
        _scatter(self.last_step, keys, step)
        tf.raw_ops.ResourceSparseApplyAdagradV2(
            **state, lr=rate, epsilon=_EPSILON, grad=summed, indices=keys
        )

    def _sum_by_key(self, ids: tf.Tensor, values: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Like `tf.unique` and a segment sum, in a fraction of the time, since nothing is hashed.

        Each id writes its position under its key. Whichever write stays leads that key's group.
        """
        positions = tf.range(tf.size(ids, tf.int64))
        _scatter(self._position, ids, positions)
        leader = _gather(self._position, ids)
        leads = leader == positions
        group = tf.gather(tf.cumsum(tf.cast(leads, tf.int32), exclusive=True), leader)
        keys = tf.gather(ids, tf.where(leads)[:, 0])
        return keys, tf.math.unsorted_segment_sum(values, group, tf.size(keys))


def _gather(variable: tf.Variable, indices: tf.Tensor) -> tf.Tensor:
    """Rows of this replica's copy. Under a strategy, `tf.gather` would read the whole table."""
    copies = tf.distribute.get_strategy().experimental_local_results(variable)
    replica = tf.distribute.get_replica_context()
    number = tf.get_static_value(replica.replica_id_in_sync_group) if replica and copies[1:] else 0
    return copies[number % len(copies)].sparse_read(indices)


def _scatter(variable: tf.Variable, indices: tf.Tensor, updates: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=indices, updates=updates)
