"""Starts a model from the weights of another: the gated model, or yesterday's."""

from typing import NamedTuple

import numpy as np

from fscd.models.model import Ranker
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import FIRST, Encoded, Encoding


class Weights(NamedTuple):
    """A trained model as data."""

    encoding: Encoding
    spec: ModelSpec
    arrays: list[np.ndarray]


def warm_start(model: Ranker, source: Weights) -> bool:
    """Copies the source's embeddings and network into a model of some of its fields.

    For `mlp` and `dcn`, the model then gives what the source gives when the embeddings of all
    other fields are zero. A model with other fields or another architecture is left as it is.
    Returns whether anything was copied.
    """
    places = {name: index for index, name in enumerate(source.encoding.names)}
    kinds = {(field.name, field.kind) for field in source.encoding.fields}
    if model.spec != source.spec or any(
        (f.name, f.kind) not in kinds for f in model.encoding.fields
    ):
        return False
    kept = [places[name] for name in model.encoding.names]
    starts, (table, *learned), (_, *fresh) = (
        source.encoding.offsets,
        source.arrays,
        model.arrays(),
    )
    rows = [
        starts[index] + _matching_ids(field, source.encoding.fields[index])
        for field, index in zip(model.encoding.fields, kept, strict=True)
    ]
    if len(learned) == len(fresh):
        fresh = [_cut(old, new, kept, len(places)) for old, new in zip(learned, fresh, strict=True)]
    model.assign([table[np.concatenate(rows)], *fresh])
    return True


def _matching_ids(new: Encoded, old: Encoded) -> np.ndarray:
    """For each new id, the id that the old encoding gives its value. A new key was unseen there."""
    if new == old:
        return np.arange(new.size)
    if new.kind == "numeric":
        lows, highs = np.array([-np.inf, *new.edges]), np.array([*new.edges, np.inf])
        middles = (lows + highs) / 2 if new.edges else np.zeros(1)
        matched = FIRST + np.searchsorted(old.edges, middles, side="right")
    else:
        known = {key: index for index, key in enumerate(old.keys, FIRST)}
        matched = np.array([known.get(key, FIRST - 1) for key in new.keys], int)
    return np.concatenate([np.arange(FIRST), matched])


def _cut(old: np.ndarray, new: np.ndarray, kept: list[int], fields: int) -> np.ndarray:
    """`old` without the dropped fields' slices, along every axis that grows with the fields.

    A weight that doesn't grow in proportion, such as one over pairs of fields, starts afresh.
    """
    if old.ndim != new.ndim:
        return new
    for axis, (before, after) in enumerate(zip(old.shape, new.shape, strict=True)):
        if before != after:
            if before % fields or before // fields * len(kept) != after:
                return new
            old = old.take(np.arange(before).reshape(fields, -1)[kept].ravel(), axis)
    return old
