"""ExampleGen's first pass: checks, profiles and hashes each block of rows, and spills it."""

import functools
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
from fscd.components.io.columns import is_list, values_of
from fscd.components.io.examples import TIME
from fscd.components.io.readers import Reader, open_log, where
from fscd.components.io.sources import Source
from fscd.components.io.wire import ROUNDED
from fscd.schemas.config.data import SPLITS, Data
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.profile import Place, Profile

RESERVED = "fscd:"
ROW_HASH, SHARES_KEY = "fscd:row", "fscd:in_request"

_BUNDLE_BYTES = 2**23
_BUNDLE_FILES = 1000
_CELL_BYTES = 32  # Any number fits, so the size of a log doesn't depend on its format.


class Piece(NamedTuple):
    name: str
    split: str
    sources: list[Source]
    span: range | None = None


class Intake(NamedTuple):
    """What some blocks held."""

    spills: tuple[str, ...] = ()
    rows: int = 0
    extra_cells: int = 0
    """The room that lists and long texts take beyond one cell each."""
    positives: int = 0
    columns: dict[str, Profile] = {}
    headed_file: str | None = None
    """One of the files that have a header, and so can be said to lack a column."""
    non_clicks: dict[str, Place] = {}
    times: Times = Times()


def bundles(files: Sequence[tuple[str, Source, int]]) -> list[Piece]:
    """The files, each given with its split and size, with small ones joined to be read as one."""
    found: list[Piece] = []
    room = 0
    for split, source, size in files:
        if size < room and found[-1].split == split and len(found[-1].sources) < _BUNDLE_FILES:
            found[-1].sources.append(source)
        else:
            found.append(Piece(str(len(found)), split, [source]))
            room = _BUNDLE_BYTES
        room -= size
    return found


def pieces(bundle: Piece, data: Data) -> Iterator[Piece]:
    """A bundle as it is, or a single file in the parts that can be read apart."""
    spans = open_log(bundle.sources[0], data).pieces() if len(bundle.sources) == 1 else [None]
    for index, span in enumerate(spans):
        yield bundle._replace(name=f"{bundle.name}-{index}", span=span)


def take_in(piece: Piece, data: Data, columns: list[str] | None, scratch: str) -> Iterator[Intake]:
    def checked(source: Source) -> Reader:
        reader = open_log(source, data)
        reader.require([(f"data.{key}", name) for key, name in data.roles()])
        return reader

    for number, block in enumerate(blocks(map(checked, piece.sources), columns, piece.span)):
        if len(block.rows):
            yield _spill(block, data, piece.split, f"{scratch}/block-{piece.name}-{number}.arrow")


def _spill(block: Block, data: Data, split: str, uri: str) -> Intake:
    file, columns, size = block.reader.source.uri, block.columns, len(block.rows)
    if reserved := [name for name in columns if name.startswith(RESERVED)]:
        raise InputError(
            f"{file}: rename {listing(reserved)}, since {RESERVED} names are reserved."
        )
    for _, name in data.roles():
        columns.setdefault(name, pa.nulls(size, pa.string()))  # A record may omit a key.
    with block.placing(data.label):
        clicked, others = labels.clicks(columns[data.label], data.positive)
    columns[data.label] = pa.array(clicked.astype(np.int64))
    for name in filter(None, [data.weight, data.ranker_score]):
        with block.placing(name):
            columns[name] = pa.array(labels.numbers(columns[name], positive=name == data.weight))
    time, seen = np.full(size, float(SPLITS.index(split) if split in SPLITS else 0)), Times()
    if data.split:
        with block.placing(data.split.column):
            time, dated = times.parse(columns[data.split.column], data.split.format)
        seen = Times.of(time, dated, block)

    profiles, row_hash = {}, mix(time.view(np.uint64))
    for name in columns:
        profiles[name], term = profile(name, block)
        if name in (data.label, data.weight, data.ranker_score):
            profiles[name] = profiles[name].but(
                storage="int64" if name == data.label else "float64"
            )
        if not data.split or name != data.split.column:
            row_hash += term
    request = key_hashes([columns[data.request]]) if data.request else np.zeros(size, np.uint64)
    if split in SPLITS[1:]:  # Each given split may number its requests from the start.
        request = np.where(request != 0, mix(request + np.uint64(SPLITS.index(split))), request)
    key = np.where(request != 0, request, mix(row_hash))
    ours = {shuffle.KEY: key, ROW_HASH: row_hash, SHARES_KEY: request != 0, TIME: time}
    shuffle.write(pa.table(columns | ours), uri)
    return Intake(
        spills=(uri,),
        rows=size,
        extra_cells=sum(map(_extra_cells, columns.values())),
        positives=int(clicked.sum()),
        columns=profiles,
        headed_file=file if block.reader.has_header else None,
        non_clicks={word: block.place(index) for word, index in others.items()},
        times=seen,
    )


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
        one.positives + other.positives,
        columns,
        one.headed_file or other.headed_file,
        other.non_clicks | one.non_clicks,
        one.times.merge(other.times),
    )


def check(found: Intake, data: Data) -> dict[str, Profile]:
    """Refuses a log whose faults only show across blocks. Returns the profiles, by name."""
    if not found.rows:
        raise InputError(f"data.path: {listing(data.patterns().values())} holds no rows.")
    if data.positive and not found.positives:
        raise InputError(
            f"data.positive: no row has {data.positive!r} in {data.label!r}, whose values are "
            f"{listing(found.non_clicks)}."
        )
    if len(found.non_clicks) > 1:
        (first, _), (second, place), *_ = found.non_clicks.items()
        raise InputError(
            f"{where(place, data)}, column {data.label!r}: the label {second!r} is a third value, "
            f"beside {first!r} and a click. Mend or remove such rows."
        )
    if found.positives in (0, found.rows):
        raise InputError(
            f"data.label: {data.label!r} has only one class, with {found.positives:,} clicks in "
            f"{found.rows:,} rows. Training needs both clicks and non-clicks."
        )
    for key, name in data.roles():
        if not found.columns[name].present:
            hint = suggestion(name, [n for n, p in found.columns.items() if p.present])
            raise InputError(f"data.{key}: no row has a value in {name!r}. {hint}")
        if key in ("request", "user", "item") and (odd := found.columns[name].rounded):
            raise InputError(f"{where(odd, data)}, column {name!r}: {ROUNDED}.")
    return dict(sorted(found.columns.items()))
