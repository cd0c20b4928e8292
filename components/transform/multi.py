"""Settles how lists and vectors are written: delimiter, brackets, weights, padding and length."""

import numpy as np
import pyarrow as pa

from fscd.components.io import lists
from fscd.components.io.cells import Cells
from fscd.components.io.columns import as_scalars, is_list, lengths, matches, values_of
from fscd.components.io.wire import without_absent_vectors
from fscd.components.transform.reading import wired
from fscd.components.transform.sample import Sample
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field
from fscd.schemas.spelling import ZERO_FRACTION

_ROWS = 5_000
_ONE_LENGTH = 0.95  # Rows beyond this share are mistakes to be named, and not another kind.


def _text(name: str, sample: Sample) -> pa.Array:
    """Some of a column's cells, or none if they are not plain text."""
    profile = sample.examples.columns[name]
    # A text file's cells stand beside real lists if the log and the lists differ in format.
    for column in (own[name].drop_null()[:_ROWS] for own in sample.origins):
        if is_list(column) and profile.storage == "text" and lengths(column).max(initial=0) == 1:
            column = as_scalars(column)
        if column.type == pa.string() and len(column):
            return column
    return pa.array([], pa.string())


def _lists(field: Field, sample: Sample) -> pa.Array:
    """Some of a field's lists, as lists of text."""
    cells = pa.concat_arrays([own[field.name].drop_null()[:_ROWS] for own in sample.origins])
    if field.kind == "vector":
        cells, field = without_absent_vectors(cells, field), field.but(missing=[])
    as_text = field.but(kind="sequence", wire="bytes", cleaned=field.wire != "float")
    return wired({field.name: cells}, [as_text], sample.examples.data)[field.name]


def is_listed(name: str, sample: Sample) -> bool:
    """Whether a column of text holds lists."""
    if "|" in sample.examples.columns[name].delimiters:
        return True
    text = _text(name, sample)
    return bool(lists.within_brackets(text) or lists.delimiter_of(text))


def spelled(field: Field, said: Declared, sample: Sample) -> Field:
    """The field with all that tells how to read its lists."""
    field = _delimited(field, said.delimiter, sample)
    values = values_of(_lists(field, sample)).unique()
    field = field.but(
        weighted=lists.has_weights(values) if said.weighted is None else said.weighted
    )
    if field.has_weights and field.wire != "bytes":
        raise InputError(
            f"fields: {field.name!r} is weighted, so its values are text such as 7:0.5 and its "
            f"wire type is bytes, but got {field.wire}."
        )
    if field.wire == "bytes" and matches(values, ZERO_FRACTION).any():
        field = field.but(zero_fractions=True)
    # Python prints a null in a list as None.
    absent = ["None"] if field.bracketed and "None" in values.to_pylist() else []
    absent += filter(None, [lists.padding(_lists(field, sample))])
    return field.but(missing=list(dict.fromkeys([*field.missing, *absent])))


def _delimited(field: Field, declared: str | None, sample: Sample) -> Field:
    name, profile = field.name, sample.examples.columns[field.name]
    text = _text(name, sample)
    if profile.longest > 1 and not (len(text) and profile.delimiters):
        return field.but(delimiter=declared)
    if inner := lists.within_brackets(text):
        return field.but(delimiter=inner, bracketed=True)
    present = [mark for mark in lists.DELIMITERS if mark in profile.delimiters]
    found = "|" if "|" in present else lists.delimiter_of(text)
    if declared and profile.present and not (profile.words and sample.occurs(declared, name)):
        hint = f"Its cells look separated by {found!r}." if found else "Correct or remove it."
        raise InputError(f"fields: the delimiter {declared!r} never occurs in {name!r}. {hint}")
    delimiter = declared or found or next(iter(present), "|")
    if delimiter == sample.examples.data.decimal == ",":
        raise InputError(f"fields: commas in {name!r} can't be both delimiters and data.decimal.")
    return field.but(delimiter=delimiter)


def vector(field: Field, said: Declared, sample: Sample) -> Field:
    """The field with all that tells how to read its vectors, and with their usual length."""
    field = _delimited(field, said.delimiter, sample)
    sizes = lengths(_lists(field, sample))
    if not (said.length or sizes.any()):
        raise InputError(f"fields: {field.name!r} has too few values to tell its `length`. Set it.")
    return field.but(length=said.length or int(np.bincount(sizes[sizes > 0]).argmax()))


def fractions(name: str, said: Declared, sample: Sample) -> np.ndarray | None:
    """The lengths of some of a column's lists, if those hold fractions and so are not ids."""
    examples = sample.examples
    missing = [*examples.data.missing, *said.missing, *examples.columns[name].markers]
    field = Field(name=name, kind="vector", wire="float", missing=missing)
    own = _lists(_delimited(field, said.delimiter, sample), sample).drop_null()
    cells = Cells(values_of(own))
    return None if cells.is_word.any() or not (cells.number % 1 > 0).any() else lengths(own)


def have_one_length(sizes: np.ndarray) -> bool:
    return bool(np.bincount(sizes).max() >= _ONE_LENGTH * len(sizes))
