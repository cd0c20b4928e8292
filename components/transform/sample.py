"""The first rows of the examples, for what a column's profile can't tell.

Every part is a uniform sample of whole requests, in an order that doesn't depend on the files.
"""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import Cells, key_hashes
from fscd.components.io.examples import all_splits, read_part, read_split
from fscd.components.transform import outcome
from fscd.schemas.artifacts import Examples

_ROWS = 50_000
_CELLS = 2**22


class Sample:
    """Some columns, with the label and the request. Each split is read when it is first needed."""

    def __init__(self, folder: str, examples: Examples, names: Sequence[str]) -> None:
        self.folder, self.examples = folder, examples
        data = examples.data
        self._names = [*names, *filter(None, [data.main_label or data.ranker_score, data.request])]
        self._outcomes: dict[str, np.ndarray] = {}

    @functools.cached_property
    def train(self) -> dict[str, pa.Array]:
        return self._read("train")

    @functools.cached_property
    def validation(self) -> dict[str, pa.Array]:
        return self._read("validation")

    @functools.cached_property
    def origins(self) -> list[dict[str, pa.Array]]:
        """Training rows of the log, and of the lists beside it, whose files may differ in form."""
        has_both = len(self.examples.data.origins) > 1
        return [self.train, self._read("train", lists=True)] if has_both else [self.train]

    @functools.cached_property
    def requests(self) -> np.ndarray:
        """A hash of each training row's request, or 0 if it has none."""
        return key_hashes([self.train[self.examples.data.request or ""]])

    def outcome(self, split: str) -> np.ndarray:
        """Each row's outcome, as `outcome.py` defines it."""
        if split not in self._outcomes:
            data, columns = self.examples.data, getattr(self, split)
            values = Cells(columns[data.main_label or data.ranker_score]).number
            self._outcomes[split] = (
                outcome.of_label(values, self.examples)
                if data.labels
                else outcome.of_lists(values, key_hashes([columns[data.request]]))
            )
        return self._outcomes[split]

    def _read(self, split: str, lists: bool = False) -> dict[str, pa.Array]:
        rows = min(_ROWS, _CELLS // len(self._names))
        parts = list(read_split(self.folder, split, self._names, rows, lists))
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in self._names}

    def occurs(self, text: str, name: str) -> bool:
        """Whether some text is part of any cell of a plain column, in all the examples."""
        parts = (
            read_part(f"{self.folder}/{part}.parquet", self.examples, [name])[name]
            for split in all_splits(self.examples)
            for part in split.parts
        )
        return any(pc.match_substring(part, text).true_count for part in parts)
