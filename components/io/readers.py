"""Opens any user's file, and reads it as Arrow tables. `blocks` brings those to one normal form.

In that form a column is a plain array of string, int64, float32 or float64, or a list of those
where some row has several values. Text is trimmed, and whatever means "no value" is null. A column
of any other type is `UNREADABLE`.
"""

import contextlib
import math
from collections.abc import Collection, Iterator

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq

from fscd.components.io import formats, store, typed
from fscd.components.io.delimited import Delimited
from fscd.components.io.sources import Source
from fscd.schemas.config.data import Data, Dialect, Origin
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.fields import MAX_COLUMNS
from fscd.schemas.profile import Place

BLOCK_CELLS = 2**22
PIECE_BYTES = 2**26
_WIDE = 512
"""Each column costs a fixed time, so a log with more is cut into pieces twice as large."""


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
            self.format, self._compression = formats.identify(source.uri)
            self.text = None
            if self.format == "text":
                self.text = Delimited(source.uri, self._open, dialect, anchors, label)

    @property
    def has_header(self) -> bool:
        """Whether the file lists its columns. Otherwise a row omits what it has no value in."""
        return self.format not in ("tfrecord", "json")

    def _open(self) -> pa.NativeFile:
        return formats.opened(self.source.uri, self._compression)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, pa.ArrowException) as error:
            if store.is_fault(error):
                raise  # Another attempt may succeed, so the runner must see it as a failure.
            raise InputError(
                f"{self.source.uri} can't be read: {str(error)[:200].rstrip('.')}. "
                "If it is truncated or damaged, export it again."
            ) from None

    def where(self, place: Place) -> str:
        row, line = place.row, ""
        if self.text:
            row += sum(map(len, self.text.batches(range(place.offset)))) if place.offset else 0
            line = f" (line {self.text.line_of(row)})"
        return f"{self.source.uri}, row {row + 1}{line}"

    def names(self) -> list[str] | None:
        """The file's columns. None if it is empty, or has no header."""
        with self._explained():
            if self.format == "parquet":
                names = pq.read_schema(self._open()).names
            elif self.format == "orc":
                names = pyarrow.orc.ORCFile(self._open()).schema.names
            elif self.format == "feather":
                names = pa.ipc.open_file(self._open()).schema.names
            elif self.format == "arrows":
                names = pa.ipc.open_stream(self._open()).schema.names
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
            if self.text and not self._compression:
                full = store.info(self.source.uri).size / PIECE_BYTES
                full /= 1 + (len(self.text.layout.names) > _WIDE)
                # In pairs, so that a file of middling size also keeps two threads busy.
                pieces = self.text.pieces(2 * math.ceil(full / 2)) if full > 1 / 4 else []
                return [*pieces] or [None]
            if self.format != "parquet":
                return [None]
            meta = pq.read_metadata(self._open())
        count = meta.num_row_groups
        step = max(1, count * 4 * BLOCK_CELLS // max(1, meta.num_rows * meta.num_columns))
        return [range(first, min(first + step, count)) for first in range(0, count, step)]

    def tables(
        self, wanted: typed.Wanted = None, piece: range | None = None
    ) -> Iterator[tuple[Place, pa.Table]]:
        """Runs of rows in order and as the file has them, each with its first row's place.

        They have the `wanted` columns that the file or its folders give, and perhaps others.
        """
        with self._explained():
            row, offset = 0, piece.start if piece and self.text else 0
            if piece and self.format == "parquet":
                meta = pq.read_metadata(self._open())
                row = sum(meta.row_group(index).num_rows for index in range(piece.start))
            for table in self._read(wanted, piece):
                yield Place(file=self.source.uri, offset=offset, row=row), self._named(table)
                row += len(table)

    def _read(self, wanted: typed.Wanted, piece: range | None) -> Iterator[pa.Table]:
        uri = self.source.uri
        if self.text:
            yield from (pa.Table.from_batches([batch]) for batch in self.text.batches(piece))
        elif self.format == "parquet":
            yield from typed.parquet(uri, wanted, piece, BLOCK_CELLS)
        elif self.format == "json":
            yield from typed.json_lines(uri, self._open)
        elif self.format == "tfrecord":
            from fscd.components.io import tfrecord

            yield from tfrecord.batches(uri, self._compression, wanted)
        else:
            for batch in self._batches(wanted):
                size = typed.batch_rows(BLOCK_CELLS, batch.num_columns)
                for start in range(0, len(batch), size):
                    yield pa.Table.from_batches([batch.slice(start, size)])

    def _batches(self, wanted: typed.Wanted) -> Iterator[pa.RecordBatch]:
        if self.format == "orc":
            return typed.orc(self.source.uri, wanted)
        if self.format == "feather":
            return typed.feather(self.source.uri)
        return pa.ipc.open_stream(self._open())

    def _named(self, table: pa.Table) -> pa.Table:
        """A table with its names trimmed, and with the columns that the file's folders give."""
        if table.num_columns > MAX_COLUMNS:
            raise InputError(f"{self.source.uri} has more than {MAX_COLUMNS:,} columns.")
        names = [name.strip() for name in table.column_names]
        if len(set(names)) < len(names):
            twice = {name for name in names if names.count(name) > 1}
            raise InputError(f"{self.source.uri}: more than one column is named {listing(twice)}.")
        table = table.rename_columns(names)
        for name, value in self.source.partitions:
            if name not in table.column_names:
                table = table.append_column(name, pa.repeat(pa.scalar(value, "string"), len(table)))
        return table


def open_log(
    source: Source, data: Data, origin: Origin = "path", fields: Collection[str] = ()
) -> Reader:
    """A file of the click log or of the lists, which should also have the columns `fields`."""
    # Lists have no label, but with `data.columns` the label is the one name that they may lack.
    label = data.main_label if origin == "path" or data.columns else ""
    anchors = [*(name for _, name in data.roles()), *fields]
    return Reader(source, data, anchors, label or data.request or "")


def where(place: Place, data: Data) -> str:
    """The file, the row and perhaps the line of a place in the log, for a message."""
    return open_log(Source(place.file), data).where(place)
