"""Transform's first pass: counts and summarises the training rows of the log and the lists."""

from collections.abc import Iterator, Sequence

import apache_beam as beam
import pyarrow as pa

from fscd.components.io import shuffle
from fscd.components.io.beam import BeamJob
from fscd.components.io.examples import all_splits, count_rows
from fscd.components.io.wire import keys_in
from fscd.components.transform import vocabulary
from fscd.components.transform.learners import LEARNERS, Learner, Seen
from fscd.components.transform.reading import Log
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.fields import Field


def survey(log: Log, learners: Sequence[Learner], settings: Vocabulary, job: BeamJob) -> list[Seen]:
    """What each learner needs."""
    fields = [learner.field for learner in learners]
    counted = [learner.field for learner in learners if learner.counts]
    train = [part for split in all_splits(log.examples, "train") for part in split.parts]
    surveyed = job.start(enumerate(train)) | job.flat_map(_read, log, fields, counted, job.scratch)
    summaries = surveyed | beam.Map(_summaries)
    # With as many ranges as parts, a range is no larger than a part even if no value repeats.
    bits = (len(train) - 1).bit_length()
    ranges = shuffle.into_ranges(surveyed | beam.Keys(), bits, job.scratch)
    found = job.collect((summaries, ranges | job.flat_map(_add_up, settings)) | beam.Flatten())

    summed = pa.concat_tables(own for own in found if isinstance(own, pa.Table))
    tables = vocabulary.by_field(vocabulary.frequent(summed, settings), len(counted))
    counts = {field.name: table for field, table in zip(counted, tables, strict=True)}
    in_order = sorted((own for own in found if isinstance(own, tuple)), key=lambda own: own[0])
    by_field = zip(*(own for _, own in in_order), strict=True)
    return [Seen(own, counts.get(field.name)) for field, own in zip(fields, by_field, strict=True)]


def _read(
    element: tuple[int, str], log: Log, fields: list[Field], counted: list[Field], scratch: str
) -> Iterator[tuple[shuffle.Spill, list[object]]]:
    """Spills a part's counts, and summarises each of its fields."""
    number, part = element
    wired, rows = log.read(part, fields)[0], count_rows(log.examples, "train")
    counts = vocabulary.count([keys_in(wired[field.name], field) for field in counted])
    spill = shuffle.Spill(f"{scratch}/counts-{number}.arrow", number=number)
    shuffle.write(counts.append_column(shuffle.KEY, [vocabulary.hashes(counts)]), spill.uri)
    share = len(wired[fields[0].name]) / rows
    yield spill, [LEARNERS[field.kind].summary(wired[field.name], share) for field in fields]


def _summaries(read: tuple[shuffle.Spill, list[object]]) -> tuple[str, tuple[int, list[object]]]:
    spill, summaries = read
    return spill.uri, (spill.number, summaries)


def _add_up(element: shuffle.Range, settings: Vocabulary) -> Iterator[tuple[int, pa.Table]]:
    number, slices = element
    yield number, vocabulary.frequent(shuffle.read(slices), settings)
