"""The gate as a Keras 3 layer, on the TensorFlow backend."""

from typing import Any

import keras
import tensorflow as tf

from fscd.models.gate import GateLogic


@keras.saving.register_keras_serializable("fscd")
class Gate(GateLogic, keras.layers.Layer):
    __doc__ = GateLogic.__doc__

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.generator = keras.random.SeedGenerator(self.seed)
        self.built = True

    def noise(self, rows: tf.Tensor, columns: int) -> tf.Tensor:
        return keras.random.uniform([rows, columns], 1e-7, 1 - 1e-7, seed=self.generator)

    def compute_output_spec(self, embeddings: Any, training: bool | None = None) -> Any:
        self._in_order(embeddings)
        return keras.tree.map_structure(lambda x: keras.KerasTensor(x.shape, x.dtype), embeddings)
