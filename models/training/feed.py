"""Rows for training: read part by part, and shuffled by request."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from fscd.models.batch import Batch, join
from fscd.schemas.cluster import Cluster

PIECE_ROWS = 64
"""A longer list is cut at random into pieces of this size, so that a step sees many requests."""


class Feed(Protocol):
    """Some rows, in parts that each fit in memory and are each a uniform sample of the requests."""

    @property
    def sizes(self) -> Sequence[int]:
        """About how many rows each part has."""

    def part(self, index: int) -> Batch: ...


def parts_for(sizes: Sequence[int], rows: int) -> int:
    """How many of the first parts hold this many rows, or all if there are fewer."""
    return min(len(sizes), int(np.searchsorted(np.cumsum(sizes), rows)) + 1)


def sample(feed: Feed, most: int) -> Batch:
    """The first whole requests of a feed, up to `most` rows unless the first has more."""
    rows = join([feed.part(index) for index in range(parts_for(feed.sizes, most))])
    if rows.size <= most:
        return rows
    return rows.between(0, int(np.searchsorted(rows.request, max(1, rows.request[most]))))


def shuffled(rows: Batch, random: np.random.Generator) -> Batch:
    """The requests in a random order, with long ones in pieces."""
    order = random.permutation(rows.size)
    if not rows.size or rows.request[-1] + 1 == rows.size:
        return rows.take(order)
    order = order[np.argsort(rows.request[order], kind="stable")]
    place = np.arange(rows.size) - np.searchsorted(rows.request, rows.request)
    sizes = np.bincount(rows.request)[rows.request]
    pieces = -(-sizes // PIECE_ROWS)
    starts = (place == 0) | (np.diff(place * pieces // sizes, prepend=0) > 0)
    piece = np.cumsum(starts) - 1
    return rows.take(order[np.argsort(random.permutation(piece[-1] + 1)[piece], kind="stable")])


class Position(NamedTuple):
    """How far a stream has come."""

    visits: int = 0
    """The parts that it has used up."""
    rows: int = 0
    """The rows that it has used of the next."""


class Stream:
    """Hands out any number of rows, from endless epochs that each have a new order.

    Several workers take the parts in turn, so each reads only its own share of an epoch.
    """

    def __init__(
        self,
        feed: Feed,
        seed: int,
        position: Position = Position(),  # noqa: B008
        cluster: Cluster = Cluster(),  # noqa: B008
    ) -> None:
        self._feed, self._seed, self._cluster = feed, seed, cluster
        self._open(position)

    def _open(self, position: Position) -> None:
        self.position, parts = position, len(self._feed.sizes)
        epoch, turn = divmod(position.visits * self._cluster.size + self._cluster.rank, parts)
        index = np.random.default_rng([self._seed, epoch]).permutation(parts)[turn]
        random = np.random.default_rng([self._seed, epoch, index + 1])
        self._rest = shuffled(self._feed.part(index), random).between(position.rows)

    def take(self, count: int) -> Batch:
        pieces = []
        while count > self._rest.size:
            pieces.append(self._rest)
            count -= self._rest.size
            self._open(Position(self.position.visits + 1))
        pieces.append(self._rest.between(0, count))
        self._rest = self._rest.between(count)
        self.position = self.position._replace(rows=self.position.rows + count)
        return join(pieces)
