"""Sorts rows into hash ranges through files, so that Beam moves only small references.

A spill holds one block of rows, cut by a digit: the next 6 bits of their key. Each pass gathers the
slices of one range from up to 64 spills and cuts them by 6 more bits. So the number of files and of
reads grows with the rows times the passes, and no worker holds more than a few blocks.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components.io import store
from fscd.components.io.columns import joined

KEY = "fscd:key"
BITS = 6
RANGE_CELLS = 2**23

_BATCH_ROWS = 512
_BOUNDS = b"bounds"

Unify = Callable[[pa.Table], pa.Table]
Range = tuple[int, Iterable[tuple[str, range]]]
"""A range's number, and the digits of each spill that hold its rows."""


class Spill(NamedTuple):
    """A file of rows, by digit. Their keys all start with the `depth` bits of `prefix`."""

    uri: str
    prefix: int = 0
    depth: int = 0
    number: int = 0


def bits_for(cells: float) -> int:
    """How many bits of the key cut this many cells into ranges that a worker can hold."""
    return math.ceil(math.log2(max(1, cells / RANGE_CELLS)))


def _as_it_is(table: pa.Table) -> pa.Table:
    return table


def batch_count(rows: int) -> int:
    """Each column of a batch costs a fixed time, so a few rows are stored in fewer batches."""
    return 2 ** min(BITS, (rows // _BATCH_ROWS // 2).bit_length())


def write(table: pa.Table, uri: str, depth: int = 0) -> None:
    keys = table[KEY].to_numpy()
    digit = ((keys >> np.uint64(64 - depth - BITS)) % np.uint64(2**BITS)).astype(np.uint8)
    order = np.argsort(digit, kind="stable")
    bounds = np.searchsorted(digit[order], np.arange(2**BITS + 1))
    schema, rows = table.schema.with_metadata({_BOUNDS: bounds.tobytes()}), pa.array(order)
    batch = pa.record_batch([joined(column).take(rows) for column in table.columns], schema)
    with store.writer(uri) as file, pa.ipc.new_file(file, schema) as writer:
        for start, stop in itertools.pairwise(bounds[:: 2**BITS // batch_count(len(table))]):
            writer.write_batch(batch.slice(start, stop - start))


def _slice(uri: str, digits: range) -> pa.Table:
    with store.reader(uri) as file:
        reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        each = 2**BITS // reader.num_record_batches
        batches = range(digits.start // each, math.ceil(digits.stop / each))
        table = pa.Table.from_batches(map(reader.get_batch, batches), reader.schema)
    bounds = np.frombuffer(table.schema.metadata[_BOUNDS], np.int64)
    start, stop = bounds[[digits.start, digits.stop]] - bounds[batches.start * each]
    return table[start:stop] if len(digits) >= each else table.take(np.arange(start, stop))


def read(slices: Iterable[tuple[str, range]], unify: Unify = _as_it_is) -> pa.Table:
    """The rows of some digits of some spills. `unify` gives all their tables one schema."""
    alike: list[list[pa.Table]] = []
    # In a fixed order, a second attempt at a spill writes the same bytes as the first.
    for uri, digits in sorted(slices, key=lambda own: (own[0], own[1].start)):
        table = _slice(uri, digits)
        same = next((tables for tables in alike if tables[0].schema == table.schema), None)
        if same is None:
            alike.append([table])
        else:
            same.append(table)
    return pa.concat_tables(unify(pa.concat_tables(tables)) for tables in alike)


def into_ranges(
    spills: beam.PCollection, bits: int, scratch: str, unify: Unify = _as_it_is
) -> beam.PCollection:
    """Each `Range` of the 2**bits."""
    for level in range(1, math.ceil(bits / BITS)):
        spills = (
            spills
            | f"Cut {level}" >> beam.FlatMap(_for_next_pass)
            | f"Gather {level}" >> beam.GroupByKey()
            | f"Spill {level}" >> beam.Map(_spill_again, level * BITS, scratch, unify)
        )
    return spills | beam.FlatMap(_for_ranges, bits) | beam.GroupByKey()


def _for_next_pass(spill: Spill) -> Iterator[tuple[tuple[int, int], tuple[str, range]]]:
    for digit in range(2**BITS):
        key = (spill.prefix << BITS | digit, spill.number >> BITS)
        yield key, (spill.uri, range(digit, digit + 1))


def _spill_again(
    element: tuple[tuple[int, int], Iterable[tuple[str, range]]],
    depth: int,
    scratch: str,
    unify: Unify,
) -> Spill:
    (prefix, number), slices = element
    spill = Spill(f"{scratch}/{depth}-{prefix}-{number}.arrow", prefix, depth, number)
    write(read(slices, unify), spill.uri, depth)
    return spill


def _for_ranges(spill: Spill, bits: int) -> Iterator[tuple[int, tuple[str, range]]]:
    spare = spill.depth + BITS - bits
    for digit in range(0, 2**BITS, 2**spare):
        yield (spill.prefix << BITS | digit) >> spare, (spill.uri, range(digit, digit + 2**spare))
