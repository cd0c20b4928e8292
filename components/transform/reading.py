"""Reads the examples as wire values, and traces a bad cell back to its row in the user's files."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from fscd.components.io import blocks, sources
from fscd.components.io.columns import CellError, distinct_of, is_coded
from fscd.components.io.examples import read_part
from fscd.components.io.readers import open_log
from fscd.components.io.wire import to_wire
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import Data
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Field


class Log(NamedTuple):
    """ExampleGen's folder."""

    folder: str
    examples: Examples

    def read(
        self, part: str, fields: Sequence[Field], others: Sequence[str] = ()
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The fields in their wire types, and all columns as they are stored.

        A field of single values may be coded, so that work on it is done once for each value.
        """
        names = [*(field.name for field in fields), *others]
        single = {field.name for field in fields if not field.has_length}.difference(others)
        stored = read_part(f"{self.folder}/{part}.parquet", self.examples, names, single)
        return wired(stored, fields, self.examples.data), stored


def wired(
    stored: Mapping[str, pa.Array], fields: Sequence[Field], data: Data
) -> dict[str, pa.Array]:
    found = {}
    for field in fields:
        try:
            if is_coded(column := stored[field.name]):
                values, places = distinct_of(column)
                own = to_wire(values, field)
                found[field.name] = pa.DictionaryArray.from_arrays(places, own, safe=False)
            else:
                found[field.name] = to_wire(column, field)
        except CellError as error:
            _raise_at_its_row(field, data)
            raise InputError(f"fields: in {field.name!r}, {error}") from None
    return found


def _raise_at_its_row(field: Field, data: Data) -> None:
    """Shuffled rows have lost their places, so the files are read again up to the fault."""
    try:
        files = sources.data_files(data)
    except InputError:
        return  # They are gone, or this worker can't see them.
    for origin, _, source in files:
        for block in blocks.in_order(open_log(source, data, origin), [field.name]):
            if field.name in block.columns:
                with block.placing(field.name):
                    to_wire(block.columns[field.name], field)
