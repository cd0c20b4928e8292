"""Turns raw values into ids in TensorFlow. `transform/encoder.py` is its twin in Arrow."""

import contextlib
import functools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.lookup_ops import TableInitializerBase

from fscd.schemas import spelling
from fscd.schemas.encoding import FIRST, MISSING, MISSING_ON_THE_WIRE, UNSEEN, Encoded
from fscd.schemas.fields import Field, Wire

DTYPES = {"bytes": tf.string, "int64": tf.int64, "float": tf.float32}


def missing_value(field: Field) -> tf.Tensor:
    return tf.constant(MISSING_ON_THE_WIRE[field.wire], DTYPES[field.wire])


class _FromVariables(TableInitializerBase):
    """Keys in variables go to the checkpoint. As constants they would swell the graph."""

    def __init__(self, keys: tf.Tensor, ids: np.ndarray) -> None:
        super().__init__(keys.dtype, tf.int32)
        self.keys = tf.Variable(keys, trainable=False)
        self.ids = tf.Variable(ids.astype(np.int32), trainable=False)

    def _trackable_children(self, *_: Any, **__: Any) -> dict[str, tf.Variable]:
        return {"keys": self.keys, "ids": self.ids}

    def initialize(self, table: tf.lookup.StaticHashTable) -> Any:
        return tf.raw_ops.LookupTableImportV2(
            table_handle=table.resource_handle, keys=self.keys, values=self.ids
        )


def lookup_table(keys: tf.Tensor, ids: np.ndarray, default: int) -> tf.lookup.StaticHashTable:
    return tf.lookup.StaticHashTable(_FromVariables(keys, ids), default)


class Keys(tf.Module):
    """Turns one field's raw values, of any shape, into ids that start at `offset`."""

    def __init__(self, field: Encoded, offset: int = 0) -> None:
        super().__init__()
        self._field, self.offset = lambda: field, offset  # A closure keeps it out of checkpoints.
        self.nothing = MISSING_ON_THE_WIRE[field.wire]
        markers = spelling.markers(field) if field.wire == "bytes" else field.missing
        ids = dict(zip(_parse(field.keys, field.wire), range(FIRST, field.size), strict=True))
        if field.bracketed and field.wire == "bytes":
            # A graph can't undo JSON's escapes, so the table holds those spellings too.
            escaped = (json.dumps(key)[1:-1].encode() for key in field.keys)
            ids = dict(zip(escaped, range(FIRST, field.size), strict=True)) | ids
        ids |= dict.fromkeys([self.nothing, *_parse(markers, field.wire)], MISSING)
        keys = _hashable(tf.constant(list(ids), DTYPES[field.wire]))
        self._table = lookup_table(keys, offset + np.array(list(ids.values())), offset + UNSEEN)

    @property
    def field(self) -> Encoded:
        return self._field()

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        return self.of_clean(clean(values, self.field))

    def of_clean(self, values: tf.Tensor) -> tf.Tensor:
        return self._table.lookup(_hashable(values))

    def weights(self, lists: tf.Tensor) -> tf.Tensor:
        """The weight of each of a list's values, which is 1 where none is written."""
        if not self.field.weighted:
            return tf.ones(tf.shape(clean(lists, self.field)))
        pieces = _pieces(lists, self.field)
        has_one = tf.strings.regex_full_match(pieces, spelling.ONLY_THE_WEIGHT[0])
        return tf.strings.to_number(
            tf.where(has_one, _rewritten(pieces, [spelling.ONLY_THE_WEIGHT]), "1")
        )


def clean(values: tf.Tensor, field: Field) -> tf.Tensor:
    """A field's values by the rule in `schemas/spelling.py`. A list may come out longer."""
    if field.wire != "bytes":
        return values
    return _rewritten(_pieces(values, field), spelling.rewrites(field))


def _pieces(text: tf.Tensor, field: Field) -> tf.Tensor:
    if field.cleaned:
        text = tf.strings.strip(text)
    return tf.strings.strip(_split(text, field)) if field.is_list and field.delimiter else text


def is_missing(values: tf.Tensor, field: Field) -> tf.Tensor | None:
    """Which numbers stand for no value, other than NaN. None if there can be no such number."""
    markers = _parse(field.missing, field.wire)
    markers += [MISSING_ON_THE_WIRE[field.wire]] if field.wire == "int64" else []
    return functools.reduce(tf.logical_or, [values == own for own in markers]) if markers else None


def _split(lists: tf.Tensor, field: Field) -> tf.Tensor:
    """Cuts each text into its values, along the last dimension, and pads with empty text."""
    text, delimiter = tf.reshape(lists, [-1]), field.delimiter
    if field.bracketed:
        in_brackets = tf.strings.regex_full_match(text, spelling.BRACKETED)
        text = tf.where(in_brackets, _rewritten(text, spelling.unbracketing(field)), text)
        delimiter = spelling.BETWEEN
    places, pieces, size = tf.raw_ops.StringSplitV2(input=text, sep=delimiter)
    padded = tf.raw_ops.SparseToDense(
        sparse_indices=places, output_shape=size, sparse_values=pieces, default_value=""
    )
    *outer, length = tf.unstack(tf.shape(lists, tf.int64))
    return tf.reshape(padded, [*outer, length * size[1]])


def _rewritten(text: tf.Tensor, rewrites: Sequence[spelling.Rewrite]) -> tf.Tensor:
    for pattern, replacement in rewrites:
        text = tf.strings.regex_replace(text, pattern, replacement)
    return text


def _parse(texts: list[str], wire: Wire) -> list[object]:
    """Those of the texts that are values of the wire type, as such values."""
    values: list[object] = []
    for text in texts:
        with contextlib.suppress(ValueError, OverflowError):
            if wire == "bytes":
                values.append(text.encode())
            else:
                values.append(int(np.int64(text)) if wire == "int64" else float(text))
    return values


def _hashable(values: tf.Tensor) -> tf.Tensor:
    """Tables take no float keys, so floats go by their bits, with one zero and one NaN."""
    if values.dtype != tf.float32:
        return values
    bits = tf.cast(tf.bitcast(tf.where(values == 0, 0.0, values), tf.int32), tf.int64)
    return tf.where(tf.math.is_nan(values), tf.constant(2**40, tf.int64), bits)
