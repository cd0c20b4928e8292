"""Random draws that don't depend on how many replicas share a batch."""

from typing import Any

import tensorflow as tf
import tf_keras as keras


class Noise(keras.layers.Layer):
    """Draws U(0, 1) for each row. Its state is one counter, saved with the weights."""

    def __init__(self, seed: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed = seed
        self.draws = self.add_weight("draws", [], tf.int64, "zeros", trainable=False)

    def __call__(self, rows: tf.Tensor, columns: int) -> tf.Tensor:
        replica = tf.distribute.get_replica_context()
        # Through the handle, each replica counts on its own copy, with no traffic between them.
        tf.raw_ops.AssignAddVariableOp(resource=self.draws.handle, value=tf.constant(1, tf.int64))
        seed = tf.stack([tf.constant(self.seed, tf.int64), self.draws])
        shape = [replica.num_replicas_in_sync, rows, columns]
        uniform = tf.random.stateless_uniform(shape, seed, minval=1e-7, maxval=1 - 1e-7)
        return uniform[replica.replica_id_in_sync_group]
