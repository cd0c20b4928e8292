"""Catalogue: builds an item table into the model, so that callers send only item ids."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import examples as examples_io
from fscd.components.io import sources, store
from fscd.components.io.columns import values_of
from fscd.components.io.readers import Reader
from fscd.components.io.tables import wire_blocks
from fscd.components.io.weights import load_model
from fscd.components.io.wire import all_to_wire, to_tensor, wire_of
from fscd.components.serving.export import export
from fscd.components.transform import sides
from fscd.components.transform.encoder import Encoder
from fscd.models.model import Ranker
from fscd.models.serving.signatures import Items, tensor_names
from fscd.schemas.artifacts import (
    EXTRA,
    MEASURED_MODEL,
    SAVED_MODEL,
    SOURCE,
    Examples,
    Input,
    Inputs,
    Rates,
    TableRates,
)
from fscd.schemas.config.deployment import Catalogue
from fscd.schemas.encoding import FIRST, MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError, listing, suggestion

_CHECKED_ROWS = 500_000
_BATCH_ROWS = 8192


def run(model: str, examples: str, out: str, catalogue: Catalogue, network: str) -> None:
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
    table = read_table(catalogue.path, inputs)
    for name in (SAVED_MODEL, MEASURED_MODEL):
        if store.exists(f"{model}/{name}"):
            source = load_model(f"{model}/{name}/{SOURCE}", network)
            rebuild(source, inputs.but(notes=notes), table, f"{out}/{name}")
    store.save(_beside_the_log(source.encoding, inputs, table, examples), out)


def read_table(path: str, inputs: Inputs) -> dict[str, pa.Array]:
    """The item ids and the catalogue's fields, in their wire types."""
    item_id = inputs.item_id
    assert item_id
    fields = [item_id, *(f for f in inputs.fields if f.in_catalogue and f.name != item_id.name)]
    blocks = list(wire_blocks(_readers(path, item_id.name, inputs), fields, "catalogue"))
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


def rebuild(model: Ranker, inputs: Inputs, table: dict[str, pa.Array], out: str) -> None:
    """Exports a model again with this item table. It takes no training, and no log."""
    item_id = inputs.item_id
    assert item_id
    items = Items(to_tensor(table[item_id.name], item_id), _batches(table, inputs))
    fields = model.encoding.only(table.keys() - {item_id.name}).fields
    rates = {field.name: _rates(field, table[field.name]) for field in fields}
    export(model, inputs.but(table_rates=rates), out, items)


def _beside_the_log(
    encoding: Encoding, inputs: Inputs, table: dict[str, pa.Array], examples: str
) -> TableRates:
    assert inputs.item_id
    item_id = inputs.item_id.name
    logged = _sample(examples, "test", [f for f in inputs.all_fields if f.name in table])
    row = pc.index_in(logged[item_id], table[item_id])
    known, row = row.is_valid(), row.drop_null()
    fields = encoding.only(table.keys() - {item_id}).fields if len(row) else []
    return TableRates(
        rows=len(row),
        in_table={f.name: _rates(f, table[f.name].take(row)) for f in fields},
        in_log={f.name: _rates(f, logged[f.name].filter(known)) for f in fields},
    )


def _sample(examples: str, split: str, fields: Sequence[Input]) -> dict[str, pa.Array]:
    names = [field.name for field in fields]
    parts = list(examples_io.read_split(examples, split, names, _CHECKED_ROWS))
    return all_to_wire({n: pa.concat_arrays([part[n] for part in parts]) for n in names}, fields)


def _rates(field: Encoded, values: pa.Array) -> Rates:
    """A number counts as unseen in the first and last buckets, where one in a new unit lands."""
    ids = values_of(Encoder(field)(values)).to_numpy()
    unseen = [FIRST, field.size - 1] if field.kind == "numeric" else [UNSEEN]
    return Rates(missing=np.sum(ids == MISSING) / len(values), unseen=np.isin(ids, unseen).mean())


def _readers(table: str, item_id: str, inputs: Inputs) -> list[Reader]:
    dialect = inputs.dialect.but(columns=None, separator=None)
    anchors = [item_id, *(field.name for field in inputs.fields)]
    return [Reader(s, dialect, anchors, item_id) for s in sources.find(table, "catalogue.path")]


def _batches(table: dict[str, pa.Array], inputs: Inputs) -> Iterator[dict[str, np.ndarray]]:
    """An unknown item, and then the table's."""
    fields = [field for field in inputs.all_fields if field.name in table]
    yield {f.name: to_tensor(pa.nulls(1, table[f.name].type), f) for f in fields}
    for start in range(0, len(table[fields[0].name]), _BATCH_ROWS):
        yield {f.name: to_tensor(table[f.name][start : start + _BATCH_ROWS], f) for f in fields}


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
    wired = _sample(examples, "train", [item_id, *(f for f in inputs.fields if f.in_catalogue)])
    return [
        f"{name!r} varies per item in the log (see {item_id.name} {key}), but the catalogue holds "
        "one value. If it changes often, remove it from the table to make it an input."
        for name, key in sides.examine(wired[item_id.name], wired).varying.items()
    ]
