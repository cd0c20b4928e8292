"""`categorical`: an embedding for each key."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.block import Block, Columns, Encode, Setup, Source
from fscd.models.fields.keys import Keys
from fscd.models.grid import Grid
from fscd.schemas.encoding import Encoded


class Categorical(Block):
    SKIPS = True

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        self._tables = setup.tables

    def pack(self, source: Source) -> Columns:
        columns = [source(field.name, self.per_request) for field in self.fields]
        ids = np.empty((len(columns), len(columns[0])), np.int32)
        for own, column, field in zip(ids, columns, self.fields, strict=True):
            np.add(column, np.int32(self._tables.offset(field.name)), out=own, casting="unsafe")
        return {"ids": ids.T.copy()}

    def encoder(self) -> Encode:
        return _Encoder({f.name: Keys(f, self._tables.offset(f.name)) for f in self.fields})

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        return self._tables.look_up(self.width, columns["ids"])


class _Encoder(tf.Module):
    def __init__(self, keys: Mapping[str, Keys]) -> None:
        super().__init__()
        self._names, self._keys = tuple(keys), list(keys.values())

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> Columns:
        ids = [keys(raw[name]) for name, keys in zip(self._names, self._keys, strict=True)]
        return {"ids": tf.stack(ids, axis=1)}
