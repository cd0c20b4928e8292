"""Times a network on one request, to compare models with each other."""

import timeit

import numpy as np
import tensorflow as tf

from fscd.models.batch import Rows
from fscd.models.model import Ranker
from fscd.models.networks.network import MLP, TwoTower

CANDIDATES = 1000
_REPEATS = 21


def scoring_ms(model: Ranker, rows: Rows) -> float:
    """The median time to score 1,000 candidates from their ids.

    Each model does only what it must per request: an MLP computes the user's share once, and a
    two-tower model has its item vectors ready.
    """
    network, width = model.network, model.embedding.width
    rows = rows.take(np.arange(CANDIDATES) % rows.size)
    everything = model.embedding(rows)
    own = np.array([field.side != "user" for field in model.encoding.fields])
    stand_ins = np.hstack(
        [rows.ids, rows.bag_ids[: rows.bag_sizes.size].reshape(rows.bag_sizes.shape)]
    )
    user_ids, item_ids = tf.constant(stand_ins[:1, ~own]), tf.constant(stand_ins[:, own])

    def embed(ids: tf.Tensor) -> tf.Tensor:
        return tf.reshape(
            tf.gather(model.embedding.table, ids), [ids.shape[0], ids.shape[1] * width]
        )

    if isinstance(network, TwoTower):
        vectors = network.tower("item", everything)

        def score() -> tf.Tensor:
            return tf.linalg.matvec(vectors, network.tower("user", model.embedding(first))[0])

        first = rows.between(0, 1)
    elif isinstance(network, MLP):
        kernel, per_candidate = network.first.kernel.numpy(), own.repeat(width)

        def score() -> tf.Tensor:
            user = network.first.bias
            if not own.all():  # oneDNN aborts the process on a product over no columns.
                user = user + embed(user_ids) @ kernel[~per_candidate]
            return network.finish(embed(item_ids) @ kernel[per_candidate] + user)
    else:

        def score() -> tf.Tensor:
            return network(model.embedding(rows), training=False)

    traced = tf.function(score, autograph=False).get_concrete_function()
    return 1e3 * float(np.median(timeit.repeat(traced, number=1, repeat=_REPEATS)))
