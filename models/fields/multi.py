"""`multi`: the mean embedding of a list of keys, by their weights if they have some."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.batch import Bags
from fscd.models.fields.block import Block, Columns, Encode, Setup, Source
from fscd.models.fields.keys import Keys, clean, codes, weights_of
from fscd.models.grid import Grid
from fscd.schemas.encoding import MISSING, Encoded, weights_column


class Multi(Block):
    """No bag is empty: a list with no values holds one missing value."""

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        self._tables, self._weighted = setup.tables, any(field.weighted for field in fields)

    def pack(self, source: Source) -> Columns:
        ids, weights = [], []
        for field in self.fields:
            values, sizes = source(field.name, self.per_request)
            ids.append(Bags(values.astype(np.int32) + self._tables.offset(field.owner), sizes))
            if field.weighted:
                weights.append(source(weights_column(field.name), self.per_request))
            elif self._weighted:
                weights.append(Bags(np.ones(len(values), np.float32), sizes))
        bags = {"ids": ids, "weights": weights}
        return {name: Bags.side_by_side(own) for name, own in bags.items() if own}

    def encoder(self) -> Encode:
        return _Encoder(self.fields, [self._tables.offset(field.owner) for field in self.fields])

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        ids, sizes = columns["ids"]
        splits = tf.pad(tf.cumsum(tf.reshape(sizes, [-1])), [[1, 0]])
        bag = tf.ragged.row_splits_to_segment_ids(splits, out_type=tf.int32)
        embeddings = self._tables.look_up(self.width, ids)
        if self._weighted:
            weights = columns["weights"].values[:, None]
            total, mass = (
                tf.math.segment_sum(x, bag) for x in (embeddings * weights, abs(weights))
            )
            means = tf.math.divide_no_nan(total, mass)
        else:
            means = tf.math.segment_mean(embeddings, bag)
        return tf.reshape(means, [-1, len(self.fields), self.width])


class _Encoder(tf.Module):
    def __init__(self, fields: Sequence[Encoded], offsets: Sequence[int]) -> None:
        super().__init__()
        self._fields, self._offsets = lambda: fields, tuple(offsets)
        self._keys = Keys(fields, offsets)

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> Columns:
        ids, kept, weights = [], [], []
        is_weighted = any(field.weighted for field in self._fields())
        for place, field in enumerate(self._fields()):
            own = self._keys(codes(clean(raw[field.name], field)), place)
            missing = self._offsets[place] + MISSING
            ids.append(tf.pad(own, [[0, 0], [0, 1]], constant_values=missing))
            is_empty = tf.reduce_all(own == missing, axis=1, keepdims=True)
            kept.append(tf.concat([own != missing, is_empty], axis=1))
            if is_weighted:
                padded = weights_of(raw[field.name], field)
                weights.append(tf.pad(padded, [[0, 0], [0, 1]], constant_values=1))
        sizes = tf.stack([tf.math.count_nonzero(own, 1, dtype=tf.int32) for own in kept], axis=1)
        places, padded = tf.where(tf.concat(kept, axis=1)), {"ids": ids, "weights": weights}
        return {
            name: Bags(tf.gather_nd(tf.concat(own, axis=1), places), sizes)
            for name, own in padded.items()
            if own
        }
