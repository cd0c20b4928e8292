"""Streams a user's files as some fields' wire values, for scoring and for catalogues."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import blocks, lists
from fscd.components.io.readers import Reader
from fscd.components.io.wire import to_wire
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import Field


def wire_blocks(
    readers: Sequence[Reader], fields: Sequence[Field], key: str
) -> Iterator[dict[str, pa.Array]]:
    """Blocks of rows, in order. A column that no file has is an error about the setting `key`."""
    names, cleaned = {field.name for field in fields}, any(field.cleaned for field in fields)
    for reader in readers:
        reader.require([(key, field.name) for field in fields])
    unseen, rows = set(names), 0
    for reader in readers:
        for block in blocks.in_order(reader, names, cleaned):
            unseen -= set(block.columns)
            rows += len(block.rows)
            wired = {}
            for field in fields:
                column = block.columns.get(field.name, pa.nulls(len(block.rows), pa.string()))
                with block.placing(field.name):
                    wired[field.name] = to_wire(column, as_written(field, column, reader))
            yield wired
    if unseen and rows:
        raise InputError(f"{key}: no row has a value for {listing(sorted(unseen))}.")


def as_written(field: Field, column: pa.Array, reader: Reader) -> Field:
    """A field as this file spells it, which may not be as the log did."""
    if not field.has_length or column.type != pa.string():
        return field
    if field.cleaned and (delimiter := lists.within_brackets(column.drop_null())):
        return field.but(bracketed=True, delimiter=delimiter)
    if field.kind == "vector":  # No number holds a delimiter, so the one that occurs is it.
        marks = [*filter(None, [field.delimiter]), *lists.DELIMITERS]
        found = (mark for mark in marks if pc.match_substring(column, mark).true_count)
        return field.but(bracketed=False, delimiter=next(found, None))
    # A delimited file has no lists, so a field that was learned from real ones is split at `|`.
    if reader.text and (not field.delimiter or field.bracketed):
        return field.but(delimiter="|", bracketed=False)
    return field
