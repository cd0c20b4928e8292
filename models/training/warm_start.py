"""Starts a model from the weights of another: the gated model, or yesterday's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fscd.models.fields.positions import positions
from fscd.models.model import Model
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import FIRST, UNSEEN, Encoded, Encoding


class Weights(NamedTuple):
    """A trained model as data."""

    encoding: Encoding
    spec: ModelSpec
    arrays: Mapping[str, np.ndarray]


def warm_start(model: Model, source: Weights) -> bool:
    """Copies the source's weights into a model of some of its fields, by name.

    For `mlp` and `dcn`, the model then gives what the source gives when the embeddings of all
    other fields are zero. A model with other fields or another architecture is left as it is.
    Returns whether anything was copied.
    """
    old = {field.name: field for field in source.encoding.fields}
    shapes = [own.architecture.settled() for own in (model.spec, source.spec)]
    if shapes[0] != shapes[1] or not all(
        _is_like(f, old.get(f.name)) for f in model.encoding.fields
    ):
        return False
    arrays = model.arrays()
    for name in arrays.keys() & source.arrays.keys():
        arrays[name] = _cut(source.arrays[name], arrays[name], name, source.arrays, arrays)
    heads = [[f"head/{name}" for name in own.spec.goal.trained_heads] for own in (model, source)]
    if len(heads[0]) == len(heads[1]) == 1 and heads[1][0] in source.arrays:
        arrays[heads[0][0]] = source.arrays[heads[1][0]]  # Version 1 didn't name its one label.
    for field in model.encoding.fields:
        if (name := f"embedding/{field.owner}") in arrays:
            arrays[name] = _matched(source.arrays[name], old[field.name], field)
    model.assign(arrays)
    return True


def _is_like(new: Encoded, old: Encoded | None) -> bool:
    same = ("kind", "width", "owner", *(["length"] if new.kind == "vector" else []))
    return old is not None and all(getattr(new, key) == getattr(old, key) for key in same)


def _matched(table: np.ndarray, old: Encoded, new: Encoded) -> np.ndarray:
    """For each new id, the old embedding of its value. A new key was unseen there."""
    if (new.keys, new.edges, new.interpolated) == (old.keys, old.edges, old.interpolated):
        return table
    if new.has_keys:
        known = {key: index for index, key in enumerate(old.keys, FIRST)}
        return table[[*range(FIRST), *(known.get(key, UNSEEN) for key in new.keys)]]
    share, below = np.modf(positions(old, np.array([*new.edges, np.inf])))
    below, above = (np.minimum(own, old.size - 1).astype(int) for own in (below, below + 1))
    blended = table[below] + share[:, None] * (table[above] - table[below])
    return np.vstack([table[:FIRST], blended]).astype(np.float32)


def _cut(
    old: np.ndarray,
    new: np.ndarray,
    name: str,
    before: Mapping[str, np.ndarray],
    after: Mapping[str, np.ndarray],
) -> np.ndarray:
    """`old` without the dropped fields' slices, along every axis that grows with the fields.

    Only a network on all embeddings at once has such weights. One that doesn't grow in proportion,
    such as one over pairs of fields, starts afresh.
    """
    if old.shape == new.shape:
        return old
    if old.ndim != new.ndim or not name.startswith("network/"):
        return new
    terms = [own for own in before if own.startswith("width/")]
    for axis, (size, wanted) in enumerate(zip(old.shape, new.shape, strict=True)):
        if size != wanted:
            widths = [int(before[term]) for term in terms]
            widths = widths if sum(widths) == size else [size // len(terms)] * len(terms)
            kept = np.repeat([term in after for term in terms], widths)
            if len(kept) != size or kept.sum() != wanted:
                return new
            old = old.compress(kept, axis)
    return old
