"""CSV and its relatives. DuckDB sniffs the separator, Arrow reads, and `csv` finds the faults."""

import codecs
import contextlib
import csv
import io
import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import MAX_CELL_BYTES, MAX_COLUMNS

SNIFFED = ",;\t|"
_MAX_ROW_BYTES = 4 * 2**20
_SAMPLE_LINES = 100
_SCAN_BYTES = 2**20

Opener = Callable[[], pa.NativeFile]


class Layout(NamedTuple):
    separator: str
    names: list[str]
    first_line: int
    """How many lines come before the first row."""


class Delimited:
    """One delimited file.

    Args:
        uri: Its name in messages.
        opener: Opens it, decompressed.
        dialect: What the user said of it.
        anchors: Names that tell its header from a title above it.
        optional: A column that a file with no header may lack.
    """

    def __init__(
        self,
        uri: str,
        opener: Opener,
        dialect: Dialect,
        anchors: Collection[str],
        optional: str = "",
    ) -> None:
        self.uri, self.opener, self.dialect = uri, opener, dialect
        self.layout = self._find_layout(set(anchors), optional)

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self.dialect.encoding == "utf-8" else self.dialect.encoding
        with io.TextIOWrapper(io.BufferedReader(self.opener()), encoding, newline="") as text:
            try:
                lines = iter(lambda: text.readline(_MAX_ROW_BYTES), "")
                for number, line in enumerate(lines, 1):
                    if len(line) == _MAX_ROW_BYTES:
                        raise InputError(
                            f"{self.uri}, line {number}: a row is past the 4 MiB limit."
                        )
                    if "\0" in line:
                        raise UnicodeError
                    yield line
            except UnicodeError:
                raise InputError(
                    f"{self.uri} is not {self.dialect.encoding} text. Save it as UTF-8, or name "
                    "its encoding in data.encoding (--encoding), such as cp1252 or utf-16."
                ) from None

    def _parse(self, lines: Iterator[str], separator: str, strict: bool) -> Any:
        csv.field_size_limit(_MAX_ROW_BYTES)
        quoting: Any = csv.QUOTE_MINIMAL if self.dialect.quoted else csv.QUOTE_NONE
        return csv.reader(lines, delimiter=separator, quoting=quoting, strict=strict)

    def _find_layout(self, anchors: set[str], optional: str) -> Layout:
        lines = []
        with contextlib.closing(self._lines()) as all_lines:  # type: ignore[type-var]
            for text in itertools.islice(all_lines, _SAMPLE_LINES):
                lines.append(text)
                if sum(map(len, lines)) > _MAX_ROW_BYTES:
                    break
        if not "".join(lines).strip():
            return Layout(",", [], 0)
        edge, named = f'[{re.escape(SNIFFED)}"]', "|".join(map(re.escape, anchors))
        in_header = re.compile(rf"(^|{edge}) *({named}) *({edge}|\r?$)")
        start = next((i for i, line in enumerate(lines) if in_header.search(line)), 0)
        separator = self.dialect.separator or _sniff(lines[start:])

        reader = self._parse(iter(lines), separator, strict=False)
        rows = [([cell.strip(' \t"') for cell in row], reader.line_num) for row in reader]
        cells, line = max(rows, key=lambda row: (len(anchors.intersection(row[0])), not anchors))
        if not anchors.intersection(cells):
            cells, line = max(rows, key=lambda row: sum(map(bool, row[0])) > 1)
        if names := self.dialect.columns:
            assert isinstance(names, list)
            if 2 * len(set(names).intersection(cells)) <= len(cells):
                lacks_one = len(cells) == len(names) - 1
                cells, line = [name for name in names if not (lacks_one and name == optional)], 0
        if len(cells) > MAX_COLUMNS:
            raise InputError(
                f"{self.uri} has {len(cells):,} columns. The limit is {MAX_COLUMNS:,}."
            )
        return Layout(separator, [cell or f"column_{i}" for i, cell in enumerate(cells, 1)], line)

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that isn't blank with its first line's number, slowly and strictly."""
        separator, names, skipped = self.layout
        reader = self._parse(itertools.islice(self._lines(), skipped, None), separator, strict=True)
        line = skipped + 1
        try:
            for row in reader:
                if len(row) == len(names):
                    yield line, row
                elif "".join(row).strip():
                    raise InputError(
                        f"{self.uri}, line {line}: {len(row)} cells, but there are {len(names)} "
                        f"columns. Mend the row, or quote cells that hold {separator!r}. If that "
                        "is not the separator, set data.separator (--separator)."
                    )
                line = skipped + reader.line_num + 1
        except csv.Error as error:
            raise InputError(
                f"{self.uri}, line {line}: a stray quote, or a cell past the limit of "
                f"{MAX_CELL_BYTES:,} bytes ({error}). Write a quote in a cell as two, or set "
                "data.quoted: false if the file doesn't quote its cells."
            ) from None

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.rows(), row, None))[0]

    def pieces(self, count: int) -> list[range]:
        """Up to `count` runs of bytes that hold whole rows. Empty if that can't be proved."""
        if self.dialect.encoding != "utf-8":
            return []
        with self.opener() as file:
            starts, size = self._row_starts(file), file.size()
        if not starts:
            return []
        cuts = {starts[len(starts) * number // count] for number in range(1, count)}
        return list(itertools.starmap(range, itertools.pairwise(sorted({0, *cuts, size}))))

    def _row_starts(self, stream: pa.NativeFile) -> list[int] | None:
        """The offsets of some rows, evenly spread. None if a quote may be stray.

        No quote is stray if each opens or closes a cell, or is one of two.
        """
        is_edge = np.isin(np.arange(256), list(f'{self.layout.separator}"\r\n'.encode()))
        blocks = itertools.chain(iter(lambda: stream.read(_SCAN_BYTES), b""), [b"\n"])
        text, count, end, starts = b"\n", 0, 0, []
        for block in blocks:
            text, end = text[-2:] + block.removeprefix(codecs.BOM_UTF8), end + len(block)
            codes = np.frombuffer(text, np.uint8)
            quotes = np.flatnonzero((codes[1:-1] == ord('"')) & self.dialect.quoted) + 1
            opening, closing = quotes[count % 2 :: 2], quotes[1 - count % 2 :: 2]
            if not (is_edge[codes[opening - 1]].all() and is_edge[codes[closing + 1]].all()):
                return None
            newline = text.find(b"\n", 1, -2)
            if newline > 0 and (count + np.searchsorted(quotes, newline)) % 2 == 0:
                starts.append(end - len(text) + newline + 1)
            count += len(quotes)
        return None if count % 2 else starts

    def _check(self) -> None:
        for _ in self.rows():
            pass

    def batches(self, piece: range | None = None) -> Iterator[pa.RecordBatch]:
        """The rows, or those of one of the `pieces`, with every cell as text."""
        separator, names, skipped = self.layout
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{self.uri}: more than one column is named {listing(twice)}. Rename them, or name "
                "the columns of a file with no header in data.columns (--columns)."
            )
        if not names or next(self.rows(), None) is None:
            return
        with self.opener() as stream:
            if self.dialect.quoted and not piece and self._row_starts(stream) is None:
                self._check()  # Arrow would swallow the rows after a stray quote.
        try:
            yield from pyarrow.csv.open_csv(
                self.opener().get_stream(piece.start, len(piece)) if piece else self.opener(),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=0 if piece and piece.start else skipped,
                    encoding=self.dialect.encoding,
                    block_size=_MAX_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=self.dialect.quoted and '"',
                    newlines_in_values=True,
                    invalid_row_handler=lambda row: (
                        "error" if row.text.strip(f' \t\r\n"{separator}') else "skip"
                    ),
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except (pa.ArrowInvalid, UnicodeError):
            self._check()
            raise


def _sniff(lines: list[str]) -> str:
    """The separator. A sample that DuckDB can't make sense of is left for `rows` to explain."""
    import duckdb

    candidates = [separator for separator in SNIFFED if separator in lines[0]]
    if len(candidates) == 1:
        return candidates[0]
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as sample:
        sample.writelines(lines)
        sample.flush()
        query = """select Delimiter from sniff_csv(?, quote='"', escape='"', comment='')"""
        with contextlib.suppress(duckdb.Error), duckdb.connect() as database:
            return database.execute(query, [sample.name]).fetchall()[0][0]
    return max(SNIFFED, key=lines[0].count)
