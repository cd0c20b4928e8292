"""Applies the encoding in Arrow. `models/fields/` holds its twins in TensorFlow."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import columns
from fscd.components.io.columns import flags, is_list, lengths
from fscd.components.io.wire import WIRE_TYPES
from fscd.models.fields.positions import positions
from fscd.schemas.encoding import FIRST, MISSING, UNSEEN, Encoded


class Encoder:
    """Turns a field's wire values into its ids. A multi field's empty list becomes `[MISSING]`."""

    def __init__(self, field: Encoded) -> None:
        self.field = field
        self.keys = pa.array(field.keys, pa.string()).cast(WIRE_TYPES[field.wire])
        self.dtype = np.min_scalar_type(field.size)

    def __call__(self, values: pa.Array) -> pa.Array:
        if not is_list(values):
            return pa.array(self._ids(values))
        sizes = lengths(values)
        ids = np.insert(self._ids(values.flatten()), np.cumsum(sizes)[sizes == 0], MISSING)
        return columns.lists_of(pa.array(ids), np.maximum(sizes, 1))

    def _ids(self, values: pa.Array) -> np.ndarray:
        if self.field.kind == "numeric":
            found = positions(self.field, values.fill_null(0).to_numpy().astype(np.float32))
            return np.where(flags(values.is_valid()), found, np.float32(MISSING))
        ids = FIRST + pc.index_in(values, self.keys).fill_null(UNSEEN - FIRST).to_numpy()
        return np.where(flags(values.is_valid()), ids, MISSING).astype(self.dtype)
