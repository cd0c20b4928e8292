"""ExampleGen's first pass: checks, profiles and hashes each block of rows, and spills it."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components import times
from fscd.components.example_gen import labels
from fscd.components.example_gen.profiling import profile
from fscd.components.io import shuffle
from fscd.components.io.cells import key_hashes, mix
from fscd.components.io.columns import is_list, values_of
from fscd.components.io.examples import TIME
from fscd.components.io.readers import Block, Reader
from fscd.components.io.sources import Source
from fscd.schemas.config.data import SPLITS, Data
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.profile import Place, Profile

RESERVED = "fscd:"
ROW_HASH, SHARES_KEY = "fscd:row", "fscd:in_request"

_CELL_BYTES = 32  # Any number fits, so the size of a log doesn't depend on its format.


class Piece(NamedTuple):
    name: str
    split: str
    source: Source
    span: range | None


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
    span: tuple[float, float] = (math.inf, -math.inf)
    dated: frozenset[bool] = frozenset()


def open_log(source: Source, data: Data) -> Reader:
    return Reader(source, data, [name for _, name in data.roles()], data.label)


def where(place: Place, data: Data) -> str:
    return open_log(Source(place.file), data).where(place)


def pieces(element: tuple[int, tuple[str, Source]], data: Data) -> Iterator[Piece]:
    number, (split, source) = element
    for index, span in enumerate(open_log(source, data).pieces()):
        yield Piece(f"{number}-{index}", split, source, span)


def take_in(piece: Piece, data: Data, columns: list[str] | None, scratch: str) -> Iterator[Intake]:
    reader = open_log(piece.source, data)
    reader.require([(f"data.{key}", name) for key, name in data.roles()])
    for number, block in enumerate(reader.blocks(columns, piece.span)):
        if len(block.rows):
            uri = f"{scratch}/block-{piece.name}-{number}.arrow"
            yield _spill(block, reader, data, piece.split, uri)


def _spill(block: Block, reader: Reader, data: Data, split: str, uri: str) -> Intake:
    file, columns, size = reader.source.uri, block.columns, len(block.rows)
    if reserved := [name for name in columns if name.startswith(RESERVED)]:
        raise InputError(
            f"{file}: rename {listing(reserved)}, since {RESERVED} names are reserved."
        )
    for _, name in data.roles():
        columns.setdefault(name, pa.nulls(size, pa.string()))  # A tf.Example may omit a feature.
    with reader.placing(block, data.label):
        clicked, others = labels.clicks(columns[data.label], data.positive)
    columns[data.label] = pa.array(clicked.astype(np.int64))
    for name in filter(None, [data.weight, data.ranker_score]):
        with reader.placing(block, name):
            columns[name] = pa.array(labels.numbers(columns[name], positive=name == data.weight))
    time, dated = (
        np.full(size, float(SPLITS.index(split) if split in SPLITS else 0)),
        np.zeros(1, bool),
    )
    if data.split:
        with reader.placing(block, data.split.column):
            time, dated = times.parse(columns[data.split.column], data.split.format)

    profiles, row_hash = {}, mix(time.view(np.uint64))
    for name in columns:
        profiles[name], term = profile(name, block, reader)
        if name in (data.label, data.weight, data.ranker_score):
            profiles[name] = profiles[name].but(
                storage="int64" if name == data.label else "float64"
            )
        if not data.split or name != data.split.column:
            row_hash += term
    request = key_hashes([columns[data.request]]) if data.request else np.zeros(size, np.uint64)
    key = np.where(request != 0, request, mix(row_hash))
    ours = {shuffle.KEY: key, ROW_HASH: row_hash, SHARES_KEY: request != 0, TIME: time}
    shuffle.write(pa.table(columns | ours), uri)
    return Intake(
        spills=(uri,),
        rows=size,
        extra_cells=sum(map(_extra_cells, columns.values())),
        positives=int(clicked.sum()),
        columns=profiles,
        headed_file=None if reader.format == "tfrecord" else file,
        non_clicks={word: block.place(index) for word, index in others.items()},
        span=(time.min(), time.max()),
        dated=frozenset(np.unique(dated).tolist()),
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
        (min(one.span[0], other.span[0]), max(one.span[1], other.span[1])),
        one.dated | other.dated,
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
    if len(found.dated) > 1:
        raise InputError("data.split.column mixes dates and numbers. Write all its values one way.")
    for key, name in data.roles():
        if not found.columns[name].present:
            hint = suggestion(name, [n for n, p in found.columns.items() if p.present])
            raise InputError(f"data.{key}: no row has a value in {name!r}. {hint}")
    return dict(sorted(found.columns.items()))
