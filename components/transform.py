"""Transform: learns the encoding from the training split, and applies it to every split."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components import kinds, screening, sides, vocabulary
from fscd.components.encoder import Encoder, to_wire
from fscd.components.io import batches, progress, store
from fscd.components.io.beam import Job
from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import CellError, is_list
from fscd.components.io.examples import read_part
from fscd.schemas.artifacts import Examples, Split
from fscd.schemas.data import SPLITS
from fscd.schemas.encoding import MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field
from fscd.schemas.learning import Vocabulary


class _Log(NamedTuple):
    folder: str
    examples: Examples

    def read(
        self, part: str, fields: list[Field], others: list[str]
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The fields in their wire types, and all columns as they are stored."""
        names = [*(field.name for field in fields), *others]
        stored = read_part(f"{self.folder}/{part}.parquet", self.examples, names)
        wired = {}
        for field in fields:
            try:
                wired[field.name] = to_wire(stored[field.name], field)
            except CellError as error:
                raise InputError(f"fields: in {field.name!r}, {error}") from None
        return wired, stored


class _Seen(NamedTuple):
    """What encoding one part showed."""

    split: str
    counts: np.ndarray
    """For each field: its missing values, unseen values, values and rows."""
    evidence: dict[str, sides.Evidence]
    """Under `user` and `item`, given a request or an item column."""


def run(
    examples: str,
    out: str,
    fields: dict[str, Declared] | None = None,
    settings: Vocabulary = Vocabulary(),  # noqa: B008
    beam_args: tuple[str, ...] = (),
    drafting: bool = False,
) -> None:
    """Encodes the declared `fields`, or else those that it infers."""
    log = _Log(examples, store.load(Examples, examples))
    splits, inferring = log.examples.splits, fields is None
    settled, left_out = (
        kinds.infer(log.examples, drafting)
        if fields is None
        else (kinds.declare(log.examples, fields), {})
    )
    settled.sort(key=lambda field: field.kind == "multi")
    cells = sum(split.rows for split in splits.values()) * len(settled)

    progress.say(f"counting the values of {len(settled):,} fields")
    learned = _learn(log, settled, settings, Job(beam_args, f"{out}/scratch", cells))
    encoded = []
    for field, table in zip(settled, learned, strict=True):
        encoded.append(_encoded(field, table, settings, splits["train"]))
        if inferring and (reason := kinds.useless(encoded[-1], table, log.examples)):
            left_out[encoded.pop().name] = reason
    _require_some(encoded, left_out)
    store.save(Encoding(fields=encoded), f"{out}/scratch")

    progress.say("encoding")
    job = Job(beam_args, f"{out}/scratch", cells)
    parts = job.start((name, part) for name, split in splits.items() for part in split.parts)
    seen = job.collect(parts | job.flat_map(_encode, log, out, inferring, store.digest(encoded)))
    store.remove(f"{out}/scratch")
    _encoders.cache_clear()

    counts = {split: sum(part.counts for part in seen if part.split == split) for split in SPLITS}
    statistics = screening.screen(encoded, counts, log.examples, out)
    encoded, notes = sides.settle(
        encoded, [part.evidence for part in seen], log.examples.data, inferring
    )
    for name, why in statistics.left_out.items():
        if inferring:
            left_out[name] = f"it gives the label away: {why}"
            notes.append(f"{name!r} was left out, since {left_out[name]}.")
        else:
            notes.append(f"{name!r} may give the label away: {why}.")
    encoded = [field for field in encoded if field.name not in left_out]
    _require_some(encoded, left_out)
    store.save(Encoding(fields=encoded), out)
    store.save(statistics.but(left_out=left_out, notes=notes), out)


def _require_some(fields: list[Encoded], left_out: dict[str, str]) -> None:
    if not fields:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:10])
        raise InputError(f"No column can be a field. List the ones to use under `fields`.{reasons}")


def _learn(log: _Log, fields: list[Field], settings: Vocabulary, job: Job) -> list[pa.Table]:
    """For each field, the counts of its frequent values, or of a sample of a numeric one's."""
    counts = job.start(log.examples.splits["train"].parts) | job.flat_map(_count, log, fields)
    summed = counts | beam.CombinePerKey(vocabulary.SumCounts())
    shards = defaultdict(list)
    for index, table in job.collect(summed | job.flat_map(_trim, fields, settings)):
        shards[index].append(table)
    return [pa.concat_tables(shards[index]) for index in range(len(fields))]


def _count(part: str, log: _Log, fields: list[Field]) -> Iterator[tuple[tuple[int, int], pa.Table]]:
    train = log.examples.splits["train"]
    share, shards = (
        train.parts[part] / train.rows,
        math.ceil(train.rows / vocabulary.VALUES_PER_SHARD),
    )
    wired, _ = log.read(part, fields, [])
    for index, field in enumerate(fields):
        for shard, table in vocabulary.count(wired[field.name], field, share, shards):
            yield (index, shard), table


def _trim(
    element: tuple[tuple[int, int], pa.Table], fields: list[Field], settings: Vocabulary
) -> Iterator[tuple[tuple[int, int], tuple[int, pa.Table]]]:
    key, table = element
    numeric = fields[key[0]].kind == "numeric"
    yield key, (key[0], table if numeric else vocabulary.frequent(table, settings))


def _encoded(field: Field, counts: pa.Table, settings: Vocabulary, train: Split) -> Encoded:
    if field.kind == "numeric":
        clicks = min(train.positives, train.rows - train.positives)
        return Encoded(**dict(field), edges=vocabulary.edges(counts, settings.buckets, clicks))
    return Encoded(**dict(field), keys=vocabulary.frequent(counts, settings)["values"].to_pylist())


@functools.lru_cache(maxsize=1)
def _encoders(folder: str, digest: str) -> list[tuple[Field, Encoder]]:
    """Loads the encoding once in each worker. `digest` tells it from an earlier one."""
    return [(field.bare(), Encoder(field)) for field in store.load(Encoding, folder).fields]


def _encode(
    element: tuple[str, str], log: _Log, out: str, inferring: bool, digest: str
) -> Iterator[tuple[str, _Seen]]:
    split, part = element
    data, encoders = log.examples.data, _encoders(f"{out}/scratch", digest)
    fields = [field for field, _ in encoders]
    wired, stored = log.read(part, fields, [name for _, name in data.roles()])
    ids = {field.name: encode(wired[field.name]) for field, encode in encoders}
    copied = {
        batches.LABEL: data.label,
        batches.WEIGHT: data.weight,
        batches.RANKER_SCORE: data.ranker_score,
    }
    hashed = {batches.USER: data.user, batches.REQUEST: [data.request] if data.request else []}
    batches.write_part(
        f"{out}/{part}.arrow",
        ids
        | {ours: stored[theirs] for ours, theirs in copied.items() if theirs}
        | {ours: key_hashes([stored[n] for n in names]) for ours, names in hashed.items() if names},
    )

    counts = []
    for column in ids.values():
        flat = (column.flatten() if is_list(column) else column).to_numpy()
        counts.append([np.sum(flat == MISSING), np.sum(flat == UNSEEN), len(flat), len(column)])
    seen = _Seen(split, np.array(counts), {})
    for side, key in [("user", data.request), ("item", inferring and data.item)]:
        if key:
            asked = {f.name: wired[f.name] for f in fields if inferring or f.side == side}
            seen.evidence[side] = sides.examine(stored[key], asked)
    yield part, seen
