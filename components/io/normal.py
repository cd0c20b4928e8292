"""Brings a column of any file's types into the normal form that `readers` describes."""

import contextlib
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import columns
from fscd.components.io.columns import CellError, nulled, refuse, without
from fscd.schemas.config.data import Dialect
from fscd.schemas.fields import MAX_CELL_BYTES
from fscd.schemas.spelling import NULLS

_UUID = pa.binary(16)
_HEX_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)


def normalize(
    column: pa.Array, dialect: Dialect, delimited: bool, cleaned: bool = True
) -> pa.Array:
    """A column as it was read, in the normal form.

    Args:
        column: The column.
        dialect: What the user said of its file.
        delimited: Whether that is a text file.
        cleaned: False to read it for a model whose fields are not `Field.cleaned`.
    """
    normal = functools.partial(_normal, dialect=dialect, delimited=delimited, cleaned=cleaned)
    kind = column.type
    try:
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            columns.check_list_lengths(column)
            lists = columns.each_value(column.cast(pa.list_(kind.value_type)), normal)
            is_plain = columns.lengths(lists).max(initial=0) <= 1
            return columns.as_scalars(lists) if is_plain else lists
        return normal(column)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.nulls(len(column), columns.UNREADABLE)


def _normal(values: pa.Array, dialect: Dialect, delimited: bool, cleaned: bool) -> pa.Array:
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        try:
            return _normal(values.dictionary, dialect, delimited, cleaned).take(values.indices)
        except CellError as error:
            raise CellError(pc.index(values.indices, error.index).as_py(), str(error)) from None
    if types.is_floating(kind):
        values = values if kind == pa.float64() else values.cast(pa.float32())
        return without(nulled(values, pc.is_nan(values)), dialect.missing)
    if types.is_boolean(kind) or types.is_integer(kind) or (cleaned and types.is_decimal(kind)):
        with contextlib.suppress(pa.ArrowInvalid):  # Beyond int64, ids stay exact as text.
            return without(values.cast(pa.int64()), dialect.missing)
    if types.is_timestamp(kind) and kind.tz:
        values = values.cast(pa.timestamp(kind.unit))  # As UTC.
    text = _uuids(values) if cleaned and kind == _UUID else values.cast(pa.string())
    if cleaned and types.is_decimal(kind):
        text = pc.replace_substring_regex(text, r"^(0)E-\d+$|\.0+$", r"\1")
    _check_sizes(text)
    if cleaned or delimited:
        text = columns.trimmed(text)
    if delimited and dialect.decimal == ",":
        grouped = pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$")
        refuse(grouped, text, "{} is ambiguous. Save numbers without thousands separators.")
        text = pc.replace_substring_regex(text, r"^([-+]?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
    # Every null marker has an N in it, and a column of numbers or hashes is quickly seen not to.
    if cleaned and columns.marks_in(text, "Nn"):
        return without(text, ["", *NULLS, *dialect.missing])
    return without(nulled(text, pc.equal(text, "")), dialect.missing)


def _check_sizes(text: pa.Array) -> None:
    sizes = pc.binary_length(text)
    if (pc.max(sizes).as_py() or 0) > MAX_CELL_BYTES:
        index = pc.index(pc.greater(sizes, MAX_CELL_BYTES), True).as_py()
        raise CellError(
            index, f"a cell has more than {MAX_CELL_BYTES:,} bytes, which is the limit."
        )


def _uuids(values: pa.Array) -> pa.Array:
    """Values of 16 bytes in a UUID's usual spelling: lower-case digits in five groups."""
    data = np.frombuffer(values.buffers()[1], np.uint8, 16 * len(values), 16 * values.offset)
    digits = _HEX_DIGITS[np.stack([data >> 4, data & 15], axis=1).reshape(-1, 32)]
    spelled = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).tobytes()
    text = pa.Array.from_buffers(pa.binary(36), len(values), [None, pa.py_buffer(spelled)])
    return nulled(text.cast(pa.string()), values.is_null())
