"""Reads an item table, and exports a model with it."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import sources
from fscd.components.io.columns import values_of
from fscd.components.io.readers import Reader
from fscd.components.io.tables import wire_blocks
from fscd.components.io.wire import to_tensor
from fscd.components.serving.export import export
from fscd.components.transform.encoder import encoder_of
from fscd.models.serving.servable import Items
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import (
    Inputs,
    Rates,
)
from fscd.schemas.encoding import FIRST, UNSEEN, Encoded
from fscd.schemas.errors import InputError, listing

_BATCH_ROWS = 8192


def read_table(path: str, inputs: Inputs) -> dict[str, pa.Array]:
    """The item ids and the catalogue's fields, in their wire types."""
    item_id = inputs.item_id
    assert item_id
    fields = [item_id, *(f for f in inputs.fields if f.in_catalogue and f.name != item_id.name)]
    blocks = list(wire_blocks(readers_of(path, item_id.name, inputs), fields, "catalogue"))
    if not blocks:
        raise InputError(f"catalogue: {path} holds no rows.")
    table = {name: pa.concat_arrays([block[name] for block in blocks]) for name in blocks[0]}
    ids = table[item_id.name]
    if ids.null_count:
        row = pc.index(ids.is_null(), True).as_py() + 1
        raise InputError(f"catalogue: row {row} of {path} has no {item_id.name!r}. Fill it in.")
    counts = pc.value_counts(ids)
    if twice := counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist():
        raise InputError(f"catalogue: {path} has several rows for {listing(twice)}. Keep one each.")
    return table


def rebuild(
    model: Weights, inputs: Inputs, table: dict[str, pa.Array], out: str, front: Any = None
) -> None:
    """Exports a model again with this item table. It takes no training, and no log."""
    if inputs.raw_features and not front:
        raise InputError(
            "The model holds the graph of your Transform, and its catalogue holds that "
            "Transform's outputs. Run your TFX pipeline again with the new table."
        )
    item_id = inputs.item_id
    assert item_id
    items = Items(to_tensor(table[item_id.name], item_id), _batches(table, inputs))
    fields = model.encoding.only(table.keys() - {item_id.name}).fields
    found = {field.name: rates(field, table[field.name]) for field in fields}
    export(model, inputs.but(table_rates=found), out, items, front)


def rates(field: Encoded, values: pa.Array) -> Rates:
    """A number counts as unseen in the first and last buckets, where one in a new unit lands."""
    missing = values.null_count / len(values)
    if field.kind == "vector":
        return Rates(missing=missing, unseen=0)
    ids = values_of(encoder_of(field)(values)).to_numpy()
    last = field.size - (3 if field.interpolated else 1)
    is_outer = (ids >= FIRST) & ((ids < FIRST + 1) | (ids >= last))
    return Rates(
        missing=missing, unseen=np.mean(is_outer if field.kind == "numeric" else ids == UNSEEN)
    )


def readers_of(table: str, item_id: str, inputs: Inputs) -> list[Reader]:
    dialect = inputs.dialect.but(columns=None, separator=None)
    anchors = [item_id, *(field.name for field in inputs.fields)]
    return [Reader(s, dialect, anchors, item_id) for s in sources.find(table, "catalogue.path")]


def _batches(table: dict[str, pa.Array], inputs: Inputs) -> Iterator[dict[str, np.ndarray]]:
    """An unknown item, and then the table's."""
    fields = [field for field in inputs.all_fields if field.name in table]
    yield {f.name: to_tensor(pa.nulls(1, table[f.name].type), f) for f in fields}
    for start in range(0, len(table[fields[0].name]), _BATCH_ROWS):
        yield {f.name: to_tensor(table[f.name][start : start + _BATCH_ROWS], f) for f in fields}
