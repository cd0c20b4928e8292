"""Tells integer codes, such as brands, from measurements, whatever the column is called.

Neighbouring measurements have similar click rates, so buckets lose little. Neighbouring codes
have nothing in common, so a rate for each value predicts held-out clicks better than a rate for
each bucket does.
"""

import numpy as np

from fscd.components.io.cells import Cells
from fscd.components.transform import vocabulary
from fscd.components.transform.sample import Sample

_PRIOR_ROWS = 10
_STANDARD_ERRORS = 3
_MIN_SEEN = 0.8
_MAX_CORRELATION = 0.4


def are_codes(name: str, sample: Sample, buckets: int) -> bool:
    """Whether a column of whole numbers is better learned value by value than in buckets."""
    values, clicks = _rows("train", name, sample)
    keys = np.unique(values)
    if len(keys) <= buckets or not _evenly_spread(keys) or not 0 < clicks.mean() < 1:
        return False
    index = np.searchsorted(keys, values)
    later, label = _rows("validation", name, sample)
    place = np.minimum(np.searchsorted(keys, later), len(keys) - 1)
    seen = keys[place] == later
    if not len(later) or seen.mean() < _MIN_SEEN:
        return False

    base, edges = clicks.mean(), vocabulary.edges(values, buckets)
    prior = _PRIOR_ROWS / (4 * base * (1 - base))
    lift = _rates(index, clicks, np.full(len(keys), base), prior) - base
    if lift[1:] @ lift[:-1] > _MAX_CORRELATION * (lift @ lift):
        return False  # Neighbours are alike, as ages are.

    # Each estimate is shrunk towards the coarser one, so it only wins by what it adds.
    bucket, later_bucket = (np.digitize(own.astype(np.float32), edges) for own in (keys, later))
    by_bucket = _rates(bucket[index], clicks, np.full(len(edges) + 1, base), prior)
    by_key = _rates(index, clicks, by_bucket[bucket], prior)
    coarse = by_bucket[later_bucket]
    fine = np.where(seen, by_key[place], coarse)
    gain = np.log(np.where(label, fine / coarse, (1 - fine) / (1 - coarse)))
    return bool(gain.mean() > _STANDARD_ERRORS * gain.std() / np.sqrt(len(gain)))


def _rows(split: str, name: str, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """The column's numbers, and the outcomes, in the rows that have both."""
    cells, outcome = Cells(getattr(sample, split)[name]), sample.outcome(split)
    numbers = cells.by_row(cells.number)
    known = np.isfinite(numbers + outcome)
    return numbers[known], outcome[known]


def _evenly_spread(keys: np.ndarray) -> bool:
    """Whether the distinct values fill their range, as codes do. Counts and durations thin out.

    An item's play count tells the item as well as a code would, but tomorrow it will differ.
    """
    low, middle, high = np.quantile(keys, [0.05, 0.5, 0.95])
    return bool(0.3 < (middle - low) / (high - low) < 0.7)


def _rates(group: np.ndarray, clicks: np.ndarray, start: np.ndarray, prior: float) -> np.ndarray:
    size = len(start)
    return (np.bincount(group, clicks, size) + prior * start) / (
        np.bincount(group, None, size) + prior
    )
