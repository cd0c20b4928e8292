"""Finds values among a field's keys, in a time that doesn't grow with the number of keys."""

import functools

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

_KEYS_PER_VALUE = 4
"""Up to here, Arrow's table of all the keys is the quicker way."""


class KeyIndex:
    """Arrow builds a hash table for each look-up, so a long key list is first narrowed down."""

    def __init__(self, keys: pa.Array) -> None:
        self._keys = keys

    def places(self, values: pa.Array) -> pa.Array:
        """Each value's place among the keys, or null."""
        if len(self._keys) <= _KEYS_PER_VALUE * len(values):
            return pc.index_in(values, self._keys)
        hashes, order = self._by_hash
        found = np.searchsorted(hashes[:-1], np.sort(_hashes(values.drop_null())))
        near = pa.array(order[found])
        return near.take(pc.index_in(values, self._keys.take(near)))

    @functools.cached_property
    def _by_hash(self) -> tuple[np.ndarray, np.ndarray]:
        """The keys' hashes in rising order, and the place of each."""
        hashes = _hashes(self._keys)
        order = np.argsort(hashes).astype(np.int32)
        return hashes[order], order


def _hashes(values: pa.Array) -> np.ndarray:
    return pd.util.hash_array(values.to_numpy(zero_copy_only=False), categorize=False)
