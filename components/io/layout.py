"""Finds how a delimited file is laid out from its first lines: separator, quoting and header."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from fscd.schemas.config.data import Dialect

SNIFFED = ",;\t|"
HIVE_SEPARATOR = "\x01"
MAX_ROW_BYTES = 4 * 2**20


class Layout(NamedTuple):
    separator: str
    names: list[str]
    first_line: int
    """How many lines come before the first row."""
    quoted: bool = True
    escaped: bool = False
    """Whether a quote in a cell is written with a backslash before it."""


def parse(lines: Iterable[str], separator: str, quoted: bool, **options: Any) -> Any:
    csv.field_size_limit(MAX_ROW_BYTES)
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    return csv.reader(lines, delimiter=separator, quoting=quoting, **options)


def find(lines: list[str], dialect: Dialect, anchors: set[str], optional: str) -> Layout:
    """The layout. `anchors` and `optional` are as `Delimited` describes them."""
    if not "".join(lines).strip():
        return Layout(",", [], 0)
    edge, named = f'[{re.escape(SNIFFED)}{HIVE_SEPARATOR}"]', "|".join(map(re.escape, anchors))
    in_header = re.compile(rf"(^|{edge}) *({named}) *({edge}|\r?$)")
    start = next((i for i, line in enumerate(lines) if in_header.search(line)), 0)
    separator = dialect.separator or _separator(lines[start:], anchors)
    # Hive never quotes its text.
    quoted = dialect.quoted and (separator != HIVE_SEPARATOR or bool(dialect.separator))
    escaped = quoted and (dialect.escaped or _needs_escapes(lines[start:], separator))

    reader = parse(lines, separator, quoted, escapechar="\\" if escaped else None)
    rows = [([cell.strip(' \t"') for cell in row], reader.line_num) for row in reader]
    cells, line = max(rows, key=lambda row: (len(anchors.intersection(row[0])), not anchors))
    if not anchors.intersection(cells):
        cells, line = max(rows, key=lambda row: sum(map(bool, row[0])) > 1)
    if names := dialect.columns:
        assert isinstance(names, list)
        if 2 * len(set(names).intersection(cells)) <= len(cells):
            lacks_one = len(cells) == len(names) - 1
            cells, line = [name for name in names if not (lacks_one and name == optional)], 0
    names = [cell or f"column_{number}" for number, cell in enumerate(cells, 1)]
    return Layout(separator, names, line, quoted, escaped)


def _separator(lines: list[str], anchors: set[str]) -> str:
    """The one that gives the header its known names, and then most rows the same width."""
    marks = HIVE_SEPARATOR * (HIVE_SEPARATOR in lines[0]) + SNIFFED
    candidates = [mark for mark in marks if mark in lines[0]]
    if len(candidates) == 1:
        return candidates[0]

    def fit(separator: str) -> tuple[int, int, int]:
        rows = [row for row in parse(lines, separator, separator != HIVE_SEPARATOR) if row]
        known = len(anchors.intersection(cell.strip(' \t"') for cell in rows[0]))
        widths = Counter(len(row) for row in rows if known or len(row) > 1)
        width = len(rows[0]) if known else max(widths, key=widths.__getitem__, default=1)
        return known, widths[width], width

    return max(marks, key=fit)


def _needs_escapes(lines: list[str], separator: str) -> bool:
    """Whether some quote has a backslash before it, and the lines are no standard CSV."""
    if not any('\\"' in line for line in lines):
        return False
    try:
        list(parse(lines, separator, quoted=True, strict=True))
    except csv.Error as error:
        return "end of data" not in str(error)  # The sample may end within a quoted cell.
    return False
