"""Applies the encoding in TensorFlow. `components/encoder.py` is its twin in Arrow."""

import contextlib
import json
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from fscd.schemas import spelling
from fscd.schemas.encoding import FIRST, MISSING, MISSING_ON_THE_WIRE, UNSEEN, Encoded
from fscd.schemas.fields import Field, Wire

DTYPES = {"bytes": tf.string, "int64": tf.int64, "float": tf.float32}


def missing_value(field: Field) -> tf.Tensor:
    return tf.constant(MISSING_ON_THE_WIRE[field.wire], DTYPES[field.wire])


def lookup_table(keys: tf.Tensor, ids: np.ndarray, default: int) -> tf.lookup.StaticHashTable:
    start = tf.lookup.KeyValueTensorInitializer(keys, tf.constant(ids, tf.int32))
    return tf.lookup.StaticHashTable(start, default)


def clean(values: tf.Tensor, field: Field) -> tf.Tensor:
    """A field's values by the rule in `schemas/spelling.py`. A list may come out longer."""
    if field.wire != "bytes":
        return values
    if field.cleaned:
        values = tf.strings.strip(values)
    if field.kind == "multi" and field.delimiter:
        values = tf.strings.strip(_split(values, field))
    return _rewritten(values, spelling.rewrites(field))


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


class Encoder(tf.Module):
    """Turns one field's raw values, of any shape, into ids that start at `offset`."""

    def __init__(self, field: Encoded, offset: int = 0) -> None:
        super().__init__()
        self._field, self._offset = lambda: field, offset  # A closure keeps it out of checkpoints.
        if field.kind != "numeric":
            markers = spelling.markers(field) if field.wire == "bytes" else field.missing
            absent = [MISSING_ON_THE_WIRE[field.wire], *_parse(markers, field.wire)]
            ids = dict(zip(_parse(field.keys, field.wire), range(FIRST, field.size), strict=True))
            if field.bracketed and field.wire == "bytes":
                # A graph can't undo JSON's escapes, so the table holds those spellings too.
                escaped = (json.dumps(key)[1:-1].encode() for key in field.keys)
                ids = dict(zip(escaped, range(FIRST, field.size), strict=True)) | ids
            ids |= dict.fromkeys(absent, MISSING)
            keys = _hashable(tf.constant(list(ids), DTYPES[field.wire]))
            self._table = lookup_table(keys, offset + np.array(list(ids.values())), offset + UNSEEN)

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        field = self._field()
        if field.kind != "numeric":
            return self._table.lookup(_hashable(clean(values, field)))
        absent = tf.math.is_nan(values) if field.wire == "float" else values == missing_value(field)
        for marker in _parse(field.missing, field.wire):
            absent |= values == marker
        bucket = tf.raw_ops.Bucketize(input=tf.cast(values, tf.float32), boundaries=field.edges)
        return tf.where(absent, self._offset + MISSING, bucket + (self._offset + FIRST))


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
