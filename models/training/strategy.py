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


def cluster_of(own: tf.distribute.Strategy) -> Cluster:
    """How many workers share a strategy, and which of them this is."""
    numbers = own.experimental_local_results(
        own.experimental_distribute_values_from_function(lambda x: x.replica_id_in_sync_group)
    )
    local = len(numbers)
    return Cluster(size=own.num_replicas_in_sync // local, rank=int(numbers[0]) // local)
