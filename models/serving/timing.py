"""Times a signature on one request."""

import time
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

_REPEATS = (20, 200)
_SECONDS = 0.3


def milliseconds(signature: Callable[..., Any], request: Mapping[str, Any]) -> tuple[float, float]:
    """The median and the 99th percentile, from raw values to scores, on this machine."""
    # In variables, the inputs cost no Python for each call, and can't be folded into constants.
    held = {name: tf.Variable(values, trainable=False) for name, values in request.items()}

    def call() -> Any:
        return signature(**{name: tf.convert_to_tensor(own) for name, own in held.items()})

    traced = tf.function(call, autograph=False).get_concrete_function()
    times: list[float] = []
    traced()
    while len(times) < _REPEATS[0] or (len(times) < _REPEATS[1] and sum(times) < _SECONDS):
        started = time.perf_counter()
        traced()
        times.append(time.perf_counter() - started)
    median, tail = 1e3 * np.quantile(times, [0.5, 0.99])
    return float(median), float(tail)
