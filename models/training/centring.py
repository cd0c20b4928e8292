"""Keeps a gated field from learning a part that all rows share.

The network would use that part as a bias. Dropping the field would then hurt, and so its gate
would open, even if the field is constant or pure noise.
"""

from typing import Any

import tensorflow as tf


@tf.custom_gradient
def centred_gradient(embeddings: tf.Tensor) -> Any:
    """The identity, whose gradient has its mean over the whole batch taken out."""

    def centred(gradient: tf.Tensor) -> tf.Tensor:
        mean = tf.reduce_mean(gradient, axis=0)
        return gradient - tf.distribute.get_replica_context().all_reduce("mean", mean)

    return tf.identity(embeddings), centred
