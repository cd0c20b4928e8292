"""ExampleGen: the log, as split examples.

Rows are put in the order of a hash of their request, or of their content. That one shuffle brings
a request's rows together, mixes a sorted log, and makes the result independent of the files'
format and order and of the number of workers.
"""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components.example_gen import intake
from fscd.components.example_gen.intake import ROW_HASH, SHARES_KEY, Intake
from fscd.components.example_gen.profiling import TYPES
from fscd.components.io import examples, progress, shuffle, sources, store, times
from fscd.components.io.beam import Job
from fscd.components.io.cells import exact_text, mix
from fscd.components.io.columns import as_lists, each_value, is_list
from fscd.components.io.examples import TIME
from fscd.schemas.artifacts import Examples, Split
from fscd.schemas.config.data import SPLITS, Data, GivenSplits
from fscd.schemas.errors import InputError
from fscd.schemas.profile import Profile

_BYTES_PER_CELL = 5
_WIDE = 256


class _Rule(NamedTuple):
    """How rows are split, once the whole log has been seen."""

    data: Data
    clock: times.Clock
    bounds: tuple[float, float] | None
    newest_day: float


class _Part(NamedTuple):
    split: str
    name: str
    rows: int
    positives: int
    weight: float
    clicked_weight: float
    last_time: float
    newest_day_rows: int
    moved: int


def run(
    out: str, data: Data, columns: list[str] | None = None, beam_args: tuple[str, ...] = ()
) -> None:
    """Reads every row of the log, or only some `columns`, and writes its three splits."""
    scratch = f"{out}/scratch"
    files = [
        (split, source, store.info(source.uri).size)
        for split, pattern in data.patterns().items()
        for source in sources.find(pattern, "data.path")
    ]
    size = sum(size for *_, size in files) / _BYTES_PER_CELL
    progress.say(f"reading {len(files):,} file{'s' * (len(files) > 1)}")
    job = Job(beam_args, scratch, size)
    pieces = job.start(intake.bundles(files)) | job.flat_map(intake.pieces, data) | beam.Reshuffle()
    seen = pieces | job.flat_map(intake.take_in, data, columns, scratch)
    [found] = job.collect(seen | beam.CombineGlobally(intake.merge) | beam.WithKeys("all"))
    profiles = intake.check(found, data)

    progress.say(f"splitting {found.rows:,} rows")
    rule = _rule(found, data)
    cells = found.rows * len(profiles) + found.extra_cells
    # Each column of a part costs a fixed time, so a wide log's parts are up to twice as large.
    bits = shuffle.bits_for(cells / np.clip(len(profiles) / _WIDE, 1, 2))
    unify = functools.partial(_unify, profiles=profiles, data=data)
    job = Job(beam_args, scratch, cells)
    spills = job.start(shuffle.Spill(uri, number=i) for i, uri in enumerate(sorted(found.spills)))
    ranges = shuffle.into_ranges(spills, bits, scratch, unify)
    parts = job.collect(ranges | job.flat_map(_write_parts, unify, rule, out))
    store.remove(scratch)
    store.save(_describe(sorted(parts), profiles, rule), out)


def adopt(
    source: str,
    out: str,
    data: Data,
    columns: list[str] | None = None,
    beam_args: tuple[str, ...] = (),
) -> None:
    """`run`, on the output of a stock TFX ExampleGen in place of `data.path`."""
    found = {name.removeprefix("Split-"): f"{source}/{name}" for name in store.entries(source)}
    if "train" not in found or not found.keys() & {"eval", "test"}:
        raise InputError(
            f"ExampleGen must give `train` and `eval` or `test`, but gave {list(found)}."
        )
    test = found.get("test") or found.pop("eval")
    validation = found.get("validation") or found.get("eval")
    path = GivenSplits(train=found["train"], validation=validation, test=test)
    run(out, data.but(path=source if data.split else path), columns, beam_args)


def _rule(found: Intake, data: Data) -> _Rule:
    if not data.split:
        return _Rule(data, times.Clock(), None, math.inf)
    clock = found.times.clock(data)
    newest = float(clock.seconds(np.array([found.times.high[0]]))[0])
    return _Rule(data, clock, clock.bounds(data.split, newest), clock.day_of(newest))


def _unify(table: pa.Table, profiles: dict[str, Profile], data: Data) -> pa.Table:
    """Gives a table the columns and types of the whole log."""
    present = set(table.column_names)
    columns = {name: table[name] for name in (shuffle.KEY, ROW_HASH, SHARES_KEY, TIME)}
    for name, profile in profiles.items():
        if profile.storage == "unreadable":
            continue
        kind = TYPES.get(profile.storage or "", pa.string())
        column = table[name].combine_chunks() if name in present else pa.nulls(len(table), kind)
        if (column.type.value_type if is_list(column) else column.type) != kind:
            column = each_value(column, functools.partial(_cast, kind=kind))
        columns[name] = as_lists(column) if profile.longest > 1 else column
    return pa.table(columns)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    return exact_text(values)


