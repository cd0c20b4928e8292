"""Writes a model as a SavedModel, with what a server and its callers need beside it."""

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from fscd.components.io import store, weights
from fscd.components.serving.front import serving_default
from fscd.models.serving import signatures
from fscd.models.serving.servable import Items, Servable
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import EXTRA, SOURCE, Input, Inputs
from fscd.schemas.config.data import Data
from fscd.schemas.encoding import Encoding
from fscd.schemas.labels import Goal


def inputs_for(encoding: Encoding) -> list[Input]:
    tensors = signatures.tensor_names([field.name for field in encoding.inputs])
    return [Input(**dict(field), tensor=tensors[field.name]) for field in encoding.inputs]


def inputs_of(encoding: Encoding, goal: Goal, data: Data) -> Inputs:
    fields = inputs_for(encoding)
    return Inputs(
        fields=fields, outputs=goal.outputs, dialect=data.dialect(), label=data.main_label
    )


def export(
    model: Weights,
    inputs: Inputs,
    folder: str,
    items: Items | None = None,
    front: tf.Module | None = None,
) -> None:
    """Given the `front` of a stock Transform, `serving_default` takes that Transform's inputs."""
    servable = Servable(model, inputs, items)
    traced, warm_up = signatures.traced(servable), signatures.warm_up_inputs(inputs)
    if front:
        servable.front, traced["serving_default"] = front, serving_default(servable, front)
        del warm_up["serving_default"]  # The raw schema may refuse an example with no features.
    options = tf.saved_model.SaveOptions(
        experimental_custom_gradients=False,
        experimental_variable_policy=tf.saved_model.experimental.VariablePolicy.NONE,
    )
    with store.uploaded(folder) as local:
        tf.saved_model.save(servable, local, traced, options)
        store.save(inputs, f"{local}/{EXTRA}")
        weights.save(model, f"{local}/{SOURCE}")
        with tf.io.TFRecordWriter(f"{local}/{EXTRA}/tf_serving_warmup_requests") as writer:
            for name, tensors in warm_up.items():
                log = PredictionLog()
                request = log.predict_log.request
                request.model_spec.signature_name = name
                for key, tensor in tensors.items():
                    request.inputs[key].CopyFrom(tf.make_tensor_proto(tensor))
                writer.write(log.SerializeToString())
