"""Layers, models and serving signatures. The names in `__all__` are the public ones."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from fscd.schemas.cost import field_cost, prior

# TFRS refuses Keras 3, and TensorFlow reads this when `tf.keras` is first used.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")

if TYPE_CHECKING:
    from fscd.models.keras2 import Gate
    from fscd.models.own_model import select_fields

__all__ = ["Gate", "field_cost", "prior", "select_fields"]

_MODULES = {"Gate": "keras2", "select_fields": "own_model"}


def __getattr__(name: str) -> Any:
    """Imports TensorFlow on first use, since the metrics here don't need it."""
    if name not in _MODULES:
        raise AttributeError(name)
    return getattr(importlib.import_module(f"fscd.models.{_MODULES[name]}"), name)
