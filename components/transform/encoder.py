"""Applies the encoding in Arrow. `models/encoder.py` is its twin in TensorFlow."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import columns
from fscd.components.io.cells import Cells, exact_text
from fscd.components.io.columns import CellError, flags, is_list, lengths, refuse
from fscd.schemas.encoding import FIRST, MISSING, MISSING_ON_THE_WIRE, UNSEEN, Encoded
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Field

WIRE_TYPES = {"bytes": pa.string(), "int64": pa.int64(), "float": pa.float32()}


def to_wire(column: pa.Array, field: Field) -> pa.Array:
    """A column as a caller would send it: in the wire type, and as lists for a multi field."""
    if column.type == columns.UNREADABLE:
        raise CellError(0, "its type is not text, a number or a list of those.")
    if field.kind == "multi":
        column = _split(columns.as_lists(column), field.delimiter)
    elif is_list(column):
        refuse(lengths(column) > 1, column, "{} is a list, but the field's kind is not multi.")
        column = columns.as_scalars(column)
    return columns.each_value(column, functools.partial(_convert, field=field))


def all_to_wire(stored: Mapping[str, pa.Array], fields: Sequence[Field]) -> dict[str, pa.Array]:
    """`to_wire` for a part of the examples, whose rows no longer have a place in a file."""
    wired = {}
    for field in fields:
        try:
            wired[field.name] = to_wire(stored[field.name], field)
        except CellError as error:
            raise InputError(f"fields: in {field.name!r}, {error}") from None
    return wired


def _split(lists: pa.Array, delimiter: str | None) -> pa.Array:
    if not delimiter or lists.type.value_type != pa.string():
        return lists
    pieces = pc.split_pattern(pc.binary_join(lists, delimiter), delimiter)
    columns.check_list_lengths(pieces)
    return columns.each_value(pieces, lambda v: columns.without(pc.ascii_trim_whitespace(v), [""]))


def _convert(values: pa.Array, field: Field) -> pa.Array:
    if values.type == pa.string():
        values = columns.without(values, field.missing)
    if field.wire == "bytes":
        return columns.without(exact_text(values), field.missing)
    cells = Cells(values)
    advice = "Mend it, or if it means no value, list it in the field's `missing`."
    refuse(cells.by_row(cells.is_word), values, f"{{}} is not a number. {advice}")
    if field.wire == "int64":
        odd = cells.by_row(~cells.is_whole & ~np.isnan(cells.number))
        refuse(odd, values, "{} is not an int64, which is the field's wire type.")
        absent = ~cells.is_whole | (cells.whole == MISSING_ON_THE_WIRE["int64"])
        typed = pa.array(cells.by_row(cells.whole), mask=cells.by_row(absent))
    else:
        with np.errstate(over="ignore"):
            numbers = cells.number.astype(np.float32)
        # TensorFlow's kernels read subnormal floats as zero.
        numbers[np.abs(numbers) < np.finfo(np.float32).tiny] = 0
        typed = pa.array(cells.by_row(numbers), mask=cells.by_row(np.isnan(numbers)))
    return columns.without(typed, field.missing)


class Encoder:
    """Turns a field's wire values into its ids. A multi field's empty list becomes `[MISSING]`."""

    def __init__(self, field: Encoded) -> None:
        self.numeric, self.edges = field.kind == "numeric", np.array(field.edges, np.float32)
        self.keys = pa.array(field.keys, pa.string()).cast(WIRE_TYPES[field.wire])
        self.dtype = np.min_scalar_type(field.size)

    def __call__(self, values: pa.Array) -> pa.Array:
        if not is_list(values):
            return pa.array(self._ids(values))
        sizes = lengths(values)
        ids = np.insert(self._ids(values.flatten()), np.cumsum(sizes)[sizes == 0], MISSING)
        return columns.lists_of(pa.array(ids), np.maximum(sizes, 1))

    def _ids(self, values: pa.Array) -> np.ndarray:
        if self.numeric:
            numbers = values.fill_null(0).to_numpy().astype(np.float32)
            ids = FIRST + np.searchsorted(self.edges, numbers, side="right")
        else:
            ids = FIRST + pc.index_in(values, self.keys).fill_null(UNSEEN - FIRST).to_numpy()
        return np.where(flags(values.is_valid()), ids, MISSING).astype(self.dtype)


def to_tensor(values: pa.Array, field: Field) -> np.ndarray:
    """Wire values with the missing value for nulls: `[rows]`, or padded `[rows, longest]`."""
    missing = MISSING_ON_THE_WIRE[field.wire]
    if not is_list(values):
        plain = values.cast(pa.binary()) if field.wire == "bytes" else values
        return plain.fill_null(missing).to_numpy(zero_copy_only=False)
    flat, sizes = to_tensor(values.flatten(), field), lengths(values)
    padded = np.full((len(values), sizes.max(initial=1)), missing, flat.dtype)
    padded[np.arange(padded.shape[1]) < sizes[:, None]] = flat
    return padded
