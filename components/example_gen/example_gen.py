"""ExampleGen: the log and the lists, as split examples.

Rows are put in the order of a hash of their request, or of their content. That one shuffle brings
a request's log rows and list rows together, mixes a sorted log, and makes the result independent
of the files' format and order and of the number of workers.
"""

import functools
import itertools
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components.example_gen import checks, intake, totals
from fscd.components.example_gen.intake import IN_LISTS, ROW_HASH, SHARES_KEY
from fscd.components.example_gen.profiling import TYPES
from fscd.components.example_gen.splitting import Rule
from fscd.components.io import examples, progress, shuffle, sources, store
from fscd.components.io.beam import BeamJob
from fscd.components.io.cells import exact_text
from fscd.components.io.columns import as_lists, decoded, each_value, is_list, joined
from fscd.components.io.examples import TIME
from fscd.components.io.sources import DataFile
from fscd.schemas.config.data import SPLITS, Data, GivenSplits
from fscd.schemas.errors import InputError
from fscd.schemas.profile import Profile

_BYTES_PER_CELL = 5
_WIDE = 256
_CODED = pa.dictionary(pa.int32(), pa.string())


def run(
    out: str,
    data: Data,
    columns: list[str] | None = None,
    beam_args: tuple[str, ...] = (),
    files: list[DataFile] | None = None,
) -> None:
    """Reads every row of the log and the lists, and writes their three splits.

    Args:
        out: The folder to write.
        data: The config's section.
        columns: The only columns to read.
        beam_args: Beam's pipeline options.
        files: The files that `data` stood for when the run was planned. By default, it is listed.
    """
    scratch = f"{out}/scratch"
    files = sources.data_files(data) if files is None else files
    sizes = [store.info(file.source.uri).size or 0 for file in files]
    progress.say(f"reading {len(files):,} file{'s' * (len(files) > 1)}")
    job = BeamJob(beam_args, scratch, sum(sizes) / _BYTES_PER_CELL)
    bundles = job.start(intake.bundles(files, sizes))
    pieces = bundles | job.flat_map(intake.pieces, data) | beam.Reshuffle()
    seen = pieces | job.flat_map(intake.take_in, data, columns, scratch)
    found = dict(job.collect(seen | beam.CombinePerKey(intake.merge) | beam.WithKeys(_origin)))
    profiles, whole = checks.profiles(found, data), intake.merge(found.values())

    progress.say(f"splitting {whole.rows:,} rows")
    rule = Rule.of(found, data)
    cells = whole.rows * len(profiles) + whole.extra_cells
    # Each column of a part costs a fixed time, so a wide log's parts are up to twice as large.
    bits = shuffle.bits_for(cells / np.clip(len(profiles) / _WIDE, 1, 2))
    coded = {name for name, rows in whole.coded.items() if 2 * rows > whole.rows}
    unify = functools.partial(_unify, profiles=profiles, coded=coded)
    job = BeamJob(beam_args, scratch, cells)
    spills = job.start(shuffle.Spill(uri, number=i) for i, uri in enumerate(sorted(whole.spills)))
    ranges = shuffle.into_ranges(spills, bits, scratch, unify)
    parts = job.collect(ranges | job.flat_map(_write_parts, unify, rule, out))
    store.remove(scratch)
    store.save(totals.describe(sorted(parts), profiles, rule), out)


def adopt(
    source: str,
    out: str,
    data: Data,
    columns: list[str] | None = None,
    beam_args: tuple[str, ...] = (),
    files: list[DataFile] | None = None,
) -> None:
    """`run`, on a stock TFX ExampleGen's output in place of `data.path`. `files` are the lists."""
    found = {name.removeprefix("Split-"): f"{source}/{name}" for name in store.entries(source)}
    if "train" not in found or not found.keys() & {"eval", "test"}:
        raise InputError(
            f"ExampleGen must give `train` and `eval` or `test`, but gave {list(found)}."
        )
    test = found.get("test") or found.pop("eval")
    validation = found.get("validation") or found.get("eval")
    path = GivenSplits(train=found["train"], validation=validation, test=test)
    data = data.but(path=source if data.split else path)
    logged = sources.data_files(data.but(candidates=None))
    lists = sources.data_files(data.but(path=None)) if files is None else files
    run(out, data, columns, beam_args, [*logged, *lists])


def _origin(found: tuple[str, intake.Intake]) -> str:
    return found[0]


def _unify(table: pa.Table, profiles: dict[str, Profile], coded: set[str]) -> pa.Table:
    """Gives a table the columns and types of the whole log and the lists."""
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = {name: present[name] for name in (shuffle.KEY, ROW_HASH, SHARES_KEY, IN_LISTS, TIME)}
    for name, profile in profiles.items():
        if profile.storage == "unreadable":
            continue
        kind = TYPES.get(profile.storage or "", pa.string())
        wanted = pa.list_(kind) if profile.longest > 1 else _CODED if name in coded else kind
        if name in present and present[name].type == wanted:
            columns[name] = present[name]
            continue
        column = decoded(joined(present[name])) if name in present else pa.nulls(len(table), kind)
        if (column.type.value_type if is_list(column) else column.type) != kind:
            column = each_value(column, functools.partial(_cast, kind=kind))
        column = column.dictionary_encode() if wanted == _CODED else column
        columns[name] = as_lists(column) if profile.longest > 1 else column
    return pa.table(columns)


def _cast(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if values.null_count == len(values):
        return pa.nulls(len(values), kind)
    return exact_text(values)


def _write_parts(
    element: shuffle.Range, unify: shuffle.Unify, rule: Rule, out: str
) -> Iterator[tuple[str, totals.Part]]:
    number, slices = element
    table = shuffle.read(slices, unify)
    if not len(table):
        return
    placed = rule.place(table)
    names = [name for name in table.column_names if not name.startswith(intake.RESERVED)]
    whole = {name: joined(table[name]) for name in names}
    for origin, (index, split) in itertools.product(rule.data.origins, enumerate(SPLITS)):
        own = placed.take((placed.split == index) & (placed.in_lists == (origin == "candidates")))
        if not len(own.row):
            continue
        rows = pa.array(own.row)
        columns = {name: column.take(rows) for name, column in whole.items()}
        folder = "Split" if origin == rule.data.origins[0] else "Lists"
        part = f"{folder}-{split}/part-{number:06d}"
        timed = {TIME: pa.array(own.earliest)} if rule.data.split else {}
        examples.write_part(f"{out}/{part}.parquet", columns | timed)
        yield part, totals.Part.of(part, columns, own, rule)
