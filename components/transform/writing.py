"""Transform's second pass: encodes each part, and notes what it shows of the fields."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.io import parts
from fscd.components.io.beam import BeamJob
from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import decoded
from fscd.components.io.examples import TIME, all_splits
from fscd.components.transform import sides
from fscd.components.transform.encoder import Encoder, encoder_of, flat_ids
from fscd.components.transform.reading import Log
from fscd.schemas.config.data import Data
from fscd.schemas.encoding import MISSING, UNSEEN, Encoding, weights_column
from fscd.schemas.fields import Field


class Written(NamedTuple):
    """What encoding one part showed."""

    part: str
    counts: np.ndarray
    """For each field: its missing values, unseen values, values and rows."""
    evidence: dict[str, sides.Evidence]
    """For each side that some column can tell."""


def encode(log: Log, encoding: Encoding, out: str, inferring: bool, job: BeamJob) -> list[Written]:
    """Writes every part of the log and of the lists into `out`."""
    encoders = [encoder_of(field) for field in encoding.fields]
    stems = job.start(part for split in all_splits(log.examples) for part in split.parts)
    encoded = stems | job.flat_map(_encode, log, encoding.inputs, encoders, out, inferring)
    return sorted(job.collect(encoded), key=lambda own: own.part)


def _encode(
    part: str, log: Log, inputs: list[Field], encoders: list[Encoder], out: str, inferring: bool
) -> Iterator[tuple[str, Written]]:
    data = log.examples.data
    fields = [encoder.field for encoder in encoders]
    others = [name for _, name in data.roles()] + [TIME] * bool(data.split)
    wired, stored = log.read(part, inputs, others)
    columns = {name: own for encoder in encoders for name, own in encoder.columns(wired).items()}

    counts = []
    for column in (columns[field.name] for field in fields):
        ids = flat_ids(column)
        counts.append(
            [*(np.count_nonzero(ids == own) for own in (MISSING, UNSEEN)), len(ids), len(column)]
        )
    evidence, same = {}, []
    for side, key in sides.keys(data, inferring).items():
        asked = {f.name: decoded(wired[f.name]) for f in fields if inferring or f.side == side}
        evidence[side] = sides.examine(stored[key], asked)
        if side == "user" and data.request:
            same = [name for name in asked if name not in evidence[side].varying]
    constant = [own for name in same for own in (name, weights_column(name)) if own in columns]
    is_log = bool(data.path) and any(part in own.parts for own in log.examples.splits.values())
    parts.write(f"{out}/{part}", columns | _beside_the_fields(stored, data, is_log), constant)
    yield part, Written(part, np.array(counts), evidence)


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
