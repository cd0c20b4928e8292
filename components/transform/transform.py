"""Transform: learns the encoding from the training split, and applies it to every split."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from fscd.components.io import parts, progress, shuffle, store
from fscd.components.io.beam import BeamJob
from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import values_of
from fscd.components.io.examples import TIME, all_splits, count_rows, read_part
from fscd.components.io.wire import all_to_wire
from fscd.components.transform import kinds, screening, sides, unfit, vocabulary
from fscd.components.transform.encoder import Encoder
from fscd.components.transform.vocabulary import Numbers
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import Data
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field
from fscd.schemas.labels import Target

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

    part: str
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
    inferring = fields is None
    settled, left_out = (
        kinds.infer(examples, log.examples, settings.buckets, drafting)
        if fields is None
        else (kinds.declare(examples, log.examples, settings.buckets, fields), {})
    )
    settled.sort(key=lambda field: field.kind == "multi")
    cells = count_rows(log.examples) * len(settled)

    progress.say(f"counting the values of {len(settled):,} fields")
    learned = _learn(log, settled, settings, BeamJob(beam_args, f"{out}/scratch", cells))
    encoded = []
    for field in settled:
        own = learned[field.name]
        values = own.sample if isinstance(own, Numbers) else own
        if inferring and (reason := unfit.useless(field.name, values, log.examples)):
            left_out[field.name] = reason
        else:
            encoded.append(_encoded(field, own, settings, log.examples))
    _require_some(encoded, left_out)
    store.save(Encoding(fields=encoded), f"{out}/scratch")

    progress.say("encoding")
    job = BeamJob(beam_args, f"{out}/scratch", cells)
    stems = job.start(part for split in all_splits(log.examples) for part in split.parts)
    seen = job.collect(stems | job.flat_map(_encode, log, out, inferring, store.digest(encoded)))
    store.remove(f"{out}/scratch")
    _encoders.cache_clear()

    seen.sort(key=lambda own: own.part)
    # Where there are lists, their rows are the ones that a served model meets.
    counts = {
        name: sum(own.counts for own in seen if own.part in split.parts)
        for name, split in (log.examples.lists or log.examples.splits).items()
    }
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
    described = statistics.but(
        lists=log.examples.lists,
        targets=_targets(log.examples),
        by_request=bool(log.examples.data.request),
        day=log.examples.day,
        left_out=left_out,
        notes=notes,
    )
    store.save(described, out)


def _targets(examples: Examples) -> list[Target]:
    found = []
    for name, label in examples.data.labels.items():
        own = examples.splits["train"].labels[name]
        unit = {"binary": 1.0, "grade": own.highest, "amount": own.mean}[label.kind]
        found.append(
            Target(name=name, kind=label.kind, weight=label.weight, mean=own.mean, unit=unit)
        )
    return found


def _require_some(fields: list[Encoded], left_out: dict[str, str]) -> None:
    if not fields:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:10])
        raise InputError(f"No column can be a field. List the ones to use under `fields`.{reasons}")


def _learn(
    log: _Log, fields: list[Field], settings: Vocabulary, job: BeamJob
) -> dict[str, pa.Table | Numbers]:
    """For each field, the counts of its frequent values, or a sample of a numeric one's."""
    numeric = [field for field in fields if field.kind == "numeric"]
    keyed = [field for field in fields if field.kind != "numeric"]
    train = [part for split in all_splits(log.examples, "train") for part in split.parts]
    stems = job.start(enumerate(train))
    samples = stems | job.flat_map(_sample, log, numeric)
    spills = stems | job.flat_map(_count, log, keyed, job.scratch)
    # With as many ranges as parts, a range is no larger than a part even if no value repeats.
    ranges = shuffle.into_ranges(spills, (len(train) - 1).bit_length(), job.scratch)
    counts = ranges | job.flat_map(_add_up, settings)
    found = job.collect((samples, counts) | beam.Flatten())

    summed = pa.concat_tables(own for own in found if isinstance(own, pa.Table))
    tables = vocabulary.by_field(vocabulary.frequent(summed, settings), len(keyed))
    sampled = zip(*(own for own in found if isinstance(own, list)), strict=True)
    names = [field.name for field in keyed + numeric]
    return dict(zip(names, [*tables, *map(Numbers.joined, sampled)], strict=True))


