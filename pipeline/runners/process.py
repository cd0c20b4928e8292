"""Settings for a process that is ours alone. The Python API leaves its caller's as they are."""

import atexit
import gc


def collect_less_garbage() -> None:
    """By default the collector takes a third of the time to import TFX, and most of an exit's."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
