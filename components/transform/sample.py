"""The first rows of the examples, for what a column's profile can't tell.

Every part is a uniform sample of whole requests, in an order that doesn't depend on the files.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import key_hashes
from fscd.components.io.examples import read_split
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import SPLITS

_ROWS = 50_000
_CELLS = 2**22


class Sample:
    """Some columns, with the label and the request. Each split is read when it is first needed."""

    def __init__(self, folder: str, examples: Examples, names: Sequence[str]) -> None:
        self.folder, self.examples = folder, examples
        self._names = [*names, *filter(None, [examples.data.label, examples.data.request])]

    @functools.cached_property
    def train(self) -> dict[str, pa.Array]:
        return self._read("train")

    @functools.cached_property
    def validation(self) -> dict[str, pa.Array]:
        return self._read("validation")

    @functools.cached_property
    def requests(self) -> np.ndarray:
        """A hash of each training row's request, or 0 if it has none."""
        return key_hashes([self.train[self.examples.data.request or ""]])

    def _read(self, split: str) -> dict[str, pa.Array]:
        rows = min(_ROWS, _CELLS // len(self._names))
        parts = list(read_split(self.folder, split, self._names, rows))
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in self._names}

    def occurs(self, text: str, name: str) -> bool:
        """Whether some text is part of any cell of a plain column, in the whole log."""
        parts = (
            part[name]
            for split in SPLITS
            for part in read_split(self.folder, split, [name], self.examples.splits[split].rows)
        )
        return any(pc.match_substring(part, text).true_count for part in parts)
