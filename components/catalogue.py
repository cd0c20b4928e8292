"""Catalogue: builds an item table into the model, so that callers send only item ids."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components import sides
from fscd.components.export import export
from fscd.components.io import examples as examples_io
from fscd.components.io import sources, store
from fscd.components.io.readers import Reader
from fscd.components.io.tables import wire_blocks
from fscd.components.io.weights import load_model
from fscd.components.io.wire import all_to_wire, to_tensor, wire_of
from fscd.models.signatures import Items, tensor_names
from fscd.schemas.artifacts import EXTRA, SAVED_MODEL, SOURCE, Examples, Input, Inputs
from fscd.schemas.deployment import Catalogue
from fscd.schemas.errors import InputError, listing, suggestion

_CHECKED_ROWS = 500_000
_BATCH_ROWS = 8192


def run(model: str, examples: str, out: str, catalogue: Catalogue) -> None:
    """Looks up every selected item field that the table has. The others stay inputs."""
    inputs = store.load(Inputs, f"{model}/{SAVED_MODEL}/{EXTRA}")
    readers = _readers(catalogue.path, catalogue.id, inputs)
    readers[0].require([("catalogue.id", catalogue.id)])
    columns = readers[0].names() or [n for _, t in readers[0].tables() for n in t.column_names]
    fields = [
        field.but(
            in_catalogue=field.name == catalogue.id
            or (field.side == "item" and field.name in columns)
        )
        for field in inputs.fields
    ]
    item_id = _item_id(catalogue.id, fields, store.load(Examples, examples))
    inputs = inputs.but(fields=fields, item_id=item_id)
    notes = [*inputs.notes, *_varying(inputs, item_id, examples)]
    if not any(field.in_catalogue for field in fields):
        notes.append("The catalogue has none of the selected item fields, so it only checks ids.")
    rebuild(
        f"{model}/{SAVED_MODEL}", inputs.but(notes=notes), catalogue.path, f"{out}/{SAVED_MODEL}"
    )


def rebuild(saved_model: str, inputs: Inputs, table: str, out: str) -> None:
    """Exports a model again with this item table. It takes no training, and no log."""
    item_id = inputs.item_id
    assert item_id
    fields = [f for f in inputs.fields if f.in_catalogue and f.name != item_id.name]
    blocks = list(
        wire_blocks(_readers(table, item_id.name, inputs), [item_id, *fields], "catalogue")
    )
    if not blocks:
        raise InputError(f"catalogue: {table} holds no rows.")
    ids = pa.concat_arrays([block[item_id.name] for block in blocks])
    if ids.null_count:
        row = pc.index(ids.is_null(), True).as_py() + 1
        raise InputError(f"catalogue: row {row} of {table} has no {item_id.name!r}. Fill it in.")
    counts = pc.value_counts(ids)
    if twice := counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist():
        raise InputError(
            f"catalogue: {table} has several rows for {listing(twice)}. Keep one each."
        )
    items = Items(to_tensor(ids, item_id), _batches(blocks, [item_id, *fields]))
    export(load_model(f"{saved_model}/{SOURCE}"), inputs, out, items)


def _readers(table: str, item_id: str, inputs: Inputs) -> list[Reader]:
    dialect = inputs.dialect.but(columns=None, separator=None)
    anchors = [item_id, *(field.name for field in inputs.fields)]
    return [Reader(s, dialect, anchors, item_id) for s in sources.find(table, "catalogue.path")]


def _batches(
    blocks: list[dict[str, pa.Array]], fields: Sequence[Input]
) -> Iterator[dict[str, np.ndarray]]:
    unknown = {name: pa.nulls(1, column.type) for name, column in blocks[0].items()}
    for block in itertools.chain([unknown], blocks):
        for start in range(0, len(block[fields[0].name]), _BATCH_ROWS):
            yield {f.name: to_tensor(block[f.name][start : start + _BATCH_ROWS], f) for f in fields}


def _item_id(name: str, fields: Sequence[Input], examples: Examples) -> Input:
    if name not in examples.columns:
        hint = suggestion(name, examples.columns)
        raise InputError(f"catalogue.id: the log has no column {name!r}. {hint}")
    tensor = tensor_names([*(field.tensor for field in fields), name])[name]
    wire = wire_of("categorical", examples.columns[name])
    plain = Input(name=name, kind="categorical", side="item", wire=wire, tensor=tensor)
    plain = plain.but(cleaned=fields[0].cleaned)
    item_id = next((field for field in fields if field.name == name), plain)
    if item_id.kind != "categorical" or item_id.side == "user" or item_id.wire == "float":
        raise InputError(
            f"catalogue.id: {name!r} must be a categorical item field of text or integers."
        )
    return item_id


def _varying(inputs: Inputs, item_id: Input, examples: str) -> list[str]:
    """Names the catalogue's fields that a sample of the log shows to change for one item."""
    fields = [field for field in inputs.fields if field.in_catalogue]
    names = [item_id.name, *(field.name for field in fields)]
    parts = list(examples_io.read_split(examples, "train", names, _CHECKED_ROWS))
    columns = {name: pa.concat_arrays([part[name] for part in parts]) for name in names}
    wired = all_to_wire(columns, fields)
    return [
        f"{name!r} varies per item in the log (see {item_id.name} {key}), but the catalogue holds "
        "one value. If it changes often, remove it from the table to make it an input."
        for name, key in sides.examine(columns[item_id.name], wired).varying.items()
    ]
