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
from fscd.models.fields.keys import is_missing
from fscd.models.fields.table import START_SCALE, sum_rows
from fscd.models.grid import Grid
from fscd.schemas.encoding import FIRST, MISSING, Encoded

_LARGEST = float(np.finfo(np.float32).max)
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
        # One spare row lets the last edge blend with a neighbour too.
        self._rows = max(field.size for field in fields) + 1
        counts = np.array([field.size - FIRST for field in fields])[:, None, None]
        used = np.arange(self._rows - FIRST)[:, None] < counts
        self._mean = tf.constant(used / counts, tf.float32)
        self._gain = np.maximum(_STEP_GAIN, _FEW_STEPS_GAIN / counts**2).astype(np.float32)
        slope = setup.random.normal(0, 4 * START_SCALE, (len(fields), 1, self.width)) / counts
        self.steps = tf.Variable((used * slope / self._gain).astype(np.float32))
        # The first row is the mean of the edges' vectors, and the second a missing value's.
        self.anchors = tf.Variable(np.zeros((len(fields), 2, self.width), np.float32))
        self._frozen: list[tf.Variable] = []
        """For serving: each id's vector, and the step from it to the next."""

    @property
    def dense_weights(self) -> list[tf.Variable]:
        return [self.steps, self.anchors]

    def pack(self, source: Source) -> Columns:
        columns = [source(field.name, self.per_request) for field in self.fields]
        return {"positions": np.array(columns, np.float32).T.copy()}

    def encoder(self) -> Encode:
        vectors = tf.reshape(self._vectors(), [-1, self.width])
        pair = vectors, tf.roll(vectors, -1, axis=0) - vectors
        self._frozen = [tf.Variable(own, trainable=False) for own in pair]
        return _Encoder(self.fields)

    def _vectors(self) -> tf.Tensor:
        """`[fields, ids, width]`."""
        level, missing = tf.split(self.anchors * _MISSING_GAIN, 2, axis=1)
        edges = tf.cumsum(self.steps * self._gain, axis=1)
        edges += level - tf.reduce_sum(edges * self._mean, axis=1, keepdims=True)
        return tf.concat([missing] * FIRST + [edges], axis=1)

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        fields = tf.range(len(self.fields)) if only is None else only
        below = tf.floor(columns["positions"])
        ids, share = tf.cast(below, tf.int32) + fields * self._rows, columns["positions"] - below
        if not self._frozen:
            return _blend(tf.reshape(self._vectors(), [-1, self.width]), ids, share)
        vectors, steps = (tf.gather(own, ids) for own in self._frozen)
        return vectors + share[..., None] * steps

    def arrays(self) -> dict[str, np.ndarray]:
        pairs = zip(self.fields, self._vectors().numpy(), strict=True)
        return {f"embedding/{field.name}": own[: field.size] for field, own in pairs}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        steps, anchors = np.zeros(self.steps.shape, np.float32), self.anchors.numpy()
        for index, field in enumerate(self.fields):
            own = arrays[f"embedding/{field.name}"]
            steps[index, 1 : field.size - FIRST] = np.diff(own[FIRST:], axis=0)
            anchors[index] = own[FIRST:].mean(axis=0), own[MISSING]
        self.steps.assign(steps / self._gain)
        self.anchors.assign(anchors / _MISSING_GAIN)


def _blend(table: tf.Tensor, ids: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    """`(1 − share) · table[ids] + share · table[ids + 1]`, as a sparse product both ways."""
    flat, count = tf.reshape(ids, [-1]), tf.size(ids)
    share, cell = tf.reshape(share, [-1]), tf.tile(tf.range(count), [2])
    rows, weights = tf.concat([flat, flat + 1], axis=0), tf.concat([1 - share, share], axis=0)

    @tf.custom_gradient
    def product(table: tf.Tensor) -> Any:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return sum_rows(upstream, tf.stack([rows, cell], axis=1), weights, table.shape[0])

        return sum_rows(table, tf.stack([cell, rows], axis=1), weights, count), gradient

    blended = tf.reshape(product(table), [tf.shape(ids)[0], tf.shape(ids)[1], table.shape[1]])
    return tf.ensure_shape(blended, [None, ids.shape[1], table.shape[1]])


class _Encoder(tf.Module):
    """Finds all the fields' positions at once. `transform/encoder.py` is its twin in Arrow."""

    def __init__(self, fields: Sequence[Encoded]) -> None:
        super().__init__()
        self._fields = lambda: fields
        shape = len(fields), max(len(field.edges) for field in fields) + 1
        edges, gaps = np.full((2, *shape), np.inf)
        for index, field in enumerate(fields):
            own = field.edges if field.interpolated and field.edges else [-_LARGEST, *field.edges]
            edges[index, : len(own)] = own
            gaps[index, : len(own) - 1] = np.diff(own) / 2 if field.interpolated else np.inf
        self._edges, self._gaps = tf.constant(edges, tf.float32), tf.constant(gaps, tf.float32)

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> Columns:
        values = tf.stack([_as_float(raw[field.name], field) for field in self._fields()])
        finite = tf.clip_by_value(values, -_LARGEST, _LARGEST)
        below = tf.maximum(tf.searchsorted(self._edges, finite, side="right") - 1, 0)
        below = tf.minimum(below, self._edges.shape[1] - 1)
        low, gap = (tf.gather(own, below, batch_dims=1) for own in (self._edges, self._gaps))
        # Halves can't overflow.
        share = tf.clip_by_value(tf.math.divide_no_nan(finite * 0.5 - low * 0.5, gap), 0, 1)
        positions = tf.cast(below + FIRST, tf.float32) + share
        return {"positions": tf.transpose(tf.where(tf.math.is_nan(values), 0.0, positions))}


def _as_float(values: tf.Tensor, field: Encoded) -> tf.Tensor:
    """The values as float32, with NaN for whatever is missing."""
    absent = is_missing(values, field)
    return values if absent is None else tf.where(absent, np.nan, tf.cast(values, tf.float32))
