"""Encoded rows, as models take them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np


class Rows(NamedTuple):
    """n rows of S single-valued and L multi-valued fields, in NumPy arrays or in tensors.

    Ids point into the model's one table. The bag of row i and multi field j is the
    (i·L + j)th run of `bag_ids`, and is never empty.
    """

    ids: Any  # [n, S] int32
    bag_ids: Any  # [sum of bag_sizes] int32
    bag_sizes: Any  # [n, L] int32
    label: Any  # [n] float32
    weight: Any  # [n] float32

    @property
    def size(self) -> int:
        return len(self.label)

    def take(self, index: np.ndarray) -> "Rows":
        """The rows at these positions."""
        per_row = self.bag_sizes.sum(axis=1)
        bag_ids = self.bag_ids[runs((np.cumsum(per_row) - per_row)[index], per_row[index])]
        ids = self.ids.take(index, axis=0)
        return Rows(ids, bag_ids, self.bag_sizes[index], self.label[index], self.weight[index])

    def between(self, start: int, stop: int | None = None) -> "Rows":
        """A view of the rows from `start` up to `stop`."""
        first, sizes = self.bag_sizes[:start].sum(), self.bag_sizes[start:stop]
        bag_ids = self.bag_ids[first : first + sizes.sum()]
        rows = slice(start, stop)
        return Rows(self.ids[rows], bag_ids, sizes, self.label[rows], self.weight[rows])


def join(parts: Sequence[Rows]) -> Rows:
    """The rows of all parts, in order."""
    return parts[0] if len(parts) == 1 else Rows(*map(np.concatenate, zip(*parts, strict=True)))


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these starts and lengths, end to end.

    >>> runs(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


class Feed(Protocol):
    """A split that is read part by part."""

    @property
    def sizes(self) -> Sequence[int]:
        """The number of rows in each part."""

    def part(self, index: int) -> Rows: ...


class Portion:
    """A feed of the same stretch of each of another's parts, such as the last quarter."""

    def __init__(self, feed: Feed, start: float, stop: float) -> None:
        self._feed = feed
        self._bounds = [(int(size * start), int(size * stop)) for size in feed.sizes]
        self.sizes = [last - first for first, last in self._bounds]

    def part(self, index: int) -> Rows:
        return self._feed.part(index).between(*self._bounds[index])


def parts_for(feed: Feed, rows: int) -> int:
    """How many of the first parts hold this many rows, or all if there are fewer."""
    return min(len(feed.sizes), int(np.searchsorted(np.cumsum(feed.sizes), rows)) + 1)


def sample(feed: Feed, most: int) -> Rows:
    """The first rows of a feed, which are a uniform sample of its requests."""
    return join([feed.part(index) for index in range(parts_for(feed, most))]).between(0, most)


def shuffled(feed: Feed, seed: int, start: int = 0) -> Iterator[Rows]:
    """Endless epochs, each in a new order, from row `start` of that sequence on."""
    epoch, start = divmod(start, sum(feed.sizes))
    while True:
        for index in np.random.default_rng([seed, epoch]).permutation(len(feed.sizes)):
            size = feed.sizes[index]
            if start < size:
                order = np.random.default_rng([seed, epoch, index + 1]).permutation(size)
                yield feed.part(index).take(order[start:])
            start = max(0, start - size)
        epoch += 1


class Stream:
    """Hands out any number of rows from a sequence of parts."""

    def __init__(self, parts: Iterator[Rows]) -> None:
        self._parts = parts
        self._rest = next(parts)

    def take(self, count: int) -> Rows:
        pieces = []
        while count > self._rest.size:
            pieces.append(self._rest)
            count -= self._rest.size
            self._rest = next(self._parts)
        pieces.append(self._rest.between(0, count))
        self._rest = self._rest.between(count)
        return join(pieces)
