"""Settings for a process that is ours alone. The Python API leaves its caller's as they are."""

import gc


def collect_less_garbage() -> None:
    """By default the collector runs so often that it takes a third of the time to import TFX."""
    gc.set_threshold(100_000)
