"""`sequence`: ordered keys, such as a history, with attention to the candidate (as in DIN).

A user's sequence is looked up once for a request, and meets all its candidates in two matrix
products. It gives three embeddings: the attended mean, that mean times the candidate's embedding,
and one for how recently the candidate itself was in the sequence. With no `keys` to share there is
no candidate to attend to, and the mean is weighted by recency alone.
"""

from collections import abc

import numpy as np
import tensorflow as tf

from fscd.models.batch import Bags
from fscd.models.fields.block import Columns, Encode, Setup, Single, Source, Term
from fscd.models.fields.keys import Keys, clean, codes, missing_value
from fscd.models.fields.table import START_SCALE
from fscd.models.grid import EvenGrid, Grid
from fscd.schemas.encoding import MISSING, Encoded, candidate_column, match_column

_NEVER = tf.int32.max
_GAIN = 8.0
"""Its own weights are stored this much smaller, so that they keep up with the embeddings."""


class Sequence(Single):
    """Its bag holds the newest key first. A match is 1 for the newest, and 0 for none."""

    def __init__(self, fields: abc.Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        self._tables, self._unpooled = setup.tables, setup.unpooled
        self._length, self._attends = fields[0].length, bool(fields[0].candidate)
        if self._unpooled:
            return
        # Places 1, 2, 3-4, 5-8 and so on share their weights.
        self._ages = tf.constant(np.ceil(np.log2(np.arange(self._length) + 1)), tf.int32)
        ages = int(self._ages[-1]) + 1
        self._recency = self.weight("recency", np.zeros(ages))
        if self._attends:
            self._query = self.weight("query", np.eye(self.width) / _GAIN)
            scale = START_SCALE / _GAIN
            self._matched = self.weight(
                "matched", setup.random.normal(0, scale, (ages + 1, self.width))
            )

    @property
    def terms(self) -> list[Term]:
        name, copies = self.fields[0].name, 3 if self._attends else 1
        return [Term(name, self.width * (self._length if self._unpooled else copies), (name,))]

    @property
    def per_request(self) -> bool:
        return super().per_request and (self._unpooled or not self._attends)

    @property
    def inputs(self) -> list[str]:
        return [field.name for field in self.fields[0].inputs]

    def holds_per_request(self, column: str) -> bool:
        return column == "ids" and self.fields[0].side == "user"

    def pack(self, source: Source) -> Columns:
        field = self.fields[0]
        offset = np.int32(self._tables.offset(field.owner))
        values, sizes = source(field.name, field.side == "user")
        columns = {"ids": Bags(values.astype(np.int32) + offset, sizes)}
        if self._attends:
            candidate = source(candidate_column(field.name), False).astype(np.int32) + offset
            match = source(match_column(field.name), False).astype(np.int32)
            return columns | {"candidate": candidate, "match": match}
        return columns

    def encoder(self) -> Encode:
        return _Encoder(self.fields[0], self._tables.offset(self.fields[0].owner))

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        ids, sizes = columns["ids"]
        longest = self._length if self._unpooled else tf.maximum(tf.reduce_max(sizes), 1)
        place = tf.range(longest)
        present = place < sizes
        index = tf.where(present, tf.cumsum(sizes, exclusive=True) + place, 0)
        keys = self._tables.look_up(self.width, tf.gather(ids, index))
        if self._unpooled:
            keys *= tf.cast(present, tf.float32)[..., None]
            return tf.reshape(keys, [-1, 1, self._length * self.width])
        recency = tf.gather(self._recency * _GAIN, self._ages[:longest])
        bias = tf.where(present, recency, -1e9)[:, None]
        if not self._attends:
            return tf.nn.softmax(bias) @ keys

        grid = grid if self.fields[0].side == "user" else EvenGrid(grid.rows, 1)
        candidate = self._tables.look_up(self.width, columns["candidate"])
        query = grid.fold(candidate @ (self._query * _GAIN))
        mean = grid.unfold(tf.nn.softmax(tf.matmul(query, keys, transpose_b=True) + bias) @ keys)
        age = tf.gather(tf.pad(self._ages + 1, [[1, 0]]), columns["match"])
        matched = tf.gather(self._matched * _GAIN, age)
        return tf.concat([mean, _GAIN * mean * candidate, matched], axis=1)[:, None]


class _Encoder(tf.Module):
    def __init__(self, field: Encoded, offset: int) -> None:
        super().__init__()
        self._field, self._offset, self._keys = lambda: field, offset, Keys([field], [offset])

    def __call__(self, raw: abc.Mapping[str, tf.Tensor]) -> Columns:
        field, missing = self._field(), self._offset + MISSING
        # One more missing value stands for an empty sequence.
        values = tf.reverse(clean(raw[field.name], field), axis=[1])
        values = codes(tf.pad(values, [[0, 0], [0, 1]], constant_values=missing_value(field)))
        ids = self._keys(values)
        age = tf.cumsum(tf.cast(ids != missing, tf.int32), axis=1)
        present = (ids != missing) & (age <= field.length)
        is_last = tf.range(tf.shape(ids)[1]) == tf.shape(ids)[1] - 1
        kept = present | (is_last & (age == 0))
        sizes = tf.math.count_nonzero(kept, 1, keepdims=True, dtype=tf.int32)
        columns = {"ids": Bags(tf.gather_nd(ids, tf.where(kept)), sizes)}
        if not field.candidate:
            return columns
        # Codes are compared, so that a key too rare to have an embedding still matches.
        own = codes(clean(raw[field.candidate.name], field.candidate))
        match = _matches(values, tf.where(present, age, 0), own)
        return columns | {"candidate": self._keys(own), "match": match}


def _matches(values: tf.Tensor, ages: tf.Tensor, candidates: tf.Tensor) -> tf.Tensor:
    """For each candidate, the least age above 0 at which its own row of `values` has it, or 0."""
    rows = tf.shape(values, tf.int64)[0]
    each = tf.size(candidates, tf.int64) // tf.maximum(rows, 1)
    both = tf.concat([values, tf.reshape(candidates, [rows, each])], axis=1)
    # Numbering the distinct (value, row) pairs takes a pass, where comparing all would take many.
    value = tf.reshape(tf.unique(tf.reshape(both, [-1]), tf.int64).idx, tf.shape(both))
    pairs, pair = tf.unique(tf.reshape(value * rows + tf.range(rows)[:, None], [-1]))
    old, new = tf.split(tf.reshape(pair, tf.shape(both)), [tf.shape(values)[1], -1], axis=1)
    least = tf.math.unsorted_segment_min(tf.where(ages > 0, ages, _NEVER), old, tf.size(pairs))
    return tf.reshape(tf.gather(tf.where(least == _NEVER, 0, least), new), [-1])
