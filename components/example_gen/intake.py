"""ExampleGen's first pass: checks, profiles and hashes each block of rows, and spills it."""

import functools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.example_gen import labels
from fscd.components.example_gen.profiling import profile
from fscd.components.example_gen.time_check import Times
from fscd.components.io import shuffle, times
from fscd.components.io.blocks import Block, blocks
from fscd.components.io.cells import key_hashes, mix
from fscd.components.io.columns import is_coded, is_list, refuse, values_of
from fscd.components.io.examples import TIME
from fscd.components.io.readers import Reader, open_log
from fscd.components.io.sources import DataFile, Source
from fscd.schemas.config.data import SPLITS, Data, Origin
from fscd.schemas.errors import InputError, listing
from fscd.schemas.profile import Place, Profile

RESERVED = "fscd:"
ROW_HASH, SHARES_KEY, IN_LISTS = "fscd:row", "fscd:in_request", "fscd:in_lists"

_BUNDLE_BYTES = 2**23
_BUNDLE_FILES = 1000
_CELL_BYTES = 32  # Any number fits, so the size of a log doesn't depend on its format.


class Piece(NamedTuple):
    name: str
    origin: Origin
    split: str
    sources: list[Source]
    span: range | None = None


class Intake(NamedTuple):
    """What some blocks held."""

    spills: tuple[str, ...] = ()
    rows: int = 0
    extra_cells: int = 0
    """The room that lists and long texts take beyond one cell each."""
    columns: dict[str, Profile] = {}
    coded: Counter[str] = Counter()
    """For each column, the rows in which its text was spilled as codes, since it repeats."""
    headed_file: str | None = None
    """One of the files that have a header, and so can be said to lack a column."""
    zeros: dict[tuple[str, str], Place] = {}
    """For each binary label and each way in which its 0 is written, a row that has it."""
    times: Times = Times()


def bundles(files: Sequence[DataFile], sizes: Sequence[int]) -> list[Piece]:
    """The files, with small ones joined to be read as one."""
    found: list[Piece] = []
    room = 0
    for (origin, split, source), size in zip(files, sizes, strict=True):
        fits = size < room and len(found[-1].sources) < _BUNDLE_FILES
        if fits and (found[-1].origin, found[-1].split) == (origin, split):
            found[-1].sources.append(source)
        else:
            found.append(Piece(str(len(found)), origin, split, [source]))
            room = _BUNDLE_BYTES
        room -= size
    return found


def pieces(bundle: Piece, data: Data) -> Iterator[Piece]:
    """A bundle as it is, or a single file in the parts that can be read apart."""
    first, *others = bundle.sources
    spans = [None] if others else open_log(first, data, bundle.origin).pieces()
    for index, span in enumerate(spans):
        yield bundle._replace(name=f"{bundle.name}-{index}", span=span)


def take_in(
    piece: Piece, data: Data, columns: list[str] | None, scratch: str
) -> Iterator[tuple[Origin, Intake]]:
    def checked(source: Source) -> Reader:
        reader = open_log(source, data, piece.origin)
        reader.require([(f"data.{key}", name) for key, name in data.needed(piece.origin)])
        return reader

    for number, block in enumerate(blocks(map(checked, piece.sources), columns, piece.span)):
        if len(block.rows):
            uri = f"{scratch}/block-{piece.name}-{number}.arrow"
            yield piece.origin, _spill(block, piece, data, uri)


