"""Turns columns into what a caller would send, by the rule in `schemas/spelling.py`."""

import contextlib
import functools
import json
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import columns
from fscd.components.io.cells import Cells, exact_text
from fscd.components.io.columns import CellError, is_list, lengths, refuse
from fscd.schemas import spelling
from fscd.schemas.encoding import MISSING_ON_THE_WIRE
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Field, Kind, Wire
from fscd.schemas.profile import Profile

WIRE_TYPES = {"bytes": pa.string(), "int64": pa.int64(), "float": pa.float32()}

ROUNDED = (
    "floats have rounded its ids, so they won't match the ids that callers send. Export it as "
    "integers or text (in pandas, with the type Int64)"
)


def to_wire(column: pa.Array, field: Field) -> pa.Array:
    """A column in the readers' normal form, in the wire type. A missing value is null.

    A list or a vector is a list, which holds no nulls. A weighted list's values are `id:weight`.
    """
    if column.type == columns.UNREADABLE:
        raise CellError(0, "its type is not text, a number or a list of those.")
    if field.kind == "vector":
        return _vectors(column, field)
    if field.is_list:
        column = split(column, field)
    elif is_list(column):
        message = f"{{}} is a list, but the field's kind is {field.kind}."
        refuse(lengths(column) > 1, column, message)
        column = columns.as_scalars(column)
    convert = _with_weights if field.has_weights else _convert
    return columns.each_value(column, functools.partial(convert, field=field))


def without_absent_vectors(column: pa.Array, field: Field) -> pa.Array:
    """A marker such as -1 stands for a whole vector, and is an ordinary number within one."""
    if not is_list(column) or not field.missing:
        return columns.without(column, field.missing)
    sizes = lengths(column)
    firsts = column.flatten().take(pa.array(np.cumsum(sizes) - sizes, mask=sizes != 1))
    is_marker = (sizes == 1) & columns.flags(columns.without(firsts, field.missing).is_null())
    return column.take(pa.array(np.arange(len(column)), mask=is_marker))


def _vectors(column: pa.Array, field: Field) -> pa.Array:
    column = without_absent_vectors(column, field)
    convert = functools.partial(_convert, field=field.but(missing=[], zero_fractions=False))
    vectors = columns.each_value(split(column, field), convert)
    sizes = lengths(vectors)
    if (wrong := (sizes != field.length) & (sizes > 0)).any():
        raise CellError(
            int(wrong.argmax()),
            f"the vector has {sizes[wrong][0]} numbers, but its length is {field.length}. A NaN or "
            "a missing value doesn't count. Mend the row, or leave its cell empty.",
        )
    return vectors


def _with_weights(values: pa.Array, field: Field) -> pa.Array:
    """Each value as `id:weight`, with the weight 1 where none is written."""
    values = exact_text(values)
    has_one = pc.match_substring_regex(values, spelling.ONLY_THE_WEIGHT[0])
    weights = pc.if_else(has_one, _rewritten(values, [spelling.ONLY_THE_WEIGHT]), "1")
    too_large = pc.greater(pc.abs(weights.cast(pa.float64())), float(np.finfo(np.float32).max))
    refuse(too_large, values, "the weight in {} is outside float32's range.")
    return pc.binary_join_element_wise(_convert(values, field), weights, ":")


def keys_in(wired: pa.Array, field: Field) -> pa.Array:
    """A field's wire values end to end, without their weights."""
    values = columns.values_of(wired)
    return _beside_the_last_colon(values, 0) if field.has_weights else values


def weights_in(wired: pa.Array) -> np.ndarray:
    """A weighted list's weights, end to end."""
    return _beside_the_last_colon(wired.flatten(), 1).cast(pa.float32()).to_numpy()


def _beside_the_last_colon(text: pa.Array, side: int) -> pa.Array:
    return pc.list_element(pc.split_pattern(text, ":", max_splits=1, reverse=True), side)


def all_to_wire(stored: Mapping[str, pa.Array], fields: Sequence[Field]) -> dict[str, pa.Array]:
    """`to_wire` for a part of the examples, whose rows no longer have a place in a file."""
    wired = {}
    for field in fields:
        try:
            wired[field.name] = to_wire(stored[field.name], field)
        except CellError as error:
            raise InputError(f"fields: in {field.name!r}, {error}") from None
    return wired


