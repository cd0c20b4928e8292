"""Scores raw columns with an exported model, through its `rank` signature."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fscd.components.io import examples, store
from fscd.components.io.columns import is_list, lengths
from fscd.components.io.wire import all_to_wire, to_tensor
from fscd.schemas.artifacts import EXTRA, Inputs

_BATCH_ROWS = 8192
_BATCH_VALUES = 2**22


class Served:
    """A SavedModel as a server would load it."""

    def __init__(self, folder: str) -> None:
        self.fields = store.load(Inputs, f"{folder}/{EXTRA}").fields
        with store.downloaded(folder) as local:
            self._model = tf.saved_model.load(local)

    def score(self, wired: Mapping[str, pa.Array]) -> np.ndarray:
        """Scores columns in their wire types, with each row as a request of one candidate."""
        width = sum(lengths(c).max(initial=1) if is_list(c) else 1 for c in wired.values())
        size = min(_BATCH_ROWS, max(1, _BATCH_VALUES // width))
        scores = [np.empty(0, np.float32)]
        for start in range(0, len(wired[self.fields[0].name]), size):
            tensors = {}
            for field in self.fields:
                values = to_tensor(wired[field.name][start : start + size], field)
                tensors[field.tensor] = tf.constant(
                    values if field.side == "user" else values[:, None]
                )
            scores.append(self._model.signatures["rank"](**tensors)["score"].numpy()[:, 0])
        return np.concatenate(scores)

    def score_split(self, folder: str, split: str, most: int) -> np.ndarray:
        """Scores the first rows of a split of the examples."""
        parts = examples.read_split(folder, split, [field.name for field in self.fields], most)
        return np.concatenate([self.score(all_to_wire(part, self.fields)) for part in parts])
