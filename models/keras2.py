"""The gate as a `tf_keras` layer, which is what TFRS and the pipeline use."""

from typing import Any

import tf_keras as keras

from fscd.models.gate import GateLogic
from fscd.models.training.noise import Noise


@keras.utils.register_keras_serializable("fscd")
class Gate(GateLogic, keras.layers.Layer):
    __doc__ = GateLogic.__doc__

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.noise = Noise(self.seed)
