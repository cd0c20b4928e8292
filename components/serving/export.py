"""Writes a model as a SavedModel, with what a server and its callers need beside it."""

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from fscd.components.io import store
from fscd.components.io.weights import save_model
from fscd.models.model import Ranker
from fscd.models.serving import signatures
from fscd.schemas.artifacts import EXTRA, SOURCE, Input, Inputs
from fscd.schemas.config.data import Data


def inputs_of(model: Ranker, data: Data) -> Inputs:
    tensors = signatures.tensor_names(model.encoding.names)
    fields = [Input(**dict(f.bare()), tensor=tensors[f.name]) for f in model.encoding.fields]
    return Inputs(fields=fields, dialect=data.dialect(), label=data.label)


def export(
    model: Ranker, inputs: Inputs, folder: str, items: signatures.Items | None = None
) -> None:
    servable = signatures.Servable(model, inputs, items)
    options = tf.saved_model.SaveOptions(
        experimental_custom_gradients=False,
        experimental_variable_policy=tf.saved_model.experimental.VariablePolicy.NONE,
    )
    with store.uploaded(folder) as local:
        tf.saved_model.save(servable, local, servable.signatures(), options)
        store.save(inputs, f"{local}/{EXTRA}")
        save_model(model, f"{local}/{SOURCE}")
        with tf.io.TFRecordWriter(f"{local}/{EXTRA}/tf_serving_warmup_requests") as writer:
            for name, tensors in signatures.warm_up_inputs(inputs).items():
                log = PredictionLog()
                request = log.predict_log.request
                request.model_spec.signature_name = name
                for key, tensor in tensors.items():
                    request.inputs[key].CopyFrom(tf.make_tensor_proto(tensor))
                writer.write(log.SerializeToString())