def split(column: pa.Array, field: Field) -> pa.Array:
    """A column as lists, with each text cut into its values, which are trimmed."""
    lists = columns.as_lists(column)
    if not field.delimiter or lists.type.value_type != pa.string():
        return lists
    if field.bracketed:
        lists = columns.each_value(lists, functools.partial(_unbracketed, field=field))
    delimiter = spelling.BETWEEN if field.bracketed else field.delimiter
    pieces = pc.split_pattern(lists.flatten(), delimiter)
    ends = pieces.offsets.to_numpy()[np.cumsum(lengths(lists))]
    lists = columns.lists_of(pieces.flatten(), np.diff(ends, prepend=0))
    absent = ["", *spelling.NULLS] if field.cleaned else [""]
    lists = columns.each_value(lists, lambda v: columns.without(columns.trimmed(v), absent))
    columns.check_list_lengths(lists)
    return lists


def _unbracketed(text: pa.Array, field: Field) -> pa.Array:
    cut_short = pc.match_substring_regex(text, r"^\[.*[\s,]\.\.\.[\s,]")
    refuse(cut_short, text, "{} was cut short when it was printed. Save the lists as Parquet.")
    values = _rewritten(text, spelling.unbracketing(field))
    if columns.marks_in(values, "\\"):
        values = pa.array(map(_unescaped, values.to_pylist()), pa.string())
    return pc.if_else(pc.match_substring_regex(text, spelling.BRACKETED), values, text)


def _unescaped(text: str) -> str:
    """Text without JSON's escapes, in which `json.dumps` writes all that is not ASCII."""
    with contextlib.suppress(ValueError):
        return json.loads(f'"{text}"', strict=False).encode().decode()
    return text


def _rewritten(text: pa.Array, rewrites: Sequence[spelling.Rewrite]) -> pa.Array:
    for pattern, replacement in rewrites:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _convert(values: pa.Array, field: Field) -> pa.Array:
    is_text = values.type == pa.string()
    if rewrites := is_text and spelling.rewrites(field):
        values = columns.without(_rewritten(values, rewrites), spelling.markers(field))
    elif is_text or field.wire != "float":
        values = columns.without(values, field.missing)
    if is_text and field.wire == "bytes":
        return values
    if not is_text and field.wire == "float":
        numbers = values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        return columns.without(_as_float32(numbers), field.missing)
    cells = Cells(values)
    if field.cleaned and field.kind != "numeric" and field.wire != "float":
        refuse(cells.by_row(cells.rounded), values, f"{{}} shows that {ROUNDED}.")
    if field.wire == "bytes":
        return columns.without(exact_text(values), field.missing)
    advice = "Mend it, or if it means no value, list it in the field's `missing`."
    refuse(cells.by_row(cells.is_word), values, f"{{}} is not a number. {advice}")
    if field.wire == "int64":
        odd = cells.by_row(~cells.is_whole & ~np.isnan(cells.number))
        refuse(odd, values, "{} is not an int64, which is the field's wire type.")
        absent = ~cells.is_whole | (cells.whole == MISSING_ON_THE_WIRE["int64"])
        typed = pa.array(cells.by_row(cells.whole), mask=cells.by_row(absent))
    else:
        typed = _as_float32(cells.by_row(cells.number))
    return columns.without(typed, field.missing)


def _as_float32(numbers: np.ndarray) -> pa.Array:
    with np.errstate(over="ignore"):
        numbers = numbers.astype(np.float32)
    # TensorFlow's kernels read subnormal floats as zero.
    numbers[np.abs(numbers) < np.finfo(np.float32).tiny] = 0
    absent = np.isnan(numbers)
    return pa.array(numbers, mask=absent if absent.any() else None)


def to_tensor(values: pa.Array, field: Field) -> np.ndarray:
    """Wire values with the missing value for nulls: `[rows]`, or padded `[rows, longest]`.

    Vectors are `[rows, length]`.
    """
    missing = MISSING_ON_THE_WIRE[field.wire]
    if not is_list(values):
        plain = values.cast(pa.binary()) if field.wire == "bytes" else values
        return plain.fill_null(missing).to_numpy(zero_copy_only=False)
    flat, sizes = to_tensor(values.flatten(), field), lengths(values)
    longest = field.length if field.kind == "vector" else sizes.max(initial=1)
    padded = np.full((len(values), longest), missing, flat.dtype)
    padded[np.arange(padded.shape[1]) < sizes[:, None]] = flat
    return padded


def wire_of(kind: Kind, profile: Profile) -> Wire:
    """The type in which callers send a column, unless the config names another."""
    if kind == "vector":
        return "float"
    if profile.tfrecord and profile.storage in ("int64", "float32"):
        return "int64" if profile.storage == "int64" else "float"
    if kind == "numeric":
        return "float"
    whole = profile.has_numbers and not (profile.words or profile.fractional)
    return "int64" if whole and profile.storage != "string" else "bytes"
