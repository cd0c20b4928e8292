"""The graph, its runners and the command line. These names are the Python API."""

import fscd.models  # noqa: F401  It selects Keras 2, which must happen before TFX loads TensorFlow.
from fscd.pipeline.api import Result, kfp_pipeline, run, tfx_components, tfx_pipeline
from fscd.pipeline.loading import load_config
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError, RejectedError, RunError

__all__ = [
    "Config",
    "InputError",
    "RejectedError",
    "Result",
    "RunError",
    "kfp_pipeline",
    "load_config",
    "run",
    "tfx_components",
    "tfx_pipeline",
]