def _sample(
    element: tuple[int, str], log: _Log, fields: list[Field]
) -> Iterator[tuple[str, list[Numbers]]]:
    part, rows = element[1], count_rows(log.examples, "train")
    wired, _ = log.read(part, fields)
    yield part, [Numbers.of(own, len(own) / rows) for own in wired.values()]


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
    field: Field, learned: pa.Table | Numbers, settings: Vocabulary, examples: Examples
) -> Encoded:
    if isinstance(learned, Numbers):
        clicks = math.inf
        if not examples.lists and examples.data.labels[examples.data.main_label].kind == "binary":
            main = examples.splits["train"].labels[examples.data.main_label]
            clicks = min(main.positives, main.present - main.positives)
        edges = vocabulary.knots(learned, settings.buckets, clicks)
        return Encoded(**dict(field), edges=edges, interpolated=True)
    return Encoded(**dict(field), keys=learned["value"].to_pylist())


@functools.lru_cache(maxsize=1)
def _encoders(folder: str, digest: str) -> list[tuple[Field, Encoder]]:
    """Loads the encoding once in each worker. `digest` tells it from an earlier one."""
    return [(field.bare(), Encoder(field)) for field in store.load(Encoding, folder).fields]


def _encode(
    part: str, log: _Log, out: str, inferring: bool, digest: str
) -> Iterator[tuple[str, _Seen]]:
    data, encoders = log.examples.data, _encoders(f"{out}/scratch", digest)
    fields = [field for field, _ in encoders]
    others = [name for _, name in data.roles()] + [TIME] * bool(data.split)
    wired, stored = log.read(part, fields, others)
    ids = {field.name: encode(wired[field.name]) for field, encode in encoders}

    counts = []
    for column in ids.values():
        flat = values_of(column).to_numpy()
        counts.append([np.sum(flat == MISSING), np.sum(flat == UNSEEN), len(flat), len(column)])
    seen, constant = _Seen(part, np.array(counts), {}), []
    for side, key in sides.keys(data, inferring).items():
        asked = {f.name: wired[f.name] for f in fields if inferring or f.side == side}
        seen.evidence[side] = sides.examine(stored[key], asked)
        if side == "user" and data.request:
            constant = [name for name in asked if name not in seen.evidence[side].varying]
    is_log = bool(data.path) and any(part in own.parts for own in log.examples.splits.values())
    parts.write(f"{out}/{part}", ids | _beside_the_fields(stored, data, is_log), constant)
    yield part, seen


def _beside_the_fields(
    stored: dict[str, pa.Array], data: Data, is_log: bool
) -> dict[str, np.ndarray]:
    """A part's labels, weights, scores, times and hashes. What is missing is NaN."""
    copied = {parts.score_column(title): name for title, name in data.scores.items()}
    copied |= {parts.RANKER_SCORE: data.ranker_score} if data.ranker_score else {}
    copied |= {parts.WEIGHT: data.weight} if data.weight and is_log else {}
    copied |= {TIME: TIME} if data.split else {}
    found = {ours: stored[theirs].to_numpy(zero_copy_only=False) for ours, theirs in copied.items()}
    for name in data.labels if is_log else []:
        label = stored[name].to_numpy(zero_copy_only=False)
        found[parts.label_column(name)] = label.astype(np.float32)
    hashed = {parts.USER: data.user, parts.REQUEST: [data.request] if data.request else []}
    return found | {
        ours: key_hashes([stored[name] for name in names])
        for ours, names in hashed.items()
        if names
    }
