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
    """One look-up table for some fields, each of whose ids start at its offset.

    A value is found by its `codes`, mixed with a random number for its field. The chance that an
    unseen value takes a key's place is the number of keys over 2⁶³.
    """

    def __init__(self, fields: Sequence[Encoded], offsets: Sequence[int]) -> None:
        super().__init__()
        salts = np.random.default_rng(0).integers(0, 2**63, len(fields))
        each = list(map(_entries, fields))
        keys = np.concatenate([own ^ salt for (own, _), salt in zip(each, salts, strict=True)])
        ids = np.concatenate([own + start for (_, own), start in zip(each, offsets, strict=True)])
        keys, firsts = np.unique(keys, return_index=True)
        self._table = lookup_table(tf.constant(keys), ids[firsts], -1)
        self._salts = tf.constant(salts)
        self._unseen = tf.constant(np.add(offsets, UNSEEN), tf.int32)

    def __call__(self, codes: tf.Tensor, field: Any = 0) -> tf.Tensor:
        """The ids. `field` numbers the field of each code, and is broadcast."""
        ids = self._table.lookup(tf.bitwise.bitwise_xor(codes, tf.gather(self._salts, field)))
        return tf.where(ids < 0, self.unseen(field), ids)

    def unseen(self, field: Any) -> tf.Tensor:
        return tf.gather(self._unseen, field)


def _entries(field: Encoded) -> tuple[np.ndarray, np.ndarray]:
    """The codes that a field knows, and their ids. Of two equal codes the first counts."""
    ids, keys = np.arange(FIRST, field.size), field.keys
    markers: list[Any] = [MISSING_ON_THE_WIRE[field.wire]]
    if field.wire != "bytes":
        markers += _parse(field.missing, field.wire)
        values = np.array(keys, DTYPES[field.wire].as_numpy_dtype)
    else:
        spelled = map(str.encode, spelling.markers(field))  # No trimmed text equals a padded one.
        markers += [own for own in spelled if own == own.strip() or not field.cleaned]
        if field.bracketed:  # A graph can't undo JSON's escapes, so those spellings count too.
            ids, keys = np.tile(ids, 2), [*keys, *(json.dumps(key)[1:-1] for key in keys)]
        values = np.array(keys, object)
    found = [codes(tf.constant(own, DTYPES[field.wire])).numpy() for own in (markers, values)]
    return np.concatenate(found), np.concatenate([np.full(len(markers), MISSING), ids])


def codes(values: tf.Tensor) -> tf.Tensor:
    """An int64 for each value: a text's fingerprint, or a float's bits, with one 0 and one NaN."""
    if values.dtype == tf.string:
        return tf.strings.to_hash_bucket_fast(values, 2**63 - 1)
    if values.dtype == tf.int64:
        return values
    bits = tf.cast(tf.bitcast(tf.where(values == 0, 0.0, values), tf.int32), tf.int64)
    return tf.where(tf.math.is_nan(values), tf.constant(2**40, tf.int64), bits)


def weights_of(lists: tf.Tensor, field: Field) -> tf.Tensor:
    """The weight of each of a list's values, which is 1 where none is written."""
    if not field.weighted:
        return tf.ones(tf.shape(clean(lists, field)))
    pieces = _pieces(lists, field)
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
    """Those of the texts that are numbers of the wire type, as such numbers."""
    values: list[object] = []
    for text in texts:
        with contextlib.suppress(ValueError, OverflowError):
            values.append(int(np.int64(text)) if wire == "int64" else float(text))
    return values
