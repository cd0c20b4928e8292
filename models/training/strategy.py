"""Chooses where training runs."""

import functools

import tensorflow as tf

from fscd.schemas.cluster import Cluster


@functools.cache
def strategy(cluster: Cluster) -> tf.distribute.Strategy:
    """The cluster's workers, or else this machine's GPUs, or else its one device.

    With several workers, this must be called before any other use of TensorFlow.
    """
    if cluster.size > 1:
        return tf.distribute.MultiWorkerMirroredStrategy()
    if len(tf.config.list_physical_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy()
    return tf.distribute.get_strategy()
