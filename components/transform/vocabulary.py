"""Learns each field's keys or bucket edges from parts of the training split.

Counts are one table for all fields, of `field` (a number), `value` (text) and `count`, so the
work has no fixed cost for each field and can be shuffled like any other rows.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import exact_text, mix
from fscd.components.io.columns import decoded, distinct_of, joined, sum_by_byte, values_of
from fscd.schemas.config.learning import Vocabulary

SAMPLE_SIZE = 2**15
"""Edges come from an even sample of about this many values. Unlike a randomized sketch, it gives
the same edges however the parts are shared out."""

_COUNTS = pa.schema({"field": pa.int32(), "value": pa.string(), "count": pa.int64()})
_BY_BYTE = mix(np.arange(256, dtype=np.uint64)).astype(np.uint32)
_MIN_BUCKETS = 4
_CLICKS_PER_BUCKET = 40


def count(columns: Sequence[pa.Array]) -> pa.Table:
    """How often each value occurs in each of some columns."""
    tables = [_COUNTS.empty_table()]
    for field, column in enumerate(columns):
        values, places = distinct_of(values_of(column).dictionary_encode())
        counts = np.bincount(places, minlength=len(values))
        fields = np.full(len(values), field, np.int32)
        tables.append(pa.table([fields, exact_text(values), counts], _COUNTS))
    return pa.concat_tables(tables).combine_chunks().drop_null()


def hashes(counts: pa.Table) -> np.ndarray:
    """Shuffle keys that bring the counts of one field's value together."""
    return mix(
        sum_by_byte(joined(counts["value"]), _BY_BYTE) + counts["field"].to_numpy().astype("u8")
    )


def frequent(counts: pa.Table, settings: Vocabulary) -> pa.Table:
    """Adds up counts, and keeps the values that become keys: by field, the most frequent first."""
    groups = counts.group_by(["field", "value"], use_threads=False)
    summed = groups.aggregate([("count", "sum")]).rename_columns({"count_sum": "count"})
    order = [("field", "ascending"), ("count", "descending"), ("value", "ascending")]
    kept = summed.filter(pc.greater_equal(summed["count"], settings.min_count)).sort_by(order)
    field = kept["field"].to_numpy()
    return kept.filter(np.arange(len(kept)) - np.searchsorted(field, field) < settings.max_keys)


def by_field(counts: pa.Table, fields: int) -> list[pa.Table]:
    """Cuts a result of `frequent` into a table for each field."""
    bounds = np.searchsorted(counts["field"].to_numpy(), np.arange(fields + 1))
    return [counts[start:stop] for start, stop in itertools.pairwise(bounds)]


class Numbers(NamedTuple):
    """An even sample of a numeric field's values, and the lowest and highest finite ones."""

    sample: np.ndarray
    ends: np.ndarray

    @classmethod
    def of(cls, column: pa.Array, share: float) -> "Numbers":
        """For a part that holds this `share` of the rows."""
        values = decoded(column).drop_null().to_numpy()
        step = max(1, len(values) // math.ceil(SAMPLE_SIZE * share))
        return cls(values[::step].copy(), _ends(values))

    @classmethod
    def joined(cls, parts: Sequence["Numbers"]) -> "Numbers":
        sample, ends = map(np.concatenate, zip(*parts, strict=True))
        return cls(sample, _ends(ends))


def _ends(values: np.ndarray) -> np.ndarray:
    finite = values[np.isfinite(values)]
    return np.array([finite.min(), finite.max()]) if len(finite) else finite


def knots(numbers: Numbers, buckets: int, clicks: float = math.inf) -> list[float]:
    """The edges between which a field is interpolated.

    Beside the quantile edges they hold both ends and some quantiles in the tails, so that an
    outlier doesn't flatten the last bucket. A value that would fill a bucket has an edge at each
    of its neighbours too, so that no other value is blended with it. With few `clicks` there are
    fewer buckets, since each has to learn its rate from its own.
    """
    finite = numbers.sample[np.isfinite(numbers.sample)].astype(np.float32)
    values, mass = np.unique(finite, return_counts=True)
    if len(values) <= buckets:
        return np.union1d(values, numbers.ends).astype(np.float32).tolist()
    buckets = int(min(buckets, max(_MIN_BUCKETS, clicks / _CLICKS_PER_BUCKET)))
    shares = [1 / (4 * buckets), 1 - 1 / (4 * buckets), 1 - 1 / (16 * buckets)]
    tails = np.quantile(finite, shares, method="lower")
    below_heavy = values[:-1][mass[1:] >= 2 * len(finite) / buckets]
    found = [numbers.ends, tails, below_heavy, np.array(edges(finite, buckets))]
    return np.unique(np.concatenate(found).astype(np.float32)).tolist()


def edges(sampled: np.ndarray, buckets: int) -> list[float]:
    """Quantile edges. A value that would fill a bucket, as 0 often does, gets one of its own."""
    values, mass = np.unique(sampled.astype(np.float32), return_counts=True)
    starts = np.ones(len(values), bool)
    if len(values) > buckets:
        heavy = mass >= 2 * mass.sum() / buckets
        light = np.where(heavy, 0, mass)
        spare = max(1, buckets - 2 * int(heavy.sum()))
        quantile = np.minimum((np.cumsum(light) - light) * spare // light.sum(), spare - 1)
        starts = (np.diff(quantile, prepend=0) > 0) | heavy | np.roll(heavy, 1)
    chosen = values[1:][starts[1:]]
    return chosen[np.isfinite(chosen)].tolist()
