"""Small operations on columns in the normal form that `readers` describes."""

import contextlib
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.schemas.fields import MAX_LIST_LENGTH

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


def is_coded(column: pa.Array) -> bool:
    """Whether a column holds each distinct value once, and each row's place among those."""
    return pa.types.is_dictionary(column.type)


def distinct_of(coded: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """A coded column's values, with a null if some row has none, and each row's place."""
    values, places = coded.dictionary, coded.indices
    if places.null_count:
        places = places.fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return values, places.to_numpy()


def decoded(column: pa.Array) -> pa.Array:
    return column.dictionary_decode() if is_coded(column) else column


def joined(column: pa.ChunkedArray) -> pa.Array:
    """As one array. `combine_chunks` would copy even a single chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def values_of(column: pa.Array) -> pa.Array:
    """A plain column as it is, or a list column's values end to end."""
    return column.flatten() if is_list(column) else column


def flags(mask: pa.Array) -> np.ndarray:
    return (mask.fill_null(False) if mask.null_count else mask).to_numpy(zero_copy_only=False)


def _bytes_of(text: pa.Array) -> pa.Buffer:
    """All the characters of a column of text, end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return pa.py_buffer(b"")
    bounds = np.frombuffer(offsets, np.int32, len(text) + 1, 4 * text.offset)
    return data[int(bounds[0]) : int(bounds[-1])]


def marks_in(text: pa.Array, marks: str) -> list[str]:
    """Which of some ASCII characters occur in a column of text."""
    joined = _bytes_of(text).to_pybytes()
    return sorted(mark for mark in marks if mark.encode() in joined)


def sum_by_byte(text: pa.Array, table: np.ndarray) -> np.ndarray:
    """For each text, the sum of a table's entries at its last 16 bytes, which may wrap round."""
    ends = pc.binary_slice(text.cast(pa.binary()), -16, 2**31)
    sums = np.zeros(_bytes_of(ends).size + 1, table.dtype)
    np.cumsum(table.take(np.frombuffer(_bytes_of(ends), np.uint8)), dtype=sums.dtype, out=sums[1:])
    return np.diff(sums[np.frombuffer(ends.buffers()[1], np.int32, len(ends) + 1)])


def trimmed(text: pa.Array) -> pa.Array:
    """Text without ASCII white space at its ends. Most columns have none, and aren't copied."""
    lowest = np.frombuffer(_bytes_of(text), np.uint8).min(initial=255)
    return pc.ascii_trim_whitespace(text) if lowest <= ord(" ") else text


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def nulled(values: pa.Array, mask: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.scalar(None, values.type), values) if mask.true_count else values


def lists_of(values: pa.Array, sizes: np.ndarray) -> pa.Array:
    """Runs of values as lists. An empty run is null."""
    offsets = np.zeros(len(sizes) + 1, np.int32)
    np.cumsum(sizes, dtype=np.int32, out=offsets[1:])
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
    offsets = lists.offsets.to_numpy()
    is_empty = (offsets[1:] == offsets[:-1]) | flags(lists.is_null())
    return lists.values.take(pa.array(offsets[:-1], mask=is_empty))


def as_text(column: pa.Array) -> pa.Array:
    """Each cell as one string, with a list's values joined by `|`."""
    if is_list(column):
        return pc.binary_join(column.cast(pa.list_(pa.string())), "|")
    return column.cast(pa.string())


def each_value(column: pa.Array, change: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """Applies `change` to the values of a plain or a list column. Lists drop their nulls."""
    if not is_list(column):
        return change(column)
    sizes = lengths(column)
    try:
        values = change(column.flatten())
    except CellError as error:
        row = np.searchsorted(np.cumsum(sizes), error.index, side="right")
        raise CellError(int(row), str(error)) from None
    if not values.null_count:
        return lists_of(values, sizes)
    rows = np.repeat(np.arange(len(column)), sizes)[flags(values.is_valid())]
    return lists_of(values.drop_null(), np.bincount(rows, minlength=len(column)))


def check_list_lengths(lists: pa.Array) -> None:
    message = f"a list has more than {MAX_LIST_LENGTH:,} values, which is the limit."
    if (too_long := lengths(lists) > MAX_LIST_LENGTH).any():
        raise CellError(int(too_long.argmax()), message)


def without(values: pa.Array, markers: Sequence[str]) -> pa.Array:
    """Makes the markers null, where they are values of this type."""
    if markers and values.type == pa.string():
        # Many columns have no cell as short as a marker, which is quickly seen.
        sizes = pc.binary_length(values)
        if (pc.min(sizes).as_py() or 0) > max(len(marker.encode()) for marker in markers):
            return values
        return nulled(values, pc.is_in(values, pa.array(markers, pa.string())))
    typed = []
    for marker in markers:
        with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            typed.append(pa.array([marker]).cast(values.type))
    return nulled(values, pc.is_in(values, pa.concat_arrays(typed))) if typed else values
