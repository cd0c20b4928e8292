"""Transform: learns the encoding from the training rows, and applies it to every split."""

import numpy as np

from fscd.components.io import progress, store
from fscd.components.io.beam import BeamJob
from fscd.components.io.examples import count_rows
from fscd.components.transform import (
    given_keys,
    kinds,
    learning,
    screening,
    sequences,
    sides,
    writing,
)
from fscd.components.transform.learners import LEARNERS
from fscd.components.transform.reading import Log
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from fscd.schemas.labels import Target

_DECLARE = "If it is known before the click, list it under `fields`."


def run(
    examples: str,
    out: str,
    fields: dict[str, Declared] | None = None,
    settings: Vocabulary = Vocabulary(),  # noqa: B008
    beam_args: tuple[str, ...] = (),
    drafting: bool = False,
) -> None:
    """Encodes the declared `fields`, or else those that it infers."""
    log = Log(examples, store.load(Examples, examples))
    data, inferring, scratch = log.examples.data, fields is None, f"{out}/scratch"
    settled, left_out = (
        kinds.infer(log, settings.buckets, drafting)
        if fields is None
        else (kinds.declare(log, settings.buckets, fields), {})
    )
    _require_some(len(settled), left_out)
    given = {f.name: given_keys.read(f, data) for f in settled if f.vocabulary and not f.keys_of}
    cells = count_rows(log.examples) * len(settled)

    progress.say(f"counting the values of {len(settled):,} fields")
    learners = [LEARNERS[field.kind](field, log.examples, settings) for field in settled]
    surveyed = learning.survey(log, learners, settings, BeamJob(beam_args, scratch, cells))
    learned = {}
    for learner, seen in zip(learners, surveyed, strict=True):
        name, field = learner.field.name, learner.encoded(seen)
        learned[name] = given[name].applied(field) if name in given else field
        if inferring and (reason := learner.useless(seen)):
            left_out[name] = reason
    # A column whose keys a sequence shares is learned even if it is no field.
    names = [name for name in fields or learned if name not in left_out]
    encoded = [sequences.sharing(learned[name], learned) for name in sorted(names)]
    encoded.sort(key=lambda field: field.has_length)
    _require_some(len(encoded), left_out)

    progress.say("encoding")
    job = BeamJob(beam_args, scratch, cells)
    written = writing.encode(log, Encoding(fields=encoded), out, inferring, job)
    store.remove(scratch)

    # Where there are lists, their rows are the ones that a served model meets.
    counts = {
        name: np.sum([own.counts for own in written if own.part in split.parts], axis=0)
        for name, split in (log.examples.lists or log.examples.splits).items()
    }
    given_keys.refuse_unused(encoded, counts["train"])
    statistics = screening.screen(encoded, counts, log.examples, out)
    encoded, notes = sides.settle(encoded, [own.evidence for own in written], data, inferring)
    leaks = _leaks(encoded, statistics)
    if inferring:
        left_out |= {name: f"it gives the label away: {why}" for name, why in leaks.items()}
        if not drafting:  # A draft lists all that was left out.
            notes += [
                f"{name!r} was left out, since {left_out[name]}. {_DECLARE}" for name in leaks
            ]
    else:
        notes += [f"{name!r} may give the label away: {why}." for name, why in leaks.items()]
    encoded = [field for field in encoded if field.name not in left_out]
    _require_some(len(encoded), left_out)
    store.save(Encoding(fields=encoded), out)
    given_keys.save_starts(given, out)
    described = statistics.but(
        lists=log.examples.lists,
        targets=_targets(log.examples),
        by_request=bool(data.request),
        day=log.examples.day,
        left_out=left_out,
        notes=notes + kinds.notes(encoded, log.examples),
    )
    store.save(described, out)


def _leaks(fields: list[Encoded], statistics: Statistics) -> dict[str, str]:
    """The fields that give the label away, with the sequences that attend to one."""
    leaks = statistics.left_out
    attending = [field for field in fields if field.keys_of in leaks]
    return {field.name: f"it attends to {field.keys_of!r}" for field in attending} | leaks


def _targets(examples: Examples) -> list[Target]:
    found = []
    for name, label in examples.data.labels.items():
        own = examples.splits["train"].labels[name]
        unit = {"binary": 1.0, "grade": own.highest, "amount": own.mean}[label.kind]
        found.append(
            Target(name=name, kind=label.kind, weight=label.weight, mean=own.mean, unit=unit)
        )
    return found


def _require_some(fields: int, left_out: dict[str, str]) -> None:
    if not fields:
        reasons = "".join(f"\n  {name!r}: {why}" for name, why in list(left_out.items())[:10])
        raise InputError(f"No column can be a field. List the ones to use under `fields`.{reasons}")
