"""`numeric`: interpolated buckets (Gorishniy et al., NeurIPS 2022).

A field has a vector at each of its edges, and a value's embedding blends those of the two edges
round it. What is learned is the step from each edge to the next, so every row also teaches the
buckets beside its own, and the embedding is smooth unless the data says otherwise.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from fscd.models.fields.block import Block, Columns, Encode, Setup, Source
from fscd.models.fields.edges import Edges
from fscd.models.fields.table import START_SCALE, numbered, sum_rows
from fscd.models.grid import Grid
from fscd.schemas.encoding import FIRST, MISSING, Encoded

_STEP_GAIN = 4.0
"""Steps are stored this much smaller, which makes them learn faster than the network."""
_FEW_STEPS_GAIN = 256.0
"""Over the edges squared. A flag has one step, which must keep up with a key's embedding."""
_MISSING_GAIN = 8.0


class Numeric(Block):
    """Its column holds positions: the id of the edge below, plus a share of the way on."""

    SKIPS = True

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        # Weights are `[ids, fields, width]`. A spare id gives the last edge a neighbour too.
        counts = np.array([field.size - FIRST for field in fields])[:, None]
        used = np.arange(counts.max() + 1)[:, None, None] < counts
        self._mean = tf.constant(used / counts, tf.float32)
        self._gain = np.maximum(_STEP_GAIN, _FEW_STEPS_GAIN / counts**2).astype(np.float32)
        slope = setup.random.normal(0, 4 * START_SCALE, (len(fields), self.width)) / counts
        self.steps = tf.Variable((used * slope / self._gain).astype(np.float32))
        # The first row is the mean of the edges' vectors, and the second a missing value's.
        self.anchors = tf.Variable(np.zeros((2, len(fields), self.width), np.float32))
        self._frozen: list[tf.Variable] = []
        """For serving: each id's vector, and the step from it to the next."""

    @property
    def dense_weights(self) -> list[tf.Variable]:
        return [self.steps, self.anchors]

    def pack(self, source: Source) -> Columns:
        columns = [source(field.name, self.per_request) for field in self.fields]
        return {"positions": np.array(columns, np.float32).T.copy()}

    def encoder(self) -> Encode:
        vectors = self._vectors()
        pair = vectors, tf.roll(vectors, -1, axis=0) - vectors
        self._frozen = [tf.Variable(tf.reshape(x, [-1, self.width]), False) for x in pair]
        return Edges(self.fields)

    def _vectors(self) -> tf.Tensor:
        """`[ids, fields, width]`."""
        level, missing = tf.split(self.anchors * _MISSING_GAIN, 2)
        steps = tf.reshape(self.steps * self._gain, [self.steps.shape[0], -1])
        # As a product with a triangle of ones, the running sum is ten times as fast as `tf.cumsum`.
        edges = tf.reshape(
            tf.matmul(np.tri(steps.shape[0], dtype=np.float32), steps), self.steps.shape
        )
        edges += level - tf.reduce_sum(edges * self._mean, axis=0, keepdims=True)
        return tf.concat([missing] * FIRST + [edges], axis=0)

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        count, below = len(self.fields), tf.floor(columns["positions"])
        rows = tf.cast(below, tf.int32) * count + (tf.range(count) if only is None else only)
        share = columns["positions"] - below
        if not self._frozen:
            return _blend(tf.reshape(self._vectors(), [-1, self.width]), rows, count, share)
        vectors, steps = (tf.gather_nd(own.value(), rows[..., None]) for own in self._frozen)
        return vectors + share[..., None] * steps

    def arrays(self) -> dict[str, np.ndarray]:
        pairs = zip(self.fields, self._vectors().numpy().swapaxes(0, 1), strict=True)
        return {f"embedding/{field.name}": own[: field.size] for field, own in pairs}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        steps, anchors = np.zeros(self.steps.shape, np.float32), self.anchors.numpy()
        for index, field in enumerate(self.fields):
            own = arrays[f"embedding/{field.name}"]
            steps[1 : field.size - FIRST, index] = np.diff(own[FIRST:], axis=0)
            anchors[:, index] = own[FIRST:].mean(axis=0), own[MISSING]
        self.steps.assign(steps / self._gain)
        self.anchors.assign(anchors / _MISSING_GAIN)


def _blend(table: tf.Tensor, rows: tf.Tensor, stride: int, share: tf.Tensor) -> tf.Tensor:
    """`(1 − share) · table[rows] + share · table[rows + stride]`, as a sparse product both ways."""
    flat, share = tf.reshape(rows, [-1]), tf.reshape(share, [-1])
    places = tf.concat([numbered(flat), numbered(flat + stride)], axis=0)
    weights = tf.concat([1 - share, share], axis=0)

    @tf.custom_gradient
    def product(table: tf.Tensor) -> Any:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return sum_rows(upstream, places, weights, table.shape[0])

        return sum_rows(table, places, weights, tf.size(rows), backwards=True), gradient

    blended = tf.reshape(product(table), [tf.shape(rows)[0], tf.shape(rows)[1], table.shape[1]])
    return tf.ensure_shape(blended, [None, rows.shape[1], table.shape[1]])
