"""Transform: learns the encoding from the training split, and applies it to every split."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components.io import batches, progress, shuffle, store
from fscd.components.io.beam import Job
from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import values_of
from fscd.components.io.examples import read_part
from fscd.components.io.wire import all_to_wire
from fscd.components.transform import kinds, screening, sides, unfit, vocabulary
from fscd.components.transform.encoder import Encoder
from fscd.schemas.artifacts import Examples, Split
from fscd.schemas.config.data import SPLITS
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field

_DECLARE = "If it is known before the click, list it under `fields`."


class _Log(NamedTuple):
    folder: str
    examples: Examples

    def read(
        self, part: str, fields: list[Field], others: Sequence[str] = ()
    ) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
        """The fields in their wire types, and all columns as they are stored."""
        names = [*(field.name for field in fields), *others]
        stored = read_part(f"{self.folder}/{part}.parquet", self.examples, names)
        return all_to_wire(stored, fields), stored


class _Seen(NamedTuple):
    """What encoding one part showed."""

    split: str
    counts: np.ndarray
    """For each field: its missing values, unseen values, values and rows."""
    evidence: dict[str, sides.Evidence]
    """For each side that some column can tell."""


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
        kinds.infer(examples, log.examples, settings.buckets, drafting)
        if fields is None
        else (kinds.declare(examples, log.examples, settings.buckets, fields), {})
    )
    settled.sort(key=lambda field: field.kind == "multi")
    cells = sum(split.rows for split in splits.values()) * len(settled)

    progress.say(f"counting the values of {len(settled):,} fields")
    learned = _learn(log, settled, settings, Job(beam_args, f"{out}/scratch", cells))
    encoded = []
    for field in settled:
        if inferring and (reason := unfit.useless(field.name, learned[field.name], log.examples)):
            left_out[field.name] = reason
        else:
            encoded.append(_encoded(field, learned[field.name], settings, splits["train"]))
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
            if not drafting:  # A draft lists all that was left out.
                notes.append(f"{name!r} was left out, since {left_out[name]}. {_DECLARE}")
        else:
            notes.append(f"{name!r} may give the label away: {why}.")
    encoded = [field for field in encoded if field.name not in left_out]
    notes += kinds.notes(encoded, log.examples)
    _require_some(encoded, left_out)
    store.save(Encoding(fields=encoded), out)
    store.save(statistics.but(left_out=left_out, notes=notes), out)


def _require_some(fields: list[Encoded], left_out: dict[str, str]) -> None:
    if not fields:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:10])
        raise InputError(f"No column can be a field. List the ones to use under `fields`.{reasons}")


def _learn(
    log: _Log, fields: list[Field], settings: Vocabulary, job: Job
) -> dict[str, pa.Table | np.ndarray]:
    """For each field, the counts of its frequent values, or a sample of a numeric one's."""
    numeric = [field for field in fields if field.kind == "numeric"]
    keyed = [field for field in fields if field.kind != "numeric"]
    train = log.examples.splits["train"]
    parts = job.start(enumerate(train.parts))
    samples = parts | job.flat_map(_sample, log, numeric)
    spills = parts | job.flat_map(_count, log, keyed, job.scratch)
    # With as many ranges as parts, a range is no larger than a part even if no value repeats.
    ranges = shuffle.into_ranges(spills, (len(train.parts) - 1).bit_length(), job.scratch)
    counts = ranges | job.flat_map(_add_up, settings)
    found = job.collect((samples, counts) | beam.Flatten())

    summed = pa.concat_tables(own for own in found if isinstance(own, pa.Table))
    tables = vocabulary.by_field(vocabulary.frequent(summed, settings), len(keyed))
    sampled = zip(*(own for own in found if isinstance(own, list)), strict=True)
    names = [field.name for field in keyed + numeric]
    return dict(zip(names, [*tables, *map(np.concatenate, sampled)], strict=True))


def _sample(
    element: tuple[int, str], log: _Log, fields: list[Field]
) -> Iterator[tuple[str, list[np.ndarray]]]:
    part, train = element[1], log.examples.splits["train"]
    wired, _ = log.read(part, fields)
    yield part, [vocabulary.sample(own, train.parts[part] / train.rows) for own in wired.values()]


def _count(
    element: tuple[int, str], log: _Log, fields: list[Field], scratch: str
) -> Iterator[shuffle.Spill]:
    number, part = element
    counts = vocabulary.count(list(log.read(part, fields)[0].values()))
    spill = shuffle.Spill(f"{scratch}/counts-{number}.arrow", number=number)
    shuffle.write(counts.append_column(shuffle.KEY, [vocabulary.hashes(counts)]), spill.uri)
    yield spill


def _add_up(element: shuffle.Range, settings: Vocabulary) -> Iterator[tuple[int, pa.Table]]:
    number, slices = element
    yield number, vocabulary.frequent(shuffle.read(slices), settings)


def _encoded(
    field: Field, learned: pa.Table | np.ndarray, settings: Vocabulary, train: Split
) -> Encoded:
    if isinstance(learned, np.ndarray):
        clicks = min(train.positives, train.rows - train.positives)
        return Encoded(**dict(field), edges=vocabulary.edges(learned, settings.buckets, clicks))
    return Encoded(**dict(field), keys=learned["value"].to_pylist())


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
        flat = values_of(column).to_numpy()
        counts.append([np.sum(flat == MISSING), np.sum(flat == UNSEEN), len(flat), len(column)])
    seen = _Seen(split, np.array(counts), {})
    for side, key in sides.keys(data, inferring).items():
        asked = {f.name: wired[f.name] for f in fields if inferring or f.side == side}
        seen.evidence[side] = sides.examine(stored[key], asked)
    yield part, seen
