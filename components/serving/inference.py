"""Scores raw columns with an exported model, through the signatures that callers use."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fscd.components.io import examples, store
from fscd.components.io.columns import lengths
from fscd.components.io.wire import all_to_wire, to_tensor
from fscd.components.release import bundles
from fscd.components.serving import safe_ops
from fscd.models.fields.keys import DTYPES
from fscd.models.serving.signatures import arguments
from fscd.schemas.artifacts import EXTRA, Examples, Input, Inputs

_BATCH_ROWS = 8192
_BATCH_VALUES = 2**22


class RawRows(NamedTuple):
    """The first rows of some parts of the examples."""

    folder: str
    parts: Mapping[str, int]
    size: int

    def stored(self, names: Sequence[str]) -> Iterator[dict[str, pa.Array]]:
        described, left = store.load(Examples, self.folder), self.size
        for part, rows in self.parts.items():
            if left > 0:
                columns = examples.read_part(f"{self.folder}/{part}.parquet", described, names)
                yield {name: column[:left] for name, column in columns.items()}
            left -= rows

    def wired(self, fields: Sequence[Input]) -> Iterator[dict[str, pa.Array]]:
        return (all_to_wire(part, fields) for part in self.stored([f.name for f in fields]))


def as_tensors(wired: Mapping[str, pa.Array], fields: Sequence[Input]) -> dict[str, tf.Tensor]:
    return {f.name: tf.constant(to_tensor(wired[f.name], f), DTYPES[f.wire]) for f in fields}


class Served:
    """A SavedModel as a server would load it.

    Attributes:
        signature: The one that callers use, which is `rank_catalogue` where there is a catalogue.
        front: The graph of a stock Transform, if the model holds one.
    """

    def __init__(self, folder: str) -> None:
        self.inputs = store.load(Inputs, f"{folder}/{EXTRA}")
        self.arguments = arguments(self.inputs)
        self.signature = list(self.arguments)[-1]
        with store.downloaded(folder) as local:
            bundles.refuse_unloadable(local)
            safe_ops.check(local)
            self._model = tf.saved_model.load(local)
        self.signatures = self._model.signatures
        self.front = getattr(self._model, "front", None)

    def call(self, signature: str, wired: Mapping[str, pa.Array]) -> dict[str, np.ndarray]:
        """The outputs for columns in their wire types, with each row as a request of its own."""
        fields = self.arguments[signature]
        width = sum(
            f.length or (lengths(wired[f.name]).max(initial=1) if f.is_list else 1) for f in fields
        )
        size = min(_BATCH_ROWS, max(1, _BATCH_VALUES // width))
        batches = []
        for start in range(0, max(1, len(wired[fields[0].name])), size):
            rows = {field.name: wired[field.name][start : start + size] for field in fields}
            tensors = as_tensors(rows, fields)
            batches.append(
                self.signatures[signature](
                    **{
                        f.tensor: tensors[f.name] if f.side == "user" else tensors[f.name][:, None]
                        for f in fields
                    }
                )
            )
        return {name: np.concatenate([own[name] for own in batches])[:, 0] for name in batches[0]}

    def call_on(self, rows: RawRows, signature: str | None = None) -> dict[str, np.ndarray]:
        signature = signature or self.signature
        outputs = [self.call(signature, part) for part in rows.wired(self.arguments[signature])]
        return {name: np.concatenate([own[name] for own in outputs]) for name in outputs[0]}

    def item_ids(self) -> pa.Array:
        """The catalogue's ids."""
        assert self.inputs.item_id
        is_text = self.inputs.item_id.wire == "bytes"
        ids, _ = tf.raw_ops.LookupTableExportV2(
            table_handle=self._model._item_rows.resource_handle,
            Tkeys=tf.string if is_text else tf.int64,
            Tvalues=tf.int32,
        )
        return pa.array(ids.numpy(), pa.string() if is_text else pa.int64())
