"""Every signature of the exported model. They share one scoring path, so they agree.

| Signature         | Takes                                      | Gives                   |
|-------------------|--------------------------------------------|-------------------------|
| `serving_default` | `examples`: serialized tf.Examples `[B]`   | `score` `[B]`           |
| `rank`            | user fields `[B]`, all others `[B, N]`     | `score` `[B, N]`        |
| `rank_catalogue`  | the same, with ids for catalogue fields    | and `unknown_item`      |

A multi field has one more dimension, padded with the missing value. Every signature reads text by
the rule in `schemas/spelling.py`.
"""

import keyword
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fscd.models.fields.encoder import DTYPES, clean, lookup_table, missing_value
from fscd.models.model import Ranker
from fscd.models.serving.partial_sums import Share, finish
from fscd.schemas.artifacts import Input, Inputs
from fscd.schemas.encoding import MISSING_ON_THE_WIRE

Columns = Mapping[str, tf.Tensor]

_WARM_UP_CANDIDATES = 100


class Items(NamedTuple):
    """A catalogue: ids, and its fields' values for an unknown item and then for each id."""

    ids: Any
    batches: Iterable[Mapping[str, Any]]


def tensor_names(names: Sequence[str]) -> dict[str, str]:
    """A name that TensorFlow accepts for each field, which is its own where that is possible.

    >>> tensor_names(["age", "emp.var.rate", "class", "1st"])
    {'age': 'age', 'emp.var.rate': 'emp_var_rate', 'class': 'f_class', '1st': 'f_1st'}
    """

    def is_valid(name: str) -> bool:
        reserved = keyword.iskeyword(name.lower()) or name.lower() == "self"
        return bool(re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)) and not reserved

    tensors: dict[str, str] = {}
    taken = set()  # In lower case, since TensorFlow can't tell `A` from `a`.
    for name in sorted(set(names), key=lambda name: (not is_valid(name), name)):
        tensor = re.sub("[^A-Za-z0-9_]", "_", name)
        tensor = tensor if is_valid(tensor) else f"f_{tensor}"
        while tensor.lower() in taken:
            tensor += "_"
        tensors[name] = tensor
        taken.add(tensor.lower())
    return {name: tensors[name] for name in names}


def arguments(inputs: Inputs) -> dict[str, list[Input]]:
    """The inputs of each signature that takes columns."""
    taken = {"rank": inputs.fields}
    if inputs.item_id:
        live = [field for field in inputs.fields if not field.in_catalogue]
        taken["rank_catalogue"] = [*live, inputs.item_id]
    return taken


class Servable(tf.Module):
    """What is saved: look-up tables, weights and `signatures`, and no Python."""

    def __init__(self, model: Ranker, inputs: Inputs, items: Items | None = None) -> None:
        super().__init__()
        self._parts = lambda: (model, inputs)  # A closure keeps them out of the SavedModel.
        self._weights = list(model.network.weights)
        names: dict[str, list[str]] = {"user": [], "live": [], "catalogue": []}
        for field in inputs.fields:
            own = "catalogue" if field.in_catalogue else "live"
            names["user" if field.side == "user" else own].append(field.name)
        self._shares = {part: Share(model, own) for part, own in names.items() if own}
        if items:
            self._item_rows = lookup_table(tf.constant(items.ids), np.arange(len(items.ids)) + 1, 0)
        if items and names["catalogue"]:
            stored = [self._shares["catalogue"](_constants(batch)) for batch in items.batches]
            self._item_shares = tf.Variable(tf.concat(stored, axis=0), trainable=False)

    def _score(self, columns: Columns, item_rows: tf.Tensor | None = None) -> tf.Tensor:
        model, inputs = self._parts()
        per_candidate = [
            columns[f.name] for f in inputs.fields if f.side != "user" and f.name in columns
        ]
        shape = tf.shape(per_candidate[0] if item_rows is None else item_rows)[:2]
        shares = {}
        for part, share in self._shares.items():
            if part == "catalogue" and item_rows is not None:
                values = tf.gather(self._item_shares, item_rows)
            else:
                values = share(columns)
            count = 1 if part == "user" else shape[1]
            shares[share.places] = tf.reshape(values, [shape[0], count, values.shape[-1]])
        return finish(model, shares, shape)

    def _serving_default(self, columns: Columns) -> dict[str, tf.Tensor]:
        parsed = _parse(columns["examples"], self._parts()[1].fields)
        return {"score": self._score(parsed)[:-1, 0]}

    def _rank(self, columns: Columns) -> dict[str, tf.Tensor]:
        return {"score": self._score(columns)}

    def _rank_catalogue(self, columns: Columns) -> dict[str, tf.Tensor]:
        item_id = self._parts()[1].item_id
        assert item_id
        rows = self._item_rows.lookup(clean(columns[item_id.name], item_id))
        return {"score": self._score(columns, rows), "unknown_item": rows == 0}

    def signatures(self) -> dict[str, Any]:
        specs = {"serving_default": {"examples": tf.TensorSpec([None], tf.string, "examples")}}
        for name, fields in arguments(self._parts()[1]).items():
            specs[name] = {
                f.name: tf.TensorSpec([None] * len(_sample_shape(f)), DTYPES[f.wire], f.tensor)
                for f in fields
            }
        return {name: _trace(getattr(self, f"_{name}"), own) for name, own in specs.items()}


def warm_up_inputs(inputs: Inputs) -> dict[str, dict[str, tf.Tensor]]:
    """A request for each signature in which every value is missing, so it holds no one's data."""
    # A server refuses to load a model whose warm-up batch is larger than its own batches.
    requests = {"serving_default": {"examples": tf.constant([b""])}}
    for name, fields in arguments(inputs).items():
        requests[name] = {f.tensor: tf.fill(_sample_shape(f), missing_value(f)) for f in fields}
    return requests


def _sample_shape(field: Input) -> list[int]:
    return [1] + [_WARM_UP_CANDIDATES] * (field.side != "user") + [1] * (field.kind == "multi")


def _constants(columns: Mapping[str, Any]) -> Columns:
    return {name: tf.constant(values) for name, values in columns.items()}


def _trace(function: Callable[[Columns], Any], specs: Mapping[str, tf.TensorSpec]) -> Any:
    def signature(**tensors: tf.Tensor) -> Any:
        return function({name: tensors[spec.name] for name, spec in specs.items()})

    by_tensor = {spec.name: spec for spec in specs.values()}
    return tf.function(signature, autograph=False).get_concrete_function(**by_tensor)


def _parse(examples: tf.Tensor, fields: Sequence[Input]) -> Columns:
    """The columns that `rank` takes, with each example as a request of one candidate.

    One more example follows the others. It has a value for every feature, so no column is empty.
    """
    filler = tf.train.Example()
    for field in fields:
        values = getattr(filler.features.feature[field.name], f"{field.wire}_list")
        values.value.append(MISSING_ON_THE_WIRE[field.wire])
    examples = tf.concat([examples, [filler.SerializeToString(deterministic=True)]], axis=0)
    # Every feature is read as a padded list, since a fixed length refuses an empty one.
    lists = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=tf.constant([], tf.string),
        dense_keys=[field.name for field in fields],
        dense_defaults=[missing_value(field) for field in fields],
        dense_shapes=[[None]] * len(fields),
        sparse_keys=tf.constant([], tf.string),
        ragged_keys=tf.constant([], tf.string),
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
    ).dense_values
    columns = {}
    for field, values in zip(fields, lists, strict=True):
        if field.kind != "multi":
            values = tf.reshape(values, tf.shape(examples))
        columns[field.name] = values if field.side == "user" else values[:, None]
    return columns
