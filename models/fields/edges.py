"""Where numbers lie among their fields' edges, in TensorFlow. `positions.py` is its twin in NumPy.

`tf.searchsorted` spends its time on branches that the processor can't predict. So here a table
gives the edge to start from, by a number's leading bits, and a search without branches does the
rest. That usually takes one step.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.block import Columns
from fscd.models.fields.keys import is_missing
from fscd.schemas.encoding import FIRST, Encoded

_LARGEST = float(np.finfo(np.float32).max)
_DROPPED_BITS = 18
_CELLS = 2 ** (32 - _DROPPED_BITS)
"""A cell holds the floats that share their leading bits, and so differ by 3% at most."""


class Edges(tf.Module):
    """Finds the positions of all of some fields' values at once."""

    def __init__(self, fields: Sequence[Encoded]) -> None:
        super().__init__()
        self._fields = lambda: fields
        each = [f.edges if f.interpolated and f.edges else [-_LARGEST, *f.edges] for f in fields]
        starts, ends = np.transpose([_edges_of_cells(own) for own in each], (1, 0, 2))
        self._steps = int((ends - starts).max()).bit_length()
        shape = len(fields), max(map(len, each)) + 2**self._steps
        edges, gaps = np.full((2, *shape), np.inf)
        for index, (field, own) in enumerate(zip(fields, each, strict=True)):
            edges[index, : len(own)] = own
            gaps[index, : len(own) - 1] = np.diff(own) / 2 if field.interpolated else np.inf
        self._edges, self._gaps = (tf.constant(own.ravel(), tf.float32) for own in (edges, gaps))
        self._firsts = tf.range(len(fields))[:, None] * shape[1]
        self._starts = tf.Variable(tf.reshape(starts + self._firsts, [-1]), trainable=False)

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> Columns:
        values = tf.stack([_as_float(raw[field.name], field) for field in self._fields()])
        finite = tf.clip_by_value(values, -_LARGEST, _LARGEST)
        middles = (tf.range(len(self._fields()))[:, None] * 2 + 1) * (_CELLS // 2)
        cell = tf.bitwise.right_shift(tf.bitcast(finite, tf.int32), _DROPPED_BITS) + middles
        below = _take(self._starts.value(), cell)
        for step in reversed(range(self._steps)):
            further = below + 2**step
            below = tf.where(finite >= _take(self._edges, further), further, below)
        low, gap = _take(self._edges, below), _take(self._gaps, below)
        # Halves can't overflow.
        share = tf.clip_by_value(tf.math.divide_no_nan(finite * 0.5 - low * 0.5, gap), 0, 1)
        positions = tf.cast(below - (self._firsts - FIRST), tf.float32) + share
        return {"positions": tf.transpose(tf.where(tf.math.is_nan(values), 0.0, positions))}


def _edges_of_cells(edges: Sequence[float]) -> np.ndarray:
    """For each cell, the last edge at or below its lowest number, and the same for its highest."""
    bits = np.arange(-_CELLS // 2, _CELLS // 2, dtype=np.int32) << _DROPPED_BITS
    bounds = np.stack([bits, bits | (2**_DROPPED_BITS - 1)]).view(np.float32)
    # TensorFlow reads subnormal floats as zero.
    is_usual = np.isfinite(bounds) & (np.abs(bounds) >= np.finfo(np.float32).tiny)
    bounds = np.sort(np.where(is_usual, bounds, 0), axis=0)
    return np.maximum(np.searchsorted(np.array(edges, np.float32), bounds, side="right") - 1, 0)


def _take(values: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """For single numbers this is twice as fast as `tf.gather`."""
    return tf.gather_nd(values, places[..., None])


def _as_float(values: tf.Tensor, field: Encoded) -> tf.Tensor:
    """The values as float32, with NaN for whatever is missing."""
    absent = is_missing(values, field)
    return values if absent is None else tf.where(absent, np.nan, tf.cast(values, tf.float32))
