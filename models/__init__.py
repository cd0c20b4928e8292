"""Layers, models and serving signatures. `Gate`, `field_cost` and `prior` are the public names."""

import os
from typing import TYPE_CHECKING, Any

from fscd.schemas.cost import field_cost, prior

# TFRS refuses Keras 3, and TensorFlow reads this when `tf.keras` is first used.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

if TYPE_CHECKING:
    from fscd.models.keras2 import Gate

__all__ = ["Gate", "field_cost", "prior"]


def __getattr__(name: str) -> Any:
    """Imports TensorFlow on first use, since the metrics and rows here don't need it."""
    if name != "Gate":
        raise AttributeError(name)
    from fscd.models.keras2 import Gate

    return Gate
