"""Catalogue: builds an item table into the model, so that callers send only item ids."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import examples as examples_io
from fscd.components.io import store
from fscd.components.io.weights import runnable
from fscd.components.io.wire import all_to_wire, wire_of
from fscd.components.serving.inference import Served
from fscd.components.serving.item_table import rates, read_table, readers_of, rebuild
from fscd.components.transform import sides
from fscd.models.serving.signatures import tensor_names
from fscd.schemas.artifacts import (
    EXTRA,
    MEASURED_MODEL,
    SAVED_MODEL,
    SOURCE,
    Examples,
    Input,
    Inputs,
    TableRates,
)
from fscd.schemas.config.deployment import Catalogue
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError, suggestion

_CHECKED_ROWS = 500_000


def run(model: str, examples: str, out: str, catalogue: Catalogue, network: str) -> None:
    """Looks up every selected item field that the table has. The others stay inputs."""
    inputs = store.load(Inputs, f"{model}/{SAVED_MODEL}/{EXTRA}")
    readers = readers_of(catalogue.path, catalogue.id, inputs)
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
            source = runnable(f"{model}/{name}/{SOURCE}", network)
            front = Served(f"{model}/{name}").front if inputs.raw_features else None
            rebuild(source, inputs.but(notes=notes), table, f"{out}/{name}", front)
    store.save(_beside_the_log(source.encoding, inputs, table, examples), out)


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
        in_table={f.name: rates(f, table[f.name].take(row)) for f in fields},
        in_log={f.name: rates(f, logged[f.name].filter(known)) for f in fields},
    )


def _sample(examples: str, split: str, fields: Sequence[Input]) -> dict[str, pa.Array]:
    names = [field.name for field in fields]
    parts = list(examples_io.read_split(examples, split, names, _CHECKED_ROWS))
    return all_to_wire({n: pa.concat_arrays([part[n] for part in parts]) for n in names}, fields)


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
