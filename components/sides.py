"""Whether a field keeps one value within each request, or for each item."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import as_text, flags, is_list


class Repeats:
    """The pairs of rows that have the same value in a key column."""

    def __init__(self, keys: pa.Array) -> None:
        hashes = key_hashes([keys])
        order = np.argsort(hashes, kind="stable")
        same = (hashes[order[1:]] == hashes[order[:-1]]) & (hashes[order[1:]] != 0)
        self._keys, self._rows = keys, (pa.array(order[:-1][same]), pa.array(order[1:][same]))

    def __len__(self) -> int:
        return len(self._rows[0])

    def varying(self, values: pa.Array) -> str | None:
        """A key under which the values differ, if there is one. Missing counts as a value."""
        values = as_text(values) if is_list(values) else values
        one, other = (values.take(rows) for rows in self._rows)
        differ = flags(pc.not_equal(one, other)) | flags(pc.xor(one.is_null(), other.is_null()))
        return str(self._keys[self._rows[0][differ.argmax()].as_py()]) if differ.any() else None