def _spill(block: Block, piece: Piece, data: Data, uri: str) -> Intake:
    file, columns, size = block.reader.source.uri, block.columns, len(block.rows)
    if reserved := [name for name in columns if name.startswith(RESERVED)]:
        raise InputError(
            f"{file}: rename {listing(reserved)}, since {RESERVED} names are reserved."
        )
    for _, name in data.needed(piece.origin):
        columns.setdefault(name, pa.nulls(size, pa.string()))  # A record may omit a key.
    zeros = _read_outcomes(block, piece.origin, data)
    time, seen = _times(block, piece, data)

    parsed = {*data.labels, *data.score_columns, data.weight}
    profiles, row_hash, coded = {}, mix(time.view(np.uint64)), {}
    for name, column in columns.items():
        own = column.dictionary_encode() if column.type == pa.string() else column
        # Whoever reads a batch reads all the distinct values, so those must be few.
        if is_coded(own) and len(own.dictionary) * shuffle.batch_count(size) < size:
            coded[name] = own
        profiles[name], term = profile(name, own, block)
        if name in parsed:
            storage = "int64" if column.type == pa.int64() else "float64"
            profiles[name] = profiles[name].but(storage=storage)
        if not data.split or name != data.split.column:
            row_hash += term
    request = _requests(block, piece, data)
    ours = {
        shuffle.KEY: np.where(request != 0, request, mix(row_hash)),
        ROW_HASH: row_hash,
        SHARES_KEY: request != 0,
        IN_LISTS: np.full(size, piece.origin == "candidates"),
        TIME: time,
    }
    shuffle.write(pa.table(columns | coded | ours), uri)
    return Intake(
        spills=(uri,),
        rows=size,
        extra_cells=sum(map(_extra_cells, columns.values())),
        columns=profiles,
        coded=Counter(dict.fromkeys(coded, size)),
        headed_file=file if block.reader.has_header else None,
        zeros=zeros,
        times=seen,
    )


def _read_outcomes(block: Block, origin: Origin, data: Data) -> dict[tuple[str, str], Place]:
    """Turns the block's labels, weights and scores into numbers. Returns `Intake.zeros`."""
    columns, zeros = block.columns, dict[tuple[str, str], Place]()
    if origin == "candidates":
        for name in filter(None, [*data.labels, data.weight]):
            columns.pop(name, None)
    for name in (name for name in data.labels if name in columns):
        with block.placing(name):
            columns[name], rows = labels.read(
                columns[name], data.labels[name], len(data.labels) > 1
            )
        zeros |= {(name, word): block.place(row) for word, row in rows.items()}
    if data.weight and data.weight in columns:
        with block.placing(data.weight):
            columns[data.weight] = labels.weights(columns[data.weight])
    for name in (name for name in data.score_columns if name in columns):
        with block.placing(name):
            columns[name] = labels.scores(columns[name], optional=origin != data.origins[-1])
    return zeros


def _times(block: Block, piece: Piece, data: Data) -> tuple[np.ndarray, Times]:
    """Each row's time, or the index of its given split. NaN where the log has to tell a list's."""
    size, follows = len(block.rows), piece.origin != data.origins[0]
    if data.split:
        column = block.columns.get(data.split.column, pa.nulls(size, pa.string()))
        with block.placing(data.split.column):
            time, dated = times.parse(column, data.split.format, optional=follows)
        return time, Times.of(time, dated, block)
    if piece.split in SPLITS:
        return np.full(size, float(SPLITS.index(piece.split))), Times()
    return np.full(size, np.nan if follows and "test" in data.patterns() else 0), Times()


def _requests(block: Block, piece: Piece, data: Data) -> np.ndarray:
    """A hash of each row's request, or 0 if it has none."""
    if not data.request:
        return np.zeros(len(block.rows), np.uint64)
    column = block.columns[data.request]
    request = key_hashes([column])
    if piece.origin == "candidates":
        with block.placing(data.request):
            message = "the request id is missing, so the row is in no list. Mend or remove it."
            refuse(request == 0, column, message)
    # Each given split may number its requests from the start, unless lists must find theirs.
    if piece.split in SPLITS[1:] and not isinstance(data.candidates, str):
        return np.where(request != 0, mix(request + np.uint64(SPLITS.index(piece.split))), request)
    return request


def _extra_cells(column: pa.Array) -> int:
    values = values_of(column)
    long_text = max(0, values.nbytes // _CELL_BYTES - len(values))
    return long_text + len(values) * is_list(column)


def merge(intakes: Iterable[Intake]) -> Intake:
    return functools.reduce(_merge_two, intakes, Intake())


def _merge_two(one: Intake, other: Intake) -> Intake:
    columns = {
        name: (one.columns.get(name) or Profile(absent_from=one.headed_file)).merge(
            other.columns.get(name) or Profile(absent_from=other.headed_file)
        )
        for name in one.columns | other.columns
    }
    return Intake(
        one.spills + other.spills,
        one.rows + other.rows,
        one.extra_cells + other.extra_cells,
        columns,
        one.coded + other.coded,
        one.headed_file or other.headed_file,
        other.zeros | one.zeros,
        one.times.merge(other.times),
    )
