"""Settles how a multi field's lists are written: delimiter, brackets, weights and padding."""

import pyarrow as pa

from fscd.components.io import lists
from fscd.components.io.cells import Cells
from fscd.components.io.columns import matches, values_of
from fscd.components.io.wire import all_to_wire
from fscd.components.transform.sample import Sample
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field
from fscd.schemas.spelling import ZERO_FRACTION

_ROWS = 5_000


def _text(name: str, sample: Sample) -> pa.Array:
    """Some of a column's cells, or none if they are not plain text."""
    column = sample.train[name]
    return column.drop_null()[:_ROWS] if column.type == pa.string() else pa.array([], pa.string())


def _lists(field: Field, sample: Sample) -> pa.Array:
    """Some of a field's lists, as lists of text."""
    cells = {field.name: sample.train[field.name].drop_null()[:_ROWS]}
    return all_to_wire(cells, [field.but(wire="bytes", cleaned=field.wire != "float")])[field.name]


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
    if field.wire == "bytes" and matches(values, ZERO_FRACTION).any():
        field = field.but(zero_fractions=True)
    # Python prints a null in a list as None.
    absent = ["None"] if field.bracketed and "None" in values.to_pylist() else []
    absent += filter(None, [lists.padding(_lists(field, sample))])
    return field.but(missing=list(dict.fromkeys([*field.missing, *absent])))


def _delimited(field: Field, declared: str | None, sample: Sample) -> Field:
    name, profile = field.name, sample.examples.columns[field.name]
    if profile.longest > 1:
        return field.but(delimiter=declared)
    text = _text(name, sample)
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


def holds_fractions(field: Field, sample: Sample) -> bool:
    """Whether the lists are vectors of numbers, such as embeddings, and not ids."""
    cells = Cells(values_of(_lists(field, sample)))
    return not cells.is_word.any() and bool((cells.number % 1 > 0).any())
