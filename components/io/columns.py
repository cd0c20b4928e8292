"""The normal form of a column, and the small operations on it."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.schemas.config.data import Dialect
from fscd.schemas.fields import MAX_CELL_BYTES, MAX_LIST_LENGTH

UNREADABLE = pa.bool_()
"""The type of an all-null column that stands in for a struct, a map or binary data."""


class CellError(Exception):
    """A fault in the cell at `index`. `Reader.placing` says where that is."""

    def __init__(self, index: int, message: str) -> None:
        super().__init__(message)
        self.index = index


def refuse(bad: pa.Array | np.ndarray, values: pa.Array, message: str) -> None:
    """Raises for the first bad cell, if any. `{}` in the message stands for its value."""
    index = pc.index(pa.array(bad) if isinstance(bad, np.ndarray) else bad, True).as_py()
    if index >= 0:
        value = values[index].as_py()
        raise CellError(
            index, message.replace("{}", "an empty cell" if value is None else repr(value)[:60])
        )


def is_list(column: pa.Array) -> bool:
    return pa.types.is_list(column.type)


def values_of(column: pa.Array) -> pa.Array:
    """A plain column as it is, or a list column's values end to end."""
    return column.flatten() if is_list(column) else column


def flags(mask: pa.Array) -> np.ndarray:
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def marks_in(text: pa.Array, marks: str) -> list[str]:
    """Which of some ASCII characters occur in a column of text that is not a slice of another."""
    joined = text.buffers()[2].to_pybytes()
    return sorted(mark for mark in marks if mark.encode() in joined)


def lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def nulled(values: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, values.type), values) if mask.true_count else values


def lists_of(values: pa.Array, sizes: np.ndarray) -> pa.Array:
    """Runs of values as lists. An empty run is null."""
    offsets = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(sizes == 0))


def as_lists(column: pa.Array) -> pa.Array:
    if is_list(column):
        return column
    if not column.null_count:
        return pa.ListArray.from_arrays(np.arange(len(column) + 1, dtype=np.int32), column)
    return lists_of(column.drop_null(), flags(column.is_valid()))


def as_scalars(lists: pa.Array) -> pa.Array:
    """The reverse of `as_lists`, for lists of at most one value."""
    values = lists.flatten()
    if len(values) == len(lists):
        return values
    sizes = lengths(lists)
    return values.take(pa.array(np.cumsum(sizes) - 1, mask=sizes == 0))


def as_text(column: pa.Array) -> pa.Array:
    """Each cell as one string, with a list's values joined by `|`."""
    if is_list(column):
        return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    return column.cast(pa.string())


def each_value(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies `change` to the values of a plain or a list column. Lists drop their nulls."""
    if not is_list(column):
        return change(column)
    row = np.repeat(np.arange(len(column)), lengths(column))
    try:
        values = change(column.flatten())
    except CellError as error:
        raise CellError(row[error.index], str(error)) from None
    sizes = np.bincount(row[flags(values.is_valid())], minlength=len(column))
    return lists_of(values.drop_null(), sizes)


def check_list_lengths(lists: pa.Array) -> None:
    message = f"a list has more than {MAX_LIST_LENGTH:,} values, which is the limit."
    if (too_long := lengths(lists) > MAX_LIST_LENGTH).any():
        raise CellError(int(too_long.argmax()), message)


def without(values: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Makes the markers null, where they are values of this type."""
    typed = []
    for marker in markers:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            typed.append(pa.array([marker]).cast(values.type))
    return nulled(values, pc.is_in(values, pa.concat_arrays(typed))) if typed else values


def normalize(column: pa.Array, dialect: Dialect, delimited: bool) -> pa.Array:
    """A column as it was read, in the form that `readers` describes."""
    kind = column.type
    try:
        if isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
            check_list_lengths(column)
            lists = column.cast(pa.list_(kind.value_type))
            lists = each_value(lists, lambda values: _normal(values, dialect, delimited))
            return as_scalars(lists) if lengths(lists).max(initial=0) <= 1 else lists
        return _normal(column, dialect, delimited)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return pa.nulls(len(column), UNREADABLE)


def _normal(values: pa.Array, dialect: Dialect, delimited: bool) -> pa.Array:
    kind, types = values.type, pa.types
    if types.is_dictionary(kind):
        try:
            return _normal(values.dictionary, dialect, delimited).take(values.indices)
        except CellError as error:
            raise CellError(pc.index(values.indices, error.index).as_py(), str(error)) from None
    if types.is_floating(kind):
        values = values if kind == pa.float64() else values.cast(pa.float32())
        return without(nulled(values, pc.is_nan(values)), dialect.missing)
    if types.is_boolean(kind) or types.is_integer(kind):
        with contextlib.suppress(pa.ArrowInvalid):  # Beyond int64, ids stay exact as text.
            return without(values.cast(pa.int64()), dialect.missing)
    if types.is_timestamp(kind) and kind.tz:
        values = values.cast(pa.timestamp(kind.unit))  # As UTC.
    text = values.cast(pa.string())
    sizes = pc.binary_length(text)
    if (pc.max(sizes).as_py() or 0) > MAX_CELL_BYTES:
        index = pc.index(pc.greater(sizes, MAX_CELL_BYTES), True).as_py()
        raise CellError(
            index, f"a cell has more than {MAX_CELL_BYTES:,} bytes, which is the limit."
        )
    if delimited:
        text = pc.ascii_trim_whitespace(text)
        if dialect.decimal == ",":
            grouped = pc.match_substring_regex(text, r"^-?[1-9]\d{0,2}\.\d{3}$")
            refuse(grouped, text, "{} is ambiguous. Save numbers without thousands separators.")
            text = pc.replace_substring_regex(text, r"^([-+]?\d+),(\d+([eE][-+]?\d+)?)$", r"\1.\2")
    text = nulled(text, pc.equal(text, ""))
    return without(text, dialect.missing)
