"""Learns each field's keys or bucket edges from parts of the training split."""

import math
from collections.abc import Iterable, Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import Cells, exact_text
from fscd.components.io.columns import is_list
from fscd.schemas.fields import Field
from fscd.schemas.learning import Vocabulary

SAMPLE_SIZE = 2**15
"""Edges come from an even sample of about this many values. Unlike a randomized sketch, it gives
the same edges however the parts are shared out."""

VALUES_PER_SHARD = 5_000_000
"""A field's values are counted in shards by hash, so no worker holds all its distinct values."""

_MIN_BUCKETS = 4
_CLICKS_PER_BUCKET = 40


def count(
    values: pa.Array, field: Field, share: float, shards: int
) -> Iterator[tuple[int, pa.Table]]:
    """Tables of `values` and `counts`, by shard, for a part that holds a `share` of the rows."""
    values = (values.flatten() if is_list(values) else values).drop_null()
    if field.kind == "numeric":
        values, shards = values[:: max(1, len(values) // math.ceil(SAMPLE_SIZE * share))], 1
    table = pa.Table.from_struct_array(pc.value_counts(values))
    if shards == 1:
        yield 0, table
        return
    shard = Cells(table["values"].combine_chunks()).hashes(exact=True) % np.uint64(shards)
    for index in range(shards):
        yield index, table.filter(shard == index)


class SumCounts(beam.CombineFn):
    """Adds up tables of counts, merging them only as often as keeps the work linear."""

    def create_accumulator(self) -> list[pa.Table]:
        return []

    def add_input(self, tables: list[pa.Table], table: pa.Table) -> list[pa.Table]:
        tables = [*tables, table]
        return self.compact(tables) if sum(map(len, tables)) > 3 * len(tables[0]) else tables

    def merge_accumulators(self, accumulators: Iterable[list[pa.Table]]) -> list[pa.Table]:
        return self.compact([table for tables in accumulators for table in tables])

    def compact(self, tables: list[pa.Table]) -> list[pa.Table]:
        if len(tables) < 2:
            return tables
        groups = pa.concat_tables(tables).group_by("values", use_threads=False)
        summed = groups.aggregate([("counts", "sum")])
        return [pa.table({"values": summed["values"], "counts": summed["counts_sum"]})]

    def extract_output(self, tables: list[pa.Table]) -> pa.Table:
        return self.compact(tables)[0]


def frequent(counts: pa.Table, settings: Vocabulary) -> pa.Table:
    """The values that become keys, as text, in an order that doesn't depend on their type."""
    counts = counts.filter(pc.greater_equal(counts["counts"], settings.min_count))
    text = pa.table(
        {"values": exact_text(counts["values"].combine_chunks()), "counts": counts["counts"]}
    )
    return text.sort_by([("counts", "descending"), ("values", "ascending")])[: settings.max_keys]


def edges(counts: pa.Table, buckets: int, clicks: float = math.inf) -> list[float]:
    """Quantile edges. A value that would fill a bucket, as 0 often does, gets one of its own.

    With few `clicks` there are fewer buckets, since each has to learn its rate from its own.
    """
    values, index = np.unique(counts["values"].to_numpy().astype(np.float32), return_inverse=True)
    mass = np.bincount(index, counts["counts"].to_numpy(), len(values))
    starts = np.ones(len(values), bool)
    if len(values) > buckets:
        buckets = int(min(buckets, max(_MIN_BUCKETS, clicks / _CLICKS_PER_BUCKET)))
        heavy = mass >= 2 * mass.sum() / buckets
        light = np.where(heavy, 0, mass)
        spare = max(1, buckets - 2 * heavy.sum())
        quantile = np.minimum((np.cumsum(light) - light) * spare // light.sum(), spare - 1)
        starts = (np.diff(quantile, prepend=0) > 0) | heavy | np.roll(heavy, 1)
    chosen = values[1:][starts[1:]]
    return chosen[np.isfinite(chosen)].tolist()
