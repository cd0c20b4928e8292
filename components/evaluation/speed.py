"""Times each model on one request of test rows, as it would be served."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import tensorflow as tf

from fscd.components.io.wire import to_tensor
from fscd.components.serving.export import inputs_for
from fscd.components.serving.inference import RawRows, Served, as_tensors
from fscd.models.serving import signatures
from fscd.models.serving.servable import Items, Servable
from fscd.models.serving.timing import milliseconds
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import Input, Inputs

_ITEM_ID = Input(name="fscd:item", tensor="item", kind="categorical", side="item", wire="int64")


def _columns(rows: RawRows, fields: Sequence[Input], candidates: int) -> dict[str, pa.Array]:
    part = next(rows._replace(size=candidates).wired(fields))
    return {name: own.take(np.arange(candidates) % len(own)) for name, own in part.items()}


def _request(columns: dict[str, pa.Array], fields: Sequence[Input]) -> dict[str, tf.Tensor]:
    tensors = as_tensors(columns, fields)
    return {
        f.name: tensors[f.name][:1] if f.side == "user" else tensors[f.name][None] for f in fields
    }


def of_export(served: Served, rows: RawRows, candidates: int) -> tuple[float, float]:
    fields = served.arguments[served.signature]
    request = _request(_columns(rows, fields, candidates), fields)
    named = {field.tensor: request[field.name] for field in fields}
    return milliseconds(served.signatures[served.signature], named)


def of_baseline(model: Weights, rows: RawRows, candidates: int) -> tuple[float, float]:
    """The same signatures, unsaved. A two-tower model has its item vectors ready."""
    inputs, items = Inputs(fields=inputs_for(model.encoding)), None
    columns = _columns(rows, inputs.fields, candidates)
    if model.spec.two_tower:
        fields = [field.but(in_catalogue=field.side == "item") for field in inputs.fields]
        inputs, ids = inputs.but(fields=fields, item_id=_ITEM_ID), np.arange(candidates)
        table = {f.name: to_tensor(columns[f.name], f) for f in fields if f.in_catalogue}
        items = Items(ids, [{name: own[:1] for name, own in table.items()}, table])
        columns[_ITEM_ID.name] = pa.array(ids)
    servable = Servable(model, inputs, items)
    *_, (name, fields) = signatures.arguments(inputs).items()
    request = _request(columns, fields)
    named = {field.tensor: request[field.name] for field in fields}
    return milliseconds(
        lambda **given: signatures.SIGNATURES[name](
            servable, {f.name: given[f.tensor] for f in fields}
        ),
        named,
    )
