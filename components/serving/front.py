"""Puts a stock TFX Transform's graph in front of a model that learned from its output.

The front is a function from raw `tf.Example`s to the model's fields. It keeps only what those
fields need, and holds its vocabularies in variables, so it reads no file and needs no TFX.
"""

import contextlib
import itertools
import uuid
from typing import Any

import tensorflow as tf
from tensorflow.python.eager.wrap_function import VariableHolder, WrappedFunction

from fscd.components.io import store
from fscd.models.fields.keys import DTYPES, missing_value
from fscd.models.serving.servable import Servable
from fscd.models.serving.signatures import score_examples
from fscd.schemas.artifacts import Input, Inputs
from fscd.schemas.errors import InputError, listing

_EXAMPLES = tf.TensorSpec([None], tf.string, "examples")
_RAGGED = "$ragged_values"  # TF Transform adds this to a ragged output's name when it writes it.


def build(transform_graph: str, inputs: Inputs) -> tuple[tf.Module, Inputs]:
    """The front for a model's inputs, and those inputs with the raw features that it takes."""
    import tensorflow_transform as tft
    from tensorflow_transform.saved import saved_transform_io_v2 as saved

    with store.downloaded(transform_graph) as local:
        output = tft.TFTransformOutput(local)
        spec = output.raw_feature_spec()
        loader = saved.SavedModelLoader(output.transform_savedmodel_dir)
    if loader.load_v2_in_compat:
        raise InputError("Transform's graph can't be exported. Set force_tf_compat_v1=False.")
    fields = inputs.fields
    names = {field.name: field.name.removesuffix(_RAGGED) for field in fields}
    wanted = set(names.values())
    if absent := wanted - loader.structured_outputs.keys():
        raise InputError(f"fields: Transform's graph has no output {listing(sorted(absent))}.")
    needed, pruned = _pruned(loader, wanted)
    front = _owner_of_copies(pruned)

    def transformed(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        raw = tf.io.parse_example(examples, {name: spec[name] for name in needed})
        outputs = pruned(*tf.nest.flatten(raw, expand_composites=True))
        return {field.tensor: _as_field(outputs[names[field.name]], field) for field in fields}

    front.fields = tf.function(transformed, input_signature=[_EXAMPLES], autograph=False)
    note = (
        "The export holds your Transform's graph. "
        f"`serving_default` takes raw tf.Examples with {listing(needed, len(needed))}. "
        "`rank`, `rank_catalogue`, `fscd score`, candidate lists and a catalogue take that "
        "Transform's outputs, which are the model's fields."
    )
    return front, inputs.but(raw_features=needed, notes=[*inputs.notes, note])


def _pruned(loader: Any, wanted: set[str]) -> tuple[list[str], Any]:
    """The raw features that some outputs depend on, and a function that computes only those."""
    from tensorflow_transform import tf2_utils

    inputs = loader._structured_inputs
    needed = [
        name
        for name in sorted(inputs)
        if wanted - set(loader._get_fetches_keys(loader._get_feeds([name])))
    ]
    feeds = tf.nest.flatten([inputs[name] for name in needed], expand_composites=True)
    outputs = {name: loader.structured_outputs[name] for name in wanted}
    # Each output waits for every look-up in the graph, which would keep them all.
    fetches, _ = tf2_utils.strip_and_get_tensors_and_control_dependencies(
        tf.nest.flatten(outputs, expand_composites=True)
    )
    whole = WrappedFunction(loader._func_graph, VariableHolder(share_variables=True))
    return needed, whole.prune(feeds, tf.nest.pack_sequence_as(outputs, fetches, True))


def serving_default(servable: Servable, front: tf.Module) -> Any:
    """The signature that scores raw examples, each as a request of one candidate."""

    def signature(examples: tf.Tensor) -> dict[str, tf.Tensor]:
        tensors = front.fields(examples)
        raw = {field.name: tensors[field.tensor] for field in servable.inputs().fields}
        return score_examples(servable, raw, tf.size(examples))

    return tf.function(signature, autograph=False).get_concrete_function(_EXAMPLES)


def _as_field(values: Any, field: Input) -> tf.Tensor:
    """An output as the model takes it. A row of missing values follows, so none is empty."""
    if isinstance(values, tf.SparseTensor):
        values = tf.RaggedTensor.from_sparse(values)
    elif not isinstance(values, tf.RaggedTensor):
        width = tf.reduce_prod(tf.shape(values)[1:])
        values = tf.RaggedTensor.from_tensor(tf.reshape(values, [tf.shape(values)[0], width]))
    values, wire = values.merge_dims(1, -1), DTYPES[field.wire]
    if values.dtype != wire and tf.string in (values.dtype, wire):
        raise InputError(
            f"fields: Transform gives {field.name!r} as {values.dtype.name}, but the model takes "
            f"{field.wire}. Convert it in the preprocessing_fn, or declare it as what it is."
        )
    rows, longest = tf.unstack(values.bounding_shape())
    length = tf.maximum(longest, 1) if field.is_list else field.length if field.has_length else 1
    shape = tf.stack([rows + 1, tf.cast(length, rows.dtype)])
    padded = tf.cast(values, wire).to_tensor(missing_value(field), shape=shape)
    if field.kind == "vector":
        return tf.ensure_shape(padded, [None, field.length])
    return padded if field.is_list else padded[:, 0]


class _Table(tf.saved_model.experimental.TrackableResource):
    """A look-up table that is filled from variables."""

    def __init__(self, keys: tf.Tensor, values: tf.Tensor) -> None:
        super().__init__()
        self.keys, self.values = (tf.Variable(own, trainable=False) for own in (keys, values))
        self._shared_name = uuid.uuid4().hex

    def _create_resource(self) -> tf.Tensor:
        return tf.raw_ops.HashTableV2(
            key_dtype=self.keys.dtype, value_dtype=self.values.dtype, shared_name=self._shared_name
        )

    def _initialize(self) -> Any:
        return tf.raw_ops.LookupTableImportV2(
            table_handle=self.resource_handle, keys=self.keys, values=self.values
        )


def _owner_of_copies(function: Any) -> tf.Module:
    """Makes a function use copies of its tables and variables, and returns their owner."""
    front, captures = tf.Module(), []
    front.tables, front.contents = [], []  # A table can't track its own variables.
    inside = function.inputs[len(function.inputs) - len(function.captured_inputs) :]
    for captured, placeholder in zip(function.captured_inputs, inside, strict=True):
        copy = None
        if captured.dtype == tf.resource:  # A pruned function still asks for all that it once used.
            copy = _copy_of(captured) if placeholder.consumers() else tf.Variable(0.0, False)
        if isinstance(copy, _Table):
            front.tables.append(copy)
            front.contents += [copy.keys, copy.values]
            captured = copy.resource_handle
        elif copy is not None:
            front.contents.append(copy)
            captured = copy.handle
        captures.append(captured)
    function.set_external_captures(captures)
    return front


def _copy_of(handle: tf.Tensor) -> Any:
    """A handle doesn't say what it stands for, so this tries each type that it can have."""
    types = (tf.string, tf.int64, tf.float32, tf.int32, tf.float64, tf.bool)
    for key, value in itertools.product(types, types):
        with contextlib.suppress(tf.errors.OpError):
            # A look-up refuses wrong types, whereas an export would abort the process.
            tf.raw_ops.LookupTableFindV2(
                table_handle=handle, keys=tf.zeros([1], key), default_value=tf.zeros([], value)
            )
            return _Table(
                *tf.raw_ops.LookupTableExportV2(table_handle=handle, Tkeys=key, Tvalues=value)
            )
    for dtype in types:
        with contextlib.suppress(tf.errors.OpError):
            content = tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
            return tf.Variable(content, trainable=False)
    raise InputError(
        "Transform's graph holds something that is neither a look-up table nor a variable, so it "
        "can't be exported. Leave out the fields that need it, with select.drop."
    )
