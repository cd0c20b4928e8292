"""CSV and its relatives. Arrow reads them, and `csv` finds the faults."""

import codecs
import contextlib
import csv
import io
import itertools
from collections import Counter
from collections.abc import Callable, Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fscd.components.io import layout
from fscd.components.io.layout import MAX_ROW_BYTES
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import MAX_CELL_BYTES, MAX_COLUMNS

_SAMPLE_LINES = 100
_SCAN_BYTES = 2**20

Opener = Callable[[], pa.NativeFile]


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
        self.layout = layout.find(self._sample(), dialect, set(anchors), optional)
        if (count := len(self.layout.names)) > MAX_COLUMNS:
            raise InputError(f"{uri} has {count:,} columns. The limit is {MAX_COLUMNS:,}.")
        if self.layout.escaped:
            self.opener = lambda: pa.TransformInputStream(opener(), _Unescape())

    def _lines(self) -> Iterator[str]:
        encoding = "utf-8-sig" if self.dialect.encoding == "utf-8" else self.dialect.encoding
        with io.TextIOWrapper(io.BufferedReader(self.opener()), encoding, newline="") as text:
            try:
                lines = iter(lambda: text.readline(MAX_ROW_BYTES), "")
                for number, line in enumerate(lines, 1):
                    if len(line) == MAX_ROW_BYTES:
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

    def _sample(self) -> list[str]:
        lines, size = [], 0
        with contextlib.closing(self._lines()) as all_lines:  # type: ignore[type-var]
            for line in itertools.islice(all_lines, _SAMPLE_LINES):
                lines.append(line)
                if (size := size + len(line)) > MAX_ROW_BYTES:
                    break
        return lines

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row that isn't blank with its first line's number, slowly and strictly."""
        separator, names, skipped, quoted, _ = self.layout
        lines = itertools.islice(self._lines(), skipped, None)
        reader = layout.parse(lines, separator, quoted, strict=True)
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
                f"{MAX_CELL_BYTES:,} bytes ({error}). Write a quote in a cell as two. If Spark "
                "wrote it after a backslash, set data.escaped: true (--escaped). If the file "
                "doesn't quote its cells, set data.quoted: false (--no-quotes)."
            ) from None

    def line_of(self, row: int) -> int:
        return next(itertools.islice(self.rows(), row, None))[0]

    def pieces(self, count: int) -> list[range]:
        """Up to `count` runs of bytes that hold whole rows. Empty if that can't be proved."""
        if self.dialect.encoding != "utf-8" or self.layout.escaped:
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
        is_edge = np.zeros(256, bool)
        is_edge[list(f'{self.layout.separator}"\r\n'.encode())] = True
        blocks = itertools.chain(iter(lambda: stream.read(_SCAN_BYTES), b""), [b"\n"])
        text, count, end, starts = b"\n", 0, 0, []
        for block in blocks:
            text, end = text[-2:] + block.removeprefix(codecs.BOM_UTF8), end + len(block)
            codes = np.frombuffer(text, np.uint8)
            may_quote = self.layout.quoted and b'"' in text
            quotes = np.flatnonzero(codes[1:-1] == ord('"') if may_quote else []) + 1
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
        separator, names, skipped, quoted, _ = self.layout
        if twice := [name for name, count in Counter(names).items() if count > 1]:
            raise InputError(
                f"{self.uri}: more than one column is named {listing(twice)}. Rename them, or name "
                "the columns of a file with no header in data.columns (--columns)."
            )
        if not names or next(self.rows(), None) is None:
            return
        with self.opener() as stream:
            if quoted and not piece and self._row_starts(stream) is None:
                self._check()  # Arrow would swallow the rows after a stray quote.
        try:
            yield from pyarrow.csv.open_csv(
                self.opener().get_stream(piece.start, len(piece)) if piece else self.opener(),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    skip_rows=0 if piece and piece.start else skipped,
                    encoding=self.dialect.encoding,
                    block_size=MAX_ROW_BYTES,
                    use_threads=False,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    quote_char=quoted and '"',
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


class _Unescape:
    """Rewrites Spark's backslash escapes as standard CSV, block by block.

    Arrow's own escape option would also drop the backslash from `\\N` and from unquoted paths.
    """

    def __init__(self) -> None:
        self._held = b""

    def __call__(self, block: pa.Buffer) -> bytes:
        text = self._held + block.to_pybytes()
        # A last backslash that isn't itself escaped belongs with the next block's first byte.
        end = len(text) - (bool(block.size) and (len(text) - len(text.rstrip(b"\\"))) % 2)
        self._held = text[end:]
        return b"\\".join(part.replace(b'\\"', b'""') for part in text[:end].split(b"\\\\"))
