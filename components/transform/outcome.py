"""The outcome, 0 or 1, against which a column is examined on its own."""

import numpy as np

from fscd.models import metrics
from fscd.schemas.artifacts import Examples


def of_label(values: np.ndarray, examples: Examples) -> np.ndarray:
    """Whether the main label is above its mean, as a click is. NaN where a row lacks it."""
    mean = examples.splits["train"].labels[examples.data.main_label].mean
    return np.where(np.isnan(values), np.nan, values > mean)


def of_lists(scores: np.ndarray, requests: np.ndarray) -> np.ndarray:
    """Where there is no label: whether the ranker puts a row in the upper half of its list."""
    _, request, sizes = np.unique(requests, return_inverse=True, return_counts=True)
    ahead, tied = metrics.places(scores, request)
    return (ahead + tied / 2 < sizes[request] / 2).astype(np.float64)
