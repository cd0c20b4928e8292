"""`categorical`: an embedding for each key."""

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.block import Block, Columns, Encode, Setup, Source
from fscd.models.fields.keys import Keys, clean, codes
from fscd.models.grid import Grid
from fscd.schemas import spelling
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
        return _Encoder(self.fields, [self._tables.offset(field.name) for field in self.fields])

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        return self._tables.look_up(self.width, columns["ids"])


class _Encoder(tf.Module):
    """Finds all the fields' ids at once, so that a field adds almost no operation of its own."""

    def __init__(self, fields: Sequence[Encoded], offsets: Sequence[int]) -> None:
        super().__init__()
        self._fields, self._keys = lambda: fields, Keys(fields, offsets)

    def __call__(self, raw: Mapping[str, tf.Tensor]) -> Columns:
        fields = self._fields()
        plain = [place for place, field in enumerate(fields) if _needs_only_trimming(field)]
        others = [place for place in range(len(fields)) if place not in plain]
        ids = [self._of_text([raw[fields[i].name] for i in plain], plain)] if plain else []
        if others:
            found = tf.stack([codes(clean(raw[fields[i].name], fields[i])) for i in others])
            ids.append(self._keys(found, np.array(others)[:, None]))
        in_order = tf.gather(tf.concat(ids, 0), np.argsort(plain + others)) if ids[1:] else ids[0]
        return {"ids": tf.transpose(in_order)}

    def _of_text(self, columns: Sequence[tf.Tensor], places: Sequence[int]) -> tf.Tensor:
        """Trimming costs more than a look-up, so only the text that isn't found gets trimmed."""
        text, field = tf.stack(columns), np.array(places)[:, None]
        ids = self._keys(codes(text), field)
        unseen = tf.where(ids == self._keys.unseen(field))
        trimmed = tf.strings.strip(tf.gather_nd(text, unseen))
        again = self._keys(codes(trimmed), tf.gather(places, unseen[:, 0]))
        return tf.tensor_scatter_nd_update(ids, unseen, again)


def _needs_only_trimming(field: Encoded) -> bool:
    return field.wire == "bytes" and field.cleaned and not spelling.rewrites(field)