def _write_parts(
    element: shuffle.Range, unify: shuffle.Unify, rule: _Rule, out: str
) -> Iterator[tuple[str, _Part]]:
    number, slices = element
    table, data = shuffle.read(slices, unify), rule.data
    if not len(table):
        return
    key, row_hash, time = (table[name].to_numpy() for name in (shuffle.KEY, ROW_HASH, TIME))
    order = np.lexsort((row_hash, key))
    key, written, time = key[order], time[order], rule.clock.seconds(time[order])
    if np.isnan(time).any():
        raise InputError(
            f"data.split.column: {written[np.isnan(time)][0]:.0f} is not a date in "
            f"{rule.clock.date_format}, as the other values are. Mend or remove its rows."
        )
    is_first = np.concatenate([[True], key[1:] != key[:-1]])
    firsts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    # Equal rows outside a request are numbered. Otherwise each would meet only its own label.
    repeat = (np.arange(len(key)) - firsts[run]) * ~table[SHARES_KEY].to_numpy()[order]
    draw = mix(key + repeat.astype(np.uint64))
    earliest = np.minimum.reduceat(time, firsts)[run]
    split = _split_of(earliest, draw, rule)
    moved = split != _split_of(time, draw, rule)

    by_draw = np.argsort(draw, kind="stable")
    names = [name for name in table.column_names if not name.startswith(intake.RESERVED)]
    whole = {name: table[name].combine_chunks() for name in names}
    for index, name in enumerate(SPLITS):
        own = by_draw[split[by_draw] == index]
        if not len(own):
            continue
        rows = pa.array(order[own])
        columns = {name: column.take(rows) for name, column in whole.items()}
        part = f"Split-{name}/part-{number:06d}"
        examples.write_part(
            f"{out}/{part}.parquet", columns | ({TIME: pa.array(time[own])} if data.split else {})
        )
        label = columns[data.label].to_numpy()
        weight = columns[data.weight].to_numpy() if data.weight else np.ones(len(own))
        sums = int(label.sum()), weight.sum(), (weight * label).sum(), time[own].max()
        counts = int((time[own] >= rule.newest_day).sum()), int(moved[own].sum())
        yield part, _Part(name, part, len(own), *sums, *counts)


def _split_of(time: np.ndarray, draw: np.ndarray, rule: _Rule) -> np.ndarray:
    """Each row's index in `SPLITS`. With given splits, `time` is that of the row's file."""
    path = rule.data.path
    if rule.bounds:
        return np.searchsorted(rule.bounds, time, side="right")
    if isinstance(path, GivenSplits):
        return time if path.validation else np.where((time == 0) & (draw % 9 == 0), 1, time)
    return np.searchsorted([8, 9], (draw % 10).astype(int), side="right")


def _describe(parts: list[_Part], profiles: dict[str, Profile], rule: _Rule) -> Examples:
    data, splits = rule.data, {}
    advice = "Use more rows."
    if rule.bounds:
        starts = " and test from ".join(map(rule.clock.show, rule.bounds))
        newest = rule.clock.show(rule.newest_day)
        advice = f"Validation is from {starts}, and the newest day is {newest}. Change data.split."
    for name in SPLITS:
        own = [part for part in parts if part.split == name]
        rows, positives = sum(part.rows for part in own), sum(part.positives for part in own)
        if not rows:
            raise InputError(f"The {name} split is empty. {advice}")
        if positives in (0, rows):
            raise InputError(
                f"The {name} split has only one class: {positives:,} of its {rows:,} rows have a "
                f"click in {data.label!r}. {advice}"
            )
        weight = sum(part.weight for part in own)
        splits[name] = Split(
            parts={part.name: part.rows for part in own},
            positives=positives,
            base_rate=sum(part.clicked_weight for part in own) / weight,
            mean_weight=weight / rows,
            last_time=max(part.last_time for part in own) if data.split else None,
        )
    notes = []
    split_by = "time" if data.split else "given" if isinstance(data.path, GivenSplits) else "hash"
    if split_by == "hash":
        notes.append("The split is hashed, which flatters a click log. Split by time if you can.")
    if moved := sum(part.moved for part in parts):
        notes.append(f"{moved:,} rows went to an earlier split, with the rest of their request.")
    return Examples(
        data=data,
        columns=profiles,
        splits=splits,
        split_by=split_by,
        newest_day_rows=sum(part.newest_day_rows for part in parts) if data.split else None,
        notes=notes,
    )
