"""Where numbers lie among a field's edges, in NumPy. `edges.py` has its twin in TensorFlow."""

import numpy as np

from fscd.schemas.encoding import FIRST, Encoded


def positions(field: Encoded, numbers: np.ndarray) -> np.ndarray:
    """The id of the edge at or below each number, plus the share of the way to the next."""
    edges = np.array(field.edges, np.float64)
    if not field.interpolated or not field.edges:
        return (FIRST + np.searchsorted(edges, numbers, side="right")).astype(np.float32)
    return np.interp(numbers, edges, FIRST + np.arange(len(edges))).astype(np.float32)
