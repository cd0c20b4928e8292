"""`vector`: a pretrained embedding, projected to the field's width."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.block import Block, Columns, Encode, Setup, Single, Source, Term
from fscd.models.grid import Grid
from fscd.schemas.encoding import Encoded

_START_SCALE = 0.1


class Vector(Single):
    """Its column holds the raw values, with NaN throughout a missing vector."""

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        shape = fields[0].length + 1, self.width
        start = setup.random.normal(0, _START_SCALE / np.sqrt(shape[0]), shape)
        self._projection = self.weight("projection", start)

    def pack(self, source: Source) -> Columns:
        return {"values": source(self.fields[0].name, self.per_request)}

    def encoder(self) -> Encode:
        return lambda raw: {"values": raw[self.fields[0].name]}

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        values, field = columns["values"], self.fields[0]
        is_missing = tf.cast(tf.math.is_nan(values[:, :1]), tf.float32)
        return (tf.concat([_scaled(values, field), is_missing], 1) @ self._projection)[:, None]


class Product(Block):
    """The dot product of a user's vector and a candidate's, which an MLP is slow to learn."""

    def __init__(self, user: Encoded, other: Encoded, setup: Setup) -> None:
        super().__init__([user, other], setup._replace(width=1))

    @property
    def terms(self) -> list[Term]:
        names = tuple(field.name for field in self.fields)
        return [Term(" · ".join(names), 1, names)]

    def holds_per_request(self, column: str) -> bool:
        return column == "user"

    def pack(self, source: Source) -> Columns:
        user, other = self.inputs
        return {"user": source(user, True), "other": source(other, False)}

    def encoder(self) -> Encode:
        def encode(raw: Mapping[str, tf.Tensor]) -> Columns:
            return dict(zip(("user", "other"), map(raw.get, self.inputs), strict=True))

        return encode

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        user, other = map(_scaled, (columns["user"], columns["other"]), self.fields)
        products = grid.combine(tf.multiply, user, other)
        return tf.reduce_sum(products, axis=1)[:, None, None] / np.sqrt(self.fields[0].length)


def _scaled(values: tf.Tensor, field: Encoded) -> tf.Tensor:
    """Values whose mean square is 1 in training. Those that aren't finite become 0."""
    return tf.where(tf.math.is_finite(values), values / field.scale, 0.0)
