"""A trained model taken apart for serving, so that each piece of work is done once.

A `Share` turns some fields' raw values into their part of the network's input. The user's is
computed once per request, and an item's can be stored in a catalogue. With `mlp` a share is a
term of the first layer's sum. With other networks it is the fields' embeddings.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.encoder import Encoder
from fscd.models.networks import MLP
from fscd.models.ranker import Ranker
from fscd.schemas.encoding import MISSING, Encoded, Encoding

# A per-candidate field with this many ids or fewer stores its embeddings already multiplied by the
# first layer. Adding those rows up is faster than the product, while they stay in the cache.
_MAX_PROJECTED_IDS = 1024


class _Lookup(tf.Module):
    """Some fields' encoders, with one table of a row for each of their ids."""

    def __init__(self, fields: Sequence[Encoded], tables: Sequence[np.ndarray]) -> None:
        super().__init__()
        self.offsets = tuple(Encoding(fields=list(fields)).offsets[:-1])
        self.names = tuple(field.name for field in fields)
        self.encoders = list(map(Encoder, fields, self.offsets))
        self.table = tf.Variable(np.concatenate(tables), trainable=False)

    def ids(self, columns: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
        return [encode(columns[n]) for n, encode in zip(self.names, self.encoders, strict=True)]

    def summed(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        """`[rows, table width]`, from single-valued fields."""
        ids = tf.stack(self.ids(columns), axis=-1)
        row = tf.range(tf.size(ids)) // len(self.names)
        return tf.sparse.segment_sum(self.table, tf.reshape(ids, [-1]), row)

    def joined(self, columns: Mapping[str, tf.Tensor], singles: int) -> tf.Tensor:
        """`[rows, fields · width]`. The fields after the first `singles` are padded lists."""
        ids, width = self.ids(columns), self.table.shape[1]
        parts = []
        if singles:
            rows = tf.gather(self.table, tf.stack(ids[:singles], axis=-1))
            parts.append(tf.reshape(rows, [-1, singles * width]))
        for bag, offset in zip(ids[singles:], self.offsets[singles:], strict=True):
            present = tf.cast(bag != offset + MISSING, tf.float32)[..., None]
            count = tf.reduce_sum(present, axis=-2)
            mean = tf.reduce_sum(tf.gather(self.table, bag) * present, axis=-2) / count
            mean = tf.where(count > 0, mean, tf.gather(self.table, offset + MISSING))
            parts.append(tf.reshape(mean, [-1, width]))
        return tf.concat(parts, axis=1)


class Share(tf.Module):
    """Some fields' part of the network's input, `[rows, size]`, from columns of any one shape."""

    def __init__(self, model: Ranker, names: Sequence[str]) -> None:
        super().__init__()
        fields, offsets = model.encoding.fields, model.encoding.offsets
        table, additive = model.embedding.table.numpy(), isinstance(model.network, MLP)
        self.places = tuple(i for i, field in enumerate(fields) if field.name in names)
        embeddings = {i: table[offsets[i] : offsets[i + 1]] for i in self.places}
        small = [
            i
            for i in self.places
            if additive
            and fields[i].side != "user"
            and fields[i].kind != "multi"
            and fields[i].size <= _MAX_PROJECTED_IDS
        ]
        rest = [i for i in self.places if i not in small]
        self._singles = sum(fields[i].kind != "multi" for i in rest)
        self._projected = self._plain = self._kernel = None
        if additive:
            kernel = model.network.first.kernel.numpy().reshape(len(fields), table.shape[1], -1)
            self._kernel = tf.Variable(kernel[rest].reshape(-1, kernel.shape[2]), trainable=False)
        if small:
            projected = [embeddings[i] @ kernel[i] for i in small]
            self._projected = _Lookup([fields[i] for i in small], projected)
        if rest:
            self._plain = _Lookup([fields[i] for i in rest], [embeddings[i] for i in rest])

    def __call__(self, columns: Mapping[str, tf.Tensor]) -> tf.Tensor:
        terms = []
        if self._plain is not None:
            joined = self._plain.joined(columns, self._singles)
            terms.append(joined if self._kernel is None else joined @ self._kernel)
        if self._projected is not None:
            terms.append(self._projected.summed(columns))
        return tf.add_n(terms)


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
