"""Profiles a block's columns, and hashes its rows by their content."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import Cells, hash_texts, mix
from fscd.components.io.columns import (
    UNREADABLE,
    as_text,
    flags,
    is_list,
    lengths,
    marks_in,
    values_of,
)
from fscd.components.io.readers import Block, Reader
from fscd.schemas.profile import Profile

TYPES = {
    "string": pa.string(),
    "int64": pa.int64(),
    "float32": pa.float32(),
    "float64": pa.float64(),
}
DELIMITERS = "|,; "

_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:\d\d.*)?$"
_DIGITS_AND_COMMAS = r"^[-+]?\d[\d.]*(, ?\d[\d.]*)+$"


def profile(name: str, block: Block, reader: Reader) -> tuple[Profile, np.ndarray]:
    """A column's profile, and its term of each row's hash. Terms add up in any order."""
    column = block.columns[name]
    nothing = np.zeros(len(column), np.uint64)
    if column.type == UNREADABLE:
        return Profile(storage="unreadable"), nothing
    if column.null_count == len(column):
        return Profile(), nothing
    listed = is_list(column)
    cells = Cells(values_of(column))
    storage = next(name for name, kind in TYPES.items() if kind == cells.values.type)
    finite = cells.number[np.isfinite(cells.number)]
    is_number = cells.present & ~cells.is_word
    found = Profile(
        storage="text" if reader.text or name in dict(reader.source.partitions) else storage,
        tfrecord=reader.format == "tfrecord",
        present=len(column) - column.null_count,
        longest=int(lengths(column).max()) if listed else 1,
        has_numbers=bool(is_number.any()),
        fractional=bool((is_number & ~cells.is_whole).any()),
        id_like=bool(cells.id_like.any()),
        low=float(finite.min()) if len(finite) else None,
        high=float(finite.max()) if len(finite) else None,
    )
    if cells.is_word.any():
        rows = np.repeat(block.rows, lengths(column)) if listed else block.rows
        found = found.but(**_words(cells, block._replace(rows=rows)))
    hashes = (Cells(as_text(column)) if listed else cells).hashes(exact=False)
    return found, np.where(hashes == 0, 0, mix(hashes ^ hash_texts([name])))


def _words(cells: Cells, block: Block) -> dict[str, object]:
    words = cells.values.filter(cells.is_word)
    values = cells.by_row(np.arange(len(cells.values)))
    first = {
        cells.values[index].as_py()[:60]: block.place((values == index).argmax())
        for index in np.flatnonzero(cells.is_word)[:4]
    }

    def all_match(pattern: str) -> bool:
        return all(
            flags(pc.match_substring_regex(part, pattern)).all() for part in (words[:1], words)
        )

    dates = all_match(_DATE)
    return {
        "words": first,
        "has_dates": dates,
        "has_words": not dates and not all_match(_DIGITS_AND_COMMAS),
        "delimiters": marks_in(words, DELIMITERS),
    }
