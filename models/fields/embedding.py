"""One table for all fields' embeddings, and an optimizer whose step ignores the table's size."""

import numpy as np
import tensorflow as tf
import tf_keras as keras

from fscd.models.batch import Rows
from fscd.schemas.encoding import Encoding

_START_SCALE = 0.03
_EPSILON = 1e-8
_PLACE_BITS = 32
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
        self.marks = tf.Variable(np.zeros(table.shape[0], np.int64))
        """For each key, the step that last saw it, and in the low bits its place in that batch."""

    @property
    def variables(self) -> list[tf.Variable]:
        return [self.accumulator, self.marks]

    def apply(self, gradient: tf.IndexedSlices, rate: tf.Tensor, step: tf.Tensor) -> None:
        replica = tf.distribute.get_replica_context()
        ids, values = gradient.indices, gradient.values
        if self.dense:
            summed = replica.all_reduce("sum", _sum_rows(values, ids, self.table.shape[0]))
            tf.raw_ops.ResourceApplyAdagradV2(
                var=self.table.handle,
                accum=self.accumulator.handle,
                lr=rate,
                epsilon=_EPSILON,
                grad=summed + 2 * self.decay * self.table,
            )
            return
        if replica.num_replicas_in_sync > 1:
            ids, values = replica.all_gather(ids, axis=0), replica.all_gather(values, axis=0)
        keys, group, owed = self._distinct(ids, step)
        rows = _gather(self.table, keys)
        summed = _sum_rows(values, group, tf.size(keys)) + 2 * self.decay * owed * rows
        # Written out, this takes a third of the time of TensorFlow's sparse Adagrad kernel.
        squares = _gather(self.accumulator, keys) + tf.square(summed)
        _scatter(self.table, keys, rows - rate * summed * tf.math.rsqrt(squares))
        _scatter(self.accumulator, keys, squares)

    def _distinct(self, ids: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """What `tf.unique` gives but without hashing, and the steps since each key was seen.

        Each id writes its place under its key. Whichever write stays leads that key's group.
        """
        before, base = _gather(self.marks, ids), step * 2**_PLACE_BITS
        places = tf.range(tf.size(ids, tf.int64))
        _scatter(self.marks, ids, base + places)
        leader = _gather(self.marks, ids) - base
        leaders = tf.where(leader == places)
        groups = tf.scatter_nd(leaders, tf.range(tf.size(leaders)), tf.shape(ids, tf.int64))
        owed = step - tf.bitwise.right_shift(tf.gather(before, leaders), _PLACE_BITS)
        return tf.gather(ids, leaders[:, 0]), tf.gather(groups, leader), tf.cast(owed, tf.float32)


def _sum_rows(values: tf.Tensor, group: tf.Tensor, groups: tf.Tensor | int) -> tf.Tensor:
    """A segment sum as a sparse product, which is three times as fast on narrow rows."""
    count = tf.size(group)
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=tf.stack([group, tf.range(count)], axis=1),
        a_values=tf.ones([count]),
        a_shape=tf.cast(tf.stack([groups, count]), tf.int64),
        b=values,
    )


def _gather(variable: tf.Variable, indices: tf.Tensor) -> tf.Tensor:
    """Rows of this replica's copy. Under a strategy, `tf.gather` would read the whole table."""
    copies = tf.distribute.get_strategy().experimental_local_results(variable)
    replica = tf.distribute.get_replica_context()
    number = tf.get_static_value(replica.replica_id_in_sync_group) if replica and copies[1:] else 0
    return copies[number % len(copies)].sparse_read(indices)


def _scatter(variable: tf.Variable, indices: tf.Tensor, updates: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=indices, updates=updates)
