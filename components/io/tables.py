"""Streams a user's files as some fields' wire values, for scoring and for catalogues."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from fscd.components.io.readers import Reader
from fscd.components.io.wire import to_wire
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import Field


def wire_blocks(
    readers: Sequence[Reader], fields: Sequence[Field], key: str
) -> Iterator[dict[str, pa.Array]]:
    """Blocks of rows, in order. A column that no file has is an error about the setting `key`."""
    names = {field.name for field in fields}
    for reader in readers:
        reader.require([(key, field.name) for field in fields])
    unseen, rows = set(names), 0
    for reader in readers:
        for block in reader.blocks(names):
            unseen -= set(block.columns)
            rows += len(block.rows)
            wired = {}
            for field in fields:
                column = block.columns.get(field.name, pa.nulls(len(block.rows), pa.string()))
                with reader.placing(block, field.name):
                    wired[field.name] = to_wire(column, _in_text(field) if reader.text else field)
            yield wired
    if unseen and rows:
        raise InputError(f"{key}: no tf.Example has the feature {listing(sorted(unseen))}.")


def _in_text(field: Field) -> Field:
    """A delimited file has no lists, so a field that was learned from real ones is split at `|`."""
    return field.but(delimiter=field.delimiter or "|")
