"""A trained model taken apart for serving, so that each piece of work is done once.

A `Share` turns some fields' raw values into their part of the network's input. The user's is
computed once per request, and an item's can be stored in a catalogue. With `mlp` a share is a
term of the first layer's sum. With other networks it is the fields' embeddings.
"""

from collections.abc import Collection, Mapping

import numpy as np
import tensorflow as tf

from fscd.models.fields.encoder import Encoder
from fscd.models.model import Ranker
from fscd.models.networks.network import MLP
from fscd.schemas.encoding import MISSING


class Share(tf.Module):
    """Some fields' part of the network's input, `[rows, size]`, from columns of any one shape.

    Attributes:
        places: Where the fields stand in the model's encoding.
    """

    def __init__(self, model: Ranker, names: Collection[str]) -> None:
        super().__init__()
        own, starts = model.encoding.only(names), model.encoding.offsets
        self.places = tuple(i for i, name in enumerate(model.encoding.names) if name in names)
        self._names, self._offsets = tuple(own.names), tuple(own.offsets[:-1])
        self._singles = sum(field.kind != "multi" for field in own.fields)
        self._encoders = list(map(Encoder, own.fields, self._offsets))
        table = model.embedding.table.numpy()
        rows = np.concatenate([table[starts[i] : starts[i + 1]] for i in self.places])
        self._table, self._kernel = tf.Variable(rows, trainable=False), None
        if isinstance(model.network, MLP):
            units = model.network.first.units
            by_field = model.network.first.kernel.numpy().reshape(-1, table.shape[1], units)
            kernel = by_field[list(self.places)].reshape(-1, units)
            self._kernel = tf.Variable(kernel, trainable=False)

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        ids = [encode(columns[n]) for n, encode in zip(self._names, self._encoders, strict=True)]
        singles, width, parts = self._singles, self._table.shape[1], []
        if singles:
            rows = tf.gather(self._table, tf.stack(ids[:singles], axis=-1))
            parts.append(tf.reshape(rows, [-1, singles * width]))
        for bag, offset in zip(ids[singles:], self._offsets[singles:], strict=True):
            parts.append(tf.reshape(self._mean(bag, offset + MISSING), [-1, width]))
        joined = tf.concat(parts, axis=1)
        return joined if self._kernel is None else joined @ self._kernel

    def _mean(self, bag: tf.Tensor, missing: int) -> tf.Tensor:
        """The mean embedding of padded lists. An empty list gives that of a missing value."""
        present = tf.cast(bag != missing, tf.float32)[..., None]
        count = tf.reduce_sum(present, axis=-2)
        mean = tf.reduce_sum(tf.gather(self._table, bag) * present, axis=-2) / count
        return tf.where(count > 0, mean, tf.gather(self._table, missing))


def finish(
    model: Ranker, shares: Mapping[tuple[int, ...], tf.Tensor], shape: tf.Tensor
) -> tf.Tensor:
    """Click probabilities of `shape`, which is `[requests, candidates]`.

    Args:
        model: The model that the shares came from.
        shares: Each `[requests, 1 or candidates, size]`, by `Share.places`, the user's first.
        shape: The shape of the result.
    """
    network = model.network
    if isinstance(network, MLP):
        total = sum(shares.values(), network.first.bias)
        logits = network.finish(tf.reshape(total, [-1, network.first.units]))
    else:
        places = [place for own in shares for place in own]
        full = [tf.broadcast_to(s, [shape[0], shape[1], s.shape[2]]) for s in shares.values()]
        joined = tf.reshape(tf.concat(full, axis=2), [-1, len(places), model.embedding.width])
        logits = network(tf.gather(joined, np.argsort(places), axis=1), training=False)
    return tf.reshape(tf.sigmoid(logits), shape)
