"""Profiles a block's columns, and hashes its rows by their content."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.blocks import Block
from fscd.components.io.cells import Cells, hash_texts, mix
from fscd.components.io.columns import (
    UNREADABLE,
    as_text,
    is_list,
    lengths,
    marks_in,
    matches,
    values_of,
    without,
)
from fscd.components.io.lists import DELIMITERS
from fscd.components.io.times import DATE
from fscd.schemas.profile import Profile

TYPES = {
    "string": pa.string(),
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
}

_IN_BRACKETS = r"(?s)^[\[{].*[\]}]$"
_DIGITS_AND_COMMAS = r"^[-+]?\d[\d.]*(, ?\d[\d.]*)+$"


def profile(name: str, column: pa.Array, block: Block) -> tuple[Profile, np.ndarray]:
    """A column's profile, and its term of each row's hash. Terms add up in any order."""
    reader, nothing = block.reader, np.zeros(len(column), np.uint64)
    if column.type == UNREADABLE:
        return Profile(storage="unreadable"), nothing
    if column.null_count == len(column):
        return Profile(), nothing
    listed = is_list(column)
    cells = Cells(values_of(column))
    storage = next(name for name, kind in TYPES.items() if kind == cells.values.type)
    finite = cells.number[np.isfinite(cells.number)]
    is_number = ~np.isnan(cells.number)
    found = Profile(
        storage="text" if reader.text or name in dict(reader.source.partitions) else storage,
        tfrecord=reader.format == "tfrecord",
        present=len(column) - column.null_count,
        longest=int(lengths(column).max()) if listed else 1,
        has_numbers=bool(is_number.any()),
        fractional=bool((is_number & ~cells.is_whole).any()),
        id_like=bool(cells.id_like.any()),
        as_float=bool(cells.as_float.any()),
        markers=sorted(cells.values.take(np.flatnonzero(cells.is_marker)).to_pylist()),
        low=float(finite.min()) if len(finite) else None,
        high=float(finite.max()) if len(finite) else None,
    )
    by_value = block._replace(rows=np.repeat(block.rows, lengths(column))) if listed else block
    if cells.rounded.any():
        found = found.but(rounded=by_value.place(int(cells.by_row(cells.rounded).argmax())))
    if (is_word := cells.is_word & ~cells.is_marker).any():
        found = found.but(**_words(cells, is_word, by_value))
    cells = Cells(as_text(column)) if listed else cells
    hashes = _hashes(cells, found)
    return found, cells.by_row(np.where(hashes == 0, 0, mix(hashes ^ hash_texts([name]))))


def _hashes(cells: Cells, found: Profile) -> np.ndarray:
    """Each value's hash. A list in brackets gets the hash of the real list."""
    if not {"[", "{"}.intersection(found.delimiters):
        return cells.hashes(exact=False)
    bare = pc.replace_substring_regex(cells.values, r"""^[\[{]\s*|[\]}]$|['"]""", "")
    bare = pc.if_else(pc.match_substring_regex(cells.values, _IN_BRACKETS), bare, cells.values)
    lists = Cells(without(bare, [""]))
    return lists.by_row(lists.hashes(exact=False))


def _words(cells: Cells, is_word: np.ndarray, block: Block) -> dict[str, object]:
    words = cells.values.filter(is_word)
    first = {
        cells.values[index].as_py()[:60]: block.place(cells.first_row(index))
        for index in np.flatnonzero(is_word)[:4]
    }

    def all_match(pattern: str) -> bool:
        """Arrow compiles a pattern at each call, so the first word is tried without it."""
        return bool(re.search(pattern, words[0].as_py()) and matches(words, pattern).all())

    dates = all_match(DATE)
    return {
        "words": first,
        "has_dates": dates,
        "has_words": not dates and not all_match(_DIGITS_AND_COMMAS),
        "delimiters": marks_in(words, f"{DELIMITERS}[{{("),
    }
