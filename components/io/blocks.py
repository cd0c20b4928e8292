"""Gathers the rows of one or many files into large blocks, in the readers' normal form."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import readers
from fscd.components.io.columns import CellError, joined
from fscd.components.io.normal import normalize
from fscd.components.io.readers import Reader
from fscd.components.io.typed import Wanted
from fscd.schemas.errors import InputError
from fscd.schemas.profile import Place

_BLOCK_BYTES = 2**28
_WIDE_BLOCK_ROWS = 20_000


class Run(NamedTuple):
    """Consecutive rows of one file."""

    reader: Reader
    start: Place
    size: int


class Block(NamedTuple):
    """Rows of files that have the same format, columns and types."""

    columns: dict[str, pa.Array]
    rows: np.ndarray
    """Each row's number among the rows of `runs`, of which blank ones are left out here."""
    runs: list[Run]

    @property
    def reader(self) -> Reader:
        """One of the files, which stands for all in what they have in common."""
        return self.runs[0].reader

    def _find(self, index: int) -> tuple[Reader, Place]:
        row = int(self.rows[index])
        for run in self.runs:
            if row < run.size:
                break
            row -= run.size
        return run.reader, run.start.but(row=run.start.row + row)

    def place(self, index: int) -> Place:
        return self._find(index)[1]

    @contextlib.contextmanager
    def placing(self, column: str) -> Iterator[None]:
        """Adds the file, the row and the column to an error about a cell."""
        try:
            yield
        except CellError as error:
            reader, place = self._find(error.index)
            raise InputError(f"{reader.where(place)}, column {column!r}: {error}") from None


def blocks(
    files: Iterable[Reader], wanted: Wanted = None, piece: range | None = None, cleaned: bool = True
) -> Iterator[Block]:
    """The files' rows, with those of the `wanted` columns that they have.

    Each column of a block costs a fixed time, so small tables are joined. Only tables that are
    alike can be, so rows may change their order.
    """
    waiting: dict[object, list[tuple[Run, pa.Table]]] = {}
    cells = size = 0
    for reader in files:
        for start, table in reader.tables(wanted, piece):
            least = readers.BLOCK_CELLS
            most = min(max(_WIDE_BLOCK_ROWS * table.num_columns, least), 5 * least)
            if cells >= most or size >= _BLOCK_BYTES:
                yield from (_joined(alike, wanted, cleaned) for alike in waiting.values())
                waiting, cells, size = {}, 0, 0
            kind = reader.format, *dict(reader.source.partitions), table.schema.remove_metadata()
            waiting.setdefault(kind, []).append((Run(reader, start, len(table)), table))
            cells += len(table) * table.num_columns
            size += table.get_total_buffer_size()
    yield from (_joined(alike, wanted, cleaned) for alike in waiting.values())


def in_order(reader: Reader, wanted: Wanted = None, cleaned: bool = True) -> Iterator[Block]:
    """One file's rows in their order, with a block for each table that the reader gives."""
    for start, table in reader.tables(wanted):
        yield _joined([(Run(reader, start, len(table)), table)], wanted, cleaned)


def _joined(alike: list[tuple[Run, pa.Table]], wanted: Wanted, cleaned: bool) -> Block:
    table = pa.concat_tables(table for _, table in alike)
    block = Block({}, np.arange(len(table)), [run for run, _ in alike])
    alike.clear()  # The tables can now be freed as soon as they have been copied.
    reader = block.reader
    if reader.text and reader.label in table.column_names:
        own = [name for name in table.column_names if name in reader.text.layout.names]
        if (blank := _blank_rows(table, [reader.label, *own])).any():
            table, block = table.filter(~blank), block._replace(rows=block.rows[~blank])
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name and (wanted is None or name in wanted):
            with block.placing(name):
                whole = joined(column)
                block.columns[name] = normalize(whole, reader.dialect, bool(reader.text), cleaned)
    return block


def _blank_rows(table: pa.Table, names: list[str]) -> np.ndarray:
    blank = np.ones(len(table), bool)
    for name in names:
        blank &= pc.equal(pc.utf8_trim_whitespace(table[name]), "").fill_null(True).to_numpy()
        if not blank.any():
            break
    return blank
