"""The gate as a `tf_keras` layer, which is what TFRS and the pipeline use."""

import sys
from typing import Any

import tensorflow as tf
import tf_keras as keras

from fscd.models.gate import GateLogic
from fscd.models.training.noise import Noise


@keras.utils.register_keras_serializable("fscd")
class Gate(GateLogic, keras.layers.Layer):
    __doc__ = GateLogic.__doc__

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.noise = Noise(self.seed)

    def __call__(self, embeddings: Any, *args: Any, **kwargs: Any) -> Any:
        """In a functional Keras 3 model, a twin takes this layer's place and shares its logits."""
        first = tf.nest.flatten(embeddings)[0]
        if type(first).__module__.partition(".")[0] == "keras":
            return self._twin()(embeddings, *args, **kwargs)
        if "keras" in sys.modules and _inside_keras_3():
            raise TypeError(
                "A Keras 3 model would not train this layer. In a subclassed model or layer, use "
                "`from fscd.models.keras3 import Gate`."
            )
        return super().__call__(embeddings, *args, **kwargs)

    def _twin(self) -> Any:
        from fscd.models import keras3

        settings = {key: own for key, own in self.get_config().items() if key != "dtype"}
        twin = keras3.Gate(**settings)
        twin.logits.assign(self.logits)
        self.logits = twin.logits.value
        return twin


def _inside_keras_3() -> bool:
    from keras.src.backend.common import global_state

    return global_state.get_global_attribute("current_call_ctx") is not None
