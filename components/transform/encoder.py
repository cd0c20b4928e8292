"""Applies the encoding in Arrow. `models/fields/` holds each kind's twin in TensorFlow."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.columns import (
    decoded,
    flags,
    is_coded,
    lengths,
    lists_of,
    values_of,
    without,
)
from fscd.components.io.wire import WIRE_TYPES, keys_in, to_tensor, weights_in
from fscd.components.transform.key_index import KeyIndex
from fscd.models.fields.positions import positions
from fscd.schemas.encoding import (
    FIRST,
    MISSING,
    UNSEEN,
    Encoded,
    candidate_column,
    match_column,
    weights_column,
)
from fscd.schemas.fields import Kind


class Encoder:
    """Turns a field's wire values into its column."""

    def __init__(self, field: Encoded) -> None:
        self.field = field

    def __call__(self, values: pa.Array) -> pa.Array:
        raise NotImplementedError

    def columns(self, wired: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        """Its own column and those that go with it, from the wire values of its `inputs`."""
        own = wired[self.field.name]
        ids = self(own.dictionary).take(own.indices) if is_coded(own) else self(own)
        return {self.field.name: ids}


class _Numeric(Encoder):
    def __call__(self, values: pa.Array) -> pa.Array:
        found = positions(self.field, values.fill_null(0).to_numpy().astype(np.float32))
        return pa.array(np.where(flags(values.is_valid()), found, np.float32(MISSING)))


class _Vector(Encoder):
    def __call__(self, values: pa.Array) -> pa.Array:
        flat = to_tensor(values, self.field).ravel()
        return pa.FixedSizeListArray.from_arrays(pa.array(flat), self.field.length)


class _Categorical(Encoder):
    def __init__(self, field: Encoded) -> None:
        super().__init__(field)
        self._keys = KeyIndex(pa.array(field.keys, pa.string()).cast(WIRE_TYPES[field.wire]))

    def __call__(self, values: pa.Array) -> pa.Array:
        return pa.array(self._ids(values))

    def _ids(self, values: pa.Array) -> np.ndarray:
        ids = FIRST + self._keys.places(values).fill_null(UNSEEN - FIRST).to_numpy()
        ids = np.where(flags(values.is_valid()), ids, MISSING)
        return ids.astype(np.min_scalar_type(self.field.size))


class _Multi(_Categorical):
    def __call__(self, values: pa.Array) -> pa.Array:
        return _never_empty(self._ids(keys_in(values, self.field)), lengths(values), MISSING)

    def columns(self, wired: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        found, lists = super().columns(wired), wired[self.field.name]
        if self.field.weighted:
            weights = _never_empty(weights_in(lists), lengths(lists), 1)
            found[weights_column(self.field.name)] = weights
        return found


class _Sequence(_Categorical):
    """Its lists hold the newest key first."""

    def __call__(self, values: pa.Array) -> pa.Array:
        recent, sizes, _ = self._recent(values)
        return _never_empty(self._ids(recent), sizes, MISSING)

    def columns(self, wired: Mapping[str, pa.Array]) -> dict[str, pa.Array]:
        found, field = super().columns(wired), self.field
        if not field.candidate:
            return found
        recent, sizes, age = self._recent(wired[field.name])
        # What pads the sequence can't be matched, so as a candidate it is missing too.
        candidate = without(decoded(wired[field.candidate.name]), field.missing)
        row = np.repeat(np.arange(len(sizes)), sizes)
        hits = np.flatnonzero(flags(pc.equal(recent, candidate.take(row))))
        rows, newest = np.unique(row[hits], return_index=True)
        match = np.zeros(len(sizes), np.min_scalar_type(field.length))
        match[rows] = age[hits[newest]] + 1
        return found | {
            candidate_column(field.name): pa.array(self._ids(candidate)),
            match_column(field.name): pa.array(match),
        }

    def _recent(self, lists: pa.Array) -> tuple[pa.Array, np.ndarray, np.ndarray]:
        """The values that count, end to end; each row's number of them; and their ages from 0."""
        stored = lengths(lists)
        sizes = np.minimum(stored, self.field.length)
        age = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return lists.flatten().take(np.repeat(np.cumsum(stored) - 1, sizes) - age), sizes, age


def _never_empty(values: np.ndarray, sizes: np.ndarray, filler: int) -> pa.Array:
    """Runs of values as lists, with `[filler]` for an empty run."""
    filled = np.insert(values, np.cumsum(sizes)[sizes == 0], filler)
    return lists_of(pa.array(filled), np.maximum(sizes, 1))


_KINDS: dict[Kind, type[Encoder]] = {
    "categorical": _Categorical,
    "numeric": _Numeric,
    "multi": _Multi,
    "sequence": _Sequence,
    "vector": _Vector,
}


def encoder_of(field: Encoded) -> Encoder:
    return _KINDS[field.kind](field)


def flat_ids(column: pa.Array) -> np.ndarray:
    """An encoded column's ids or positions, end to end. A vector is one value, or missing."""
    if pa.types.is_fixed_size_list(column.type):
        firsts = column.flatten().to_numpy()[:: column.type.list_size]
        return np.where(np.isnan(firsts), MISSING, FIRST)
    return values_of(column).to_numpy()
