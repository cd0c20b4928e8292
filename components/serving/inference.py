"""Scores raw columns with an exported model, through the signatures that callers use."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fscd.components.io import examples, store
from fscd.components.io.columns import is_list, lengths
from fscd.components.io.wire import all_to_wire, to_tensor
from fscd.components.release import bundles
from fscd.components.serving import safe_ops
from fscd.models.serving.signatures import arguments
from fscd.schemas.artifacts import EXTRA, Inputs

_BATCH_ROWS = 8192
_BATCH_VALUES = 2**22


class Served:
    """A SavedModel as a server would load it.

    Attributes:
        signature: The one that callers use, which is `rank_catalogue` where there is a catalogue.
    """

    def __init__(self, folder: str) -> None:
        self.inputs = store.load(Inputs, f"{folder}/{EXTRA}")
        self.arguments = arguments(self.inputs)
        self.signature = list(self.arguments)[-1]
        with store.downloaded(folder) as local:
            bundles.refuse_unloadable(local)
            safe_ops.check(local)
            self._model = tf.saved_model.load(local)

    def call(self, signature: str, wired: Mapping[str, pa.Array]) -> dict[str, np.ndarray]:
        """The outputs for columns in their wire types, with each row as a request of its own."""
        fields = self.arguments[signature]
        width = sum(lengths(c).max(initial=1) if is_list(c) else 1 for c in wired.values())
        size = min(_BATCH_ROWS, max(1, _BATCH_VALUES // width))
        batches = []
        for start in range(0, max(1, len(wired[fields[0].name])), size):
            tensors = {}
            for field in fields:
                values = to_tensor(wired[field.name][start : start + size], field)
                tensors[field.tensor] = tf.constant(
                    values if field.side == "user" else values[:, None],
                    tf.string if field.wire == "bytes" else None,
                )
            batches.append(self._model.signatures[signature](**tensors))
        return {name: np.concatenate([own[name] for own in batches])[:, 0] for name in batches[0]}

    def score(self, wired: Mapping[str, pa.Array]) -> np.ndarray:
        return self.call("rank", wired)["score"]

    def call_on_split(
        self, folder: str, split: str, most: int, signature: str | None = None
    ) -> dict[str, np.ndarray]:
        """The outputs for the first rows of a split of the examples."""
        signature = signature or self.signature
        fields = self.arguments[signature]
        parts = examples.read_split(folder, split, [field.name for field in fields], most)
        outputs = [self.call(signature, all_to_wire(part, fields)) for part in parts]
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
