"""Reads any user's file as Arrow tables in one normal form.

A column is a plain array of string, int64, float32 or float64, or a list of those where some
row has several values. Whatever means "no value" is null. A column of any other type is
`UNREADABLE`.
"""

import contextlib
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from fscd.components.io import store
from fscd.components.io.columns import CellError
from fscd.components.io.delimited import Delimited
from fscd.components.io.normal import normalize
from fscd.components.io.sources import Source
from fscd.schemas.data import Dialect
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.fields import MAX_COLUMNS
from fscd.schemas.profile import Place

BLOCK_CELLS = 2**22
PIECE_BYTES = 2**26
_BLOCK_BYTES = 2**27
_WIDE_BLOCK_ROWS = 2**14
_GZIP = b"\x1f\x8b"


class Block(NamedTuple):
    """Consecutive rows of a file."""

    columns: dict[str, pa.Array]
    rows: np.ndarray
    """Each row's number, counted from `start`."""
    start: Place

    def place(self, index: int) -> Place:
        return self.start.but(row=int(self.rows[index]))


class Reader:
    """One file, whose format is told by its first bytes.

    Args:
        source: The file.
        dialect: What the user said of it.
        anchors: Some columns that it should have.
        label: A row of empty cells is a blank line in a file with this column.
    """

    def __init__(
        self, source: Source, dialect: Dialect, anchors: Collection[str], label: str = ""
    ) -> None:
        self.source, self.dialect, self.label = source, dialect, label
        with self._explained():
            with store.reader(source.uri) as file:
                self._gzipped = file.read(2) == _GZIP
            with self._open() as stream:
                start = stream.read(13)
            if start.startswith(b"PK\x03\x04"):
                raise InputError(f"{source.uri} is a zip archive or a workbook. Save it as CSV.")
            # A TFRecord starts with a 64-bit length, whose high bytes are 0.
            is_tfrecord = start[4:8] == bytes(4)
            self.format = (
                "parquet" if start[:4] == b"PAR1" else "tfrecord" if is_tfrecord else "text"
            )
            self.text = None
            if self.format == "text":
                self.text = Delimited(source.uri, self._open, dialect, anchors, label)

    def _open(self) -> pa.NativeFile:
        file = store.reader(self.source.uri)
        return pa.CompressedInputStream(file, "gzip") if self._gzipped else file

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            raise InputError(
                f"{self.source.uri} can't be read: {str(error)[:200].rstrip('.')}. "
                "If it is truncated or damaged, export it again."
            ) from None

    @contextlib.contextmanager
    def placing(self, block: Block, column: str) -> Iterator[None]:
        """Adds the file, the row and the column to an error about a cell."""
        try:
            yield
        except CellError as error:
            where = self.where(block.place(error.index))
            raise InputError(f"{where}, column {column!r}: {error}") from None

    def where(self, place: Place) -> str:
        row, line = place.row, ""
        if self.text:
            row += sum(map(len, self.text.batches(range(place.offset)))) if place.offset else 0
            line = f" (line {self.text.line_of(row)})"
        return f"{self.source.uri}, row {row + 1}{line}"

    def names(self) -> list[str] | None:
        """The file's columns. None if it is empty, or a TFRecord file, which has no header."""
        with self._explained():
            if self.format == "parquet":
                names = pq.read_schema(store.reader(self.source.uri)).names
            else:
                names = self.text.layout.names if self.text else []
        own = [name.strip() for name in names]
        return list(dict.fromkeys([*own, *dict(self.source.partitions)])) if own else None

    def require(self, wanted: Collection[tuple[str, str]]) -> None:
        """Refuses a file that lacks a column. Each is given with the setting that names it."""
        names = self.names()
        for key, name in wanted if names else []:
            if names and name not in names:
                hint = suggestion(name, names)
                if self.text and hint.startswith("Known"):
                    hint += (
                        " If the file has no header, set data.columns (--columns). If these aren't "
                        "its columns, set data.separator (--separator)."
                    )
                raise InputError(f"{key}: {self.source.uri} has no column {name!r}. {hint}")

    def pieces(self) -> list[range | None]:
        """Parts that can be read apart: row groups, bytes of plain text, or None for the whole."""
        with self._explained():
            if self.text and not self._gzipped:
                full = store.info(self.source.uri).size / PIECE_BYTES
                # In pairs, so that a file of middling size also keeps two threads busy.
                pieces = self.text.pieces(2 * math.ceil(full / 2)) if full > 1 / 4 else []
                return [*pieces] or [None]
            if self.format != "parquet":
                return [None]
            meta = pq.read_metadata(store.reader(self.source.uri))
        count = meta.num_row_groups
        step = max(1, count * 4 * BLOCK_CELLS // max(1, meta.num_rows * meta.num_columns))
        return [range(first, min(first + step, count)) for first in range(0, count, step)]

    def blocks(
        self, columns: Collection[str] | None = None, piece: range | None = None
    ) -> Iterator[Block]:
        """The file's rows in order, with those of `columns` that it has."""
        with self._explained():
            first, tables = self._tables(columns, piece)
            start = Place(file=self.source.uri, offset=piece.start if piece and self.text else 0)
            for table in _gathered(tables):
                if table.num_columns > MAX_COLUMNS:
                    raise InputError(f"{self.source.uri} has more than {MAX_COLUMNS:,} columns.")
                block = Block({}, np.arange(first, first + len(table)), start)
                yield self._filled(block, table, columns)
                first += len(table)

    def _tables(
        self, columns: Collection[str] | None, piece: range | None
    ) -> tuple[int, Iterator[pa.Table]]:
        if self.text:
            return 0, (pa.Table.from_batches([batch]) for batch in self.text.batches(piece))
        if self.format == "tfrecord":
            from fscd.components.io import tfrecord

            return 0, tfrecord.batches(self.source.uri, self._gzipped, columns)
        meta = pq.read_metadata(store.reader(self.source.uri))
        # As dictionaries, oversized cells are found before they are repeated in memory.
        text = [column.path for column in meta.schema if column.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(store.reader(self.source.uri), metadata=meta, read_dictionary=text)
        names = [n for n in file.schema_arrow.names if columns is None or n.strip() in columns]
        piece = range(meta.num_row_groups) if piece is None else piece
        size = min(2**16, max(1, BLOCK_CELLS // max(1, len(names))))
        batches = file.iter_batches(size, piece, names or None) if piece else []
        first = sum(meta.row_group(index).num_rows for index in range(piece.start))
        return first, (pa.Table.from_batches([batch]) for batch in batches)

    def _filled(self, block: Block, table: pa.Table, columns: Collection[str] | None) -> Block:
        names = [name.strip() for name in table.column_names]
        if len(set(names)) < len(names):
            twice = {name for name in names if names.count(name) > 1}
            raise InputError(f"{self.source.uri}: more than one column is named {listing(twice)}.")
        if self.text and self.label in names:
            table, rows = _without_blank_rows(table, block.rows, names.index(self.label))
            block = block._replace(rows=rows)
        arrays = dict(zip(names, table.columns, strict=True))
        for name, value in self.source.partitions:
            repeated = pa.repeat(pa.scalar(value, "string"), len(table))
            arrays.setdefault(name, pa.chunked_array([repeated]))
        for name, column in arrays.items():
            if name and (columns is None or name in columns):
                with self.placing(block, name):
                    whole = column.combine_chunks()
                    block.columns[name] = normalize(whole, self.dialect, bool(self.text))
        return block


def _gathered(tables: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Joins small tables, since each column of a table costs a fixed time."""
    waiting: list[pa.Table] = []
    cells = size = 0
    for table in tables:
        most = np.clip(_WIDE_BLOCK_ROWS * table.num_columns, BLOCK_CELLS, 4 * BLOCK_CELLS)
        full = cells >= most or size >= _BLOCK_BYTES
        if waiting and (full or table.schema != waiting[0].schema):
            yield pa.concat_tables(waiting)
            waiting, cells, size = [], 0, 0
        waiting.append(table)
        cells, size = cells + len(table) * table.num_columns, size + table.get_total_buffer_size()
    if waiting:
        yield pa.concat_tables(waiting)


def _without_blank_rows(
    table: pa.Table, rows: np.ndarray, label: int
) -> tuple[pa.Table, np.ndarray]:
    blank = np.ones(len(table), bool)
    for column in [table.column(label), *table.columns]:
        blank &= pc.equal(pc.utf8_trim_whitespace(column), "").to_numpy()
        if not blank.any():
            return table, rows
    return table.filter(~blank), rows[~blank]
