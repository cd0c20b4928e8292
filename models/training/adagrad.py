"""The embedding tables' optimizer, whose step takes no longer on a larger table."""

import numpy as np
import tensorflow as tf

from fscd.models.fields.table import gather, numbered, sum_rows

_EPSILON = 1e-8
_PLACE_BITS = 32
_FIRST_ACCUMULATOR = 1e-7


class TableAdagrad(tf.Module):
    """Adagrad on the table, under the penalty `decay · ‖v‖²`.

    A small table takes one dense step. In a large one only the batch's keys are touched, and
    each then pays the penalty of all the steps since it was last seen.

    Updates go through handles, so that each replica applies the summed gradient to its own copy.
    """

    def __init__(self, table: tf.Variable, decay: float, ids_per_step: int) -> None:
        super().__init__()
        self.table, self.decay = table, decay
        self.dense = table.shape[0] <= ids_per_step
        self.accumulator = tf.Variable(tf.fill(table.shape, _FIRST_ACCUMULATOR))
        self.marks = tf.Variable(np.zeros(table.shape[0], np.int64))
        """For each key, the step that last saw it, and in the low bits its place in that batch."""

    def apply(self, gradient: tf.IndexedSlices, rate: tf.Tensor, step: tf.Tensor) -> None:
        replica = tf.distribute.get_replica_context()
        ids, values = gradient.indices, gradient.values
        if self.dense:
            summed = replica.all_reduce("sum", _sum_by(values, ids, self.table.shape[0]))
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
        rows = gather(self.table, keys)
        summed = _sum_by(values, group, tf.size(keys)) + 2 * self.decay * owed * rows
        # Written out, this takes a third of the time of TensorFlow's sparse Adagrad kernel.
        squares = gather(self.accumulator, keys) + tf.square(summed)
        _scatter(self.table, keys, rows - rate * summed * tf.math.rsqrt(squares))
        _scatter(self.accumulator, keys, squares)

    def _distinct(self, ids: tf.Tensor, step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """What `tf.unique` gives but without hashing, and the steps since each key was seen.

        Each id writes its place under its key. Whichever write stays leads that key's group.
        """
        before, base = gather(self.marks, ids), step * 2**_PLACE_BITS
        places = tf.range(tf.size(ids, tf.int64))
        _scatter(self.marks, ids, base + places)
        leader = gather(self.marks, ids) - base
        leaders = tf.where(leader == places)
        groups = tf.scatter_nd(leaders, tf.range(tf.size(leaders)), tf.shape(ids, tf.int64))
        owed = step - tf.bitwise.right_shift(tf.gather(before, leaders), _PLACE_BITS)
        return tf.gather(ids, leaders[:, 0]), tf.gather(groups, leader), tf.cast(owed, tf.float32)


def _sum_by(values: tf.Tensor, group: tf.Tensor, groups: tf.Tensor | int) -> tf.Tensor:
    return sum_rows(values, numbered(group), tf.ones([tf.size(group)]), groups)


def _scatter(variable: tf.Variable, indices: tf.Tensor, updates: tf.Tensor) -> None:
    tf.raw_ops.ResourceScatterUpdate(resource=variable.handle, indices=indices, updates=updates)
