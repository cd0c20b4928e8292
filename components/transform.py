"""Transform: learns the encoding from the training split, and applies it to every split."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components import kinds, screening, vocabulary
from fscd.components.encoder import Encoder, to_wire
from fscd.components.io import batches, progress, store
from fscd.components.io.beam import Job
from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import CellError, is_list
from fscd.components.io.examples import read_part
from fscd.components.sides import Repeats
from fscd.schemas.artifacts import Examples, FieldStatistics, Rates, Statistics
from fscd.schemas.data import SPLITS
from fscd.schemas.encoding import MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import Declared, Field
from fscd.schemas.learning import Vocabulary

_SCREENED_ROWS = 200_000
_SCREENED_CELLS = 2**25
_MIN_REPEATS = 20  # With fewer pairs of rows in one request or on one item, sides stay unknown.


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
    repeats: dict[str, int]
    varying: dict[str, dict[str, str]]
    """Under `user` and `item`: the fields that vary within a request or an item, and in which."""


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
    splits = log.examples.splits
    inferring = fields is None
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
    for field, counts in zip(settled, learned, strict=True):
        encoded.append(_encoded(field, counts, settings))
        if inferring and (reason := _useless(encoded[-1], counts, log.examples)):
            left_out[encoded.pop().name] = reason
    _require_some(encoded, left_out)
    store.save(Encoding(fields=encoded), f"{out}/scratch")

    progress.say("encoding")
    job = Job(beam_args, f"{out}/scratch", cells)
    parts = job.start((name, part) for name, split in splits.items() for part in split.parts)
    seen = job.collect(parts | job.flat_map(_encode, log, out, inferring, store.digest(encoded)))
    store.remove(f"{out}/scratch")
    _encoders.cache_clear()

    encoded, notes = _with_sides(encoded, seen, log.examples, inferring)
    statistics, leaks, review = _screen(encoded, seen, log.examples, out)
    if inferring:
        left_out |= {name: f"it gives the label away: {why}" for name, why in leaks.items()}
        encoded = [field for field in encoded if field.name not in leaks]
        _require_some(encoded, left_out)
        notes += [f"{name!r} was left out, since {left_out[name]}." for name in leaks]
    else:
        notes += [f"{name!r} may give the label away: {why}." for name, why in leaks.items()]
    store.save(Encoding(fields=encoded), out)
    store.save(
        Statistics(splits=splits, fields=statistics, left_out=left_out, review=review, notes=notes),
        out,
    )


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


def _encoded(field: Field, counts: pa.Table, settings: Vocabulary) -> Encoded:
    if field.kind == "numeric":
        return Encoded(**dict(field), edges=vocabulary.edges(counts, settings.buckets))
    return Encoded(**dict(field), keys=vocabulary.frequent(counts, settings)["values"].to_pylist())


def _useless(field: Encoded, counts: pa.Table, examples: Examples) -> str | None:
    profile, rows = examples.columns[field.name], sum(s.rows for s in examples.splits.values())
    counted = int(counts["counts"].to_numpy().sum())
    if field.kind != "numeric":
        if not field.keys:
            return "it is a row id, or too rare: no value repeats often enough to be learned"
        constant = len(field.keys) == 1 and counted == examples.splits["train"].rows
        return "it is constant" if constant else None
    if profile.low == profile.high and profile.present == rows and not profile.words:
        return "it is constant"
    counts_rows = (profile.high or 0) - (profile.low or 0) < 2 * rows
    if not profile.fractional and len(counts) == counted > (20 if counts_rows else 2000):
        return "it is a row id: a whole number that never repeats"
    return None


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
    seen = _Seen(split, np.array(counts), {}, {})
    for side, key in [("user", data.request), ("item", inferring and data.item)]:
        if key:
            repeats = Repeats(stored[key])
            asked = [field.name for field in fields if inferring or field.side == side]
            seen.repeats[side] = len(repeats)
            seen.varying[side] = {n: where for n in asked if (where := repeats.varying(wired[n]))}
    yield part, seen


def _with_sides(
    fields: list[Encoded], seen: list[_Seen], examples: Examples, inferring: bool
) -> tuple[list[Encoded], list[str]]:
    """Infers sides, or checks the declared ones. Returns the fields, and notes."""
    varying = {
        side: {name: key for part in seen for name, key in part.varying[side].items()}
        for side in seen[0].varying
    }
    known = [side for side in varying if sum(part.repeats[side] for part in seen) >= _MIN_REPEATS]
    if inferring:
        sides = [next((s for s in known if f.name not in varying[s]), "cross") for f in fields]
        return [field.but(side=side) for field, side in zip(fields, sides, strict=True)], []
    if wrong := varying.get("user"):
        name = min(wrong)
        raise InputError(
            f"fields: {listing(sorted(wrong))} can't have the side `user`, which means one value per "
            f"request: {name!r} varies within {examples.data.request} {wrong[name]}. Use item or cross."
        )
    if "user" not in known and any(field.side == "user" for field in fields):
        why = "requests have too few rows" if examples.data.request else "data.request is not set"
        return fields, [
            f"Sides are unchecked, since {why}. `rank` takes one user value per request."
        ]
    return fields, []


def _screen(
    fields: list[Encoded], seen: list[_Seen], examples: Examples, out: str
) -> tuple[dict[str, FieldStatistics], dict[str, str], dict[str, str]]:
    """Each field's statistics, and why some give the label away or deserve a review."""
    most = min(_SCREENED_ROWS, _SCREENED_CELLS // len(fields))
    train, validation = (_tallies(fields, examples, out, split, most) for split in SPLITS[:2])
    counts = {split: sum(part.counts for part in seen if part.split == split) for split in SPLITS}
    statistics, leaks, review = {}, {}, {}
    for index, field in enumerate(fields):
        rates = {}
        for split, table in counts.items():
            missing, unseen, values, rows = np.asarray(table)[index]
            rates[split] = Rates(missing=missing / rows, unseen=unseen / values)
        auc, signal = screening.strength(train[index], validation[index])
        statistics[field.name] = FieldStatistics(rates=rates, auc=auc, signal=signal)
        leak, doubt = screening.judge(train[index], validation[index], auc)
        leaks |= {field.name: leak} if leak else {}
        review |= {field.name: doubt} if doubt else {}
    return statistics, leaks, review


def _tallies(
    fields: list[Encoded], examples: Examples, out: str, split: str, most: int
) -> list[screening.Tally]:
    totals = [np.zeros((2, field.size)) for field in fields]
    for part, rows in examples.splits[split].parts.items():
        if most <= 0:
            break
        most -= rows
        names = [*(field.name for field in fields), batches.LABEL, batches.WEIGHT]
        columns = batches.read_part(f"{out}/{part}.arrow", names)
        label = columns[batches.LABEL].to_numpy()
        weight = columns[batches.WEIGHT].to_numpy() if examples.data.weight else np.ones(rows)
        for field, total in zip(fields, totals, strict=True):
            total += screening.Tally.of(
                columns[field.name], label, weight / weight.mean(), field.size
            )
    return [screening.Tally(*total) for total in totals]
