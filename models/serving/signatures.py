"""Every signature of the exported model. They share one scoring path, so they agree.

| Signature         | Takes                                      | Gives                   |
|-------------------|--------------------------------------------|-------------------------|
| `serving_default` | `examples`: serialized tf.Examples `[B]`   | `score` `[B]`           |
| `rank`            | user fields `[B]`, all others `[B, N]`     | `score` `[B, N]`        |
| `rank_catalogue`  | the same, with ids for catalogue fields    | and `unknown_item`      |

With several labels, each also gives `score_<label>`. A list or a vector has one more dimension, and
lists are padded with the missing value. Text is read by the rule in `schemas/spelling.py`.
"""

import functools
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from fscd.models.fields.keys import DTYPES, missing_value
from fscd.models.grid import EvenGrid
from fscd.models.serving.servable import Raw, Servable
from fscd.schemas.artifacts import Input, Inputs
from fscd.schemas.encoding import MISSING_ON_THE_WIRE

Outputs = dict[str, tf.Tensor]

_WARM_UP_CANDIDATES = 100
_EMPTY_LIST = r"\x02[\x0a\x12\x1a]\x00"
"""An empty list in protobuf's encoding. Empty text looks the same, which only costs time."""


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


def serving_default(servable: Servable, given: Raw) -> Outputs:
    examples = given["examples"]
    return score_examples(servable, _parse(examples, servable.inputs().fields), tf.size(examples))


def score_examples(servable: Servable, raw: Raw, count: tf.Tensor) -> Outputs:
    """Scores each example as a request of one candidate. In `raw`, one filler row follows them."""
    scores = servable.scores(raw, EvenGrid(count + 1, 1))
    return {name: own[:-1] for name, own in scores.items()}


def rank(servable: Servable, given: Raw, catalogue: bool = False) -> Outputs:
    fields = arguments(servable.inputs())["rank_catalogue" if catalogue else "rank"]
    per_row = [field for field in fields if field.side != "user"]
    requests, candidates = tf.unstack(tf.shape(given[per_row[-1].name])[:2])
    grid, raw = EvenGrid(requests, candidates), dict(given)
    for field in per_row:
        length = [tf.shape(given[field.name])[2]] if field.has_length else []
        raw[field.name] = tf.reshape(given[field.name], [grid.rows, *length])
    for field in fields:
        if field.kind == "vector":
            raw[field.name] = tf.ensure_shape(raw[field.name], [None, field.length])
    rows = servable.item_rows(raw[fields[-1].name]) if catalogue else None
    outputs = servable.scores(raw, grid, rows) | ({"unknown_item": rows == 0} if catalogue else {})
    return {name: tf.reshape(own, [requests, candidates]) for name, own in outputs.items()}


SIGNATURES: dict[str, Callable[[Servable, Raw], Outputs]] = {
    "serving_default": serving_default,
    "rank": rank,
    "rank_catalogue": functools.partial(rank, catalogue=True),
}


def traced(servable: Servable) -> dict[str, Any]:
    """The signatures as concrete functions, to save."""
    specs = {"serving_default": {"examples": tf.TensorSpec([None], tf.string, "examples")}}
    for name, fields in arguments(servable.inputs()).items():
        specs[name] = {f.name: tf.TensorSpec(_shape(f), DTYPES[f.wire], f.tensor) for f in fields}
    return {
        name: _trace(functools.partial(SIGNATURES[name], servable), own)
        for name, own in specs.items()
    }


def warm_up_inputs(inputs: Inputs) -> dict[str, dict[str, tf.Tensor]]:
    """A request for each signature in which every value is missing, so it holds no one's data."""
    # A server refuses to load a model whose warm-up batch is larger than its own batches.
    requests = {"serving_default": {"examples": tf.constant([b""])}}
    for name, fields in arguments(inputs).items():
        shapes = (_shape(field, 1, _WARM_UP_CANDIDATES, 1) for field in fields)
        requests[name] = {
            f.tensor: tf.fill(shape, missing_value(f))
            for f, shape in zip(fields, shapes, strict=True)
        }
    return requests


def _shape(
    field: Input, requests: int | None = None, rows: int | None = None, length: int | None = None
) -> list[int | None]:
    last = [field.length if field.kind == "vector" else length] * field.has_length
    return [requests, *[rows] * (field.side != "user"), *last]


def _trace(function: Callable[[Raw], Any], specs: Mapping[str, tf.TensorSpec]) -> Any:
    def signature(**tensors: tf.Tensor) -> Any:
        return function({name: tensors[spec.name] for name, spec in specs.items()})

    by_tensor = {spec.name: spec for spec in specs.values()}
    return tf.function(signature, autograph=False).get_concrete_function(**by_tensor)


def _parse(examples: tf.Tensor, fields: Sequence[Input]) -> Raw:
    """One more example follows the others. It has a value for every feature, so none is empty."""
    filler = tf.train.Example()
    for field in fields:
        values = getattr(filler.features.feature[field.name], f"{field.wire}_list").value
        count = field.length if field.kind == "vector" else 1
        values.extend([MISSING_ON_THE_WIRE[field.wire]] * count)
    filled = tf.concat([examples, [filler.SerializeToString(deterministic=True)]], axis=0)
    if all(field.has_length for field in fields):
        return _features(filled, fields, fixed=False)
    # A fixed length is a third quicker to parse, but refuses an empty list.
    without = tf.strings.regex_replace(examples, _EMPTY_LIST, "", replace_global=False)
    return tf.cond(
        tf.reduce_all(tf.strings.length(without) == tf.strings.length(examples)),
        lambda: _features(filled, fields, fixed=True),
        lambda: _features(filled, fields, fixed=False),
    )


def _features(examples: tf.Tensor, fields: Sequence[Input], fixed: bool) -> Raw:
    def shape(field: Input) -> list[int | None]:
        if field.kind == "vector":  # As a list of whole vectors, one of another length is an error.
            return [None, field.length]
        return [] if fixed and not field.is_list else [None]

    lists = tf.raw_ops.ParseExampleV2(
        serialized=examples,
        names=tf.constant([], tf.string),
        dense_keys=[field.name for field in fields],
        dense_defaults=[missing_value(field) for field in fields],
        dense_shapes=list(map(shape, fields)),
        sparse_keys=tf.constant([], tf.string),
        ragged_keys=tf.constant([], tf.string),
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
    ).dense_values
    rows = tf.size(examples)
    return {
        f.name: own
        if f.is_list or not shape(f)
        else tf.reshape(own, [rows, *[f.length] * f.has_length])
        for f, own in zip(fields, lists, strict=True)
    }
