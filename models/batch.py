"""Encoded rows, grouped by request, as models take them: in NumPy arrays or in tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Bags(NamedTuple):
    """A run of values for each of n rows and F fields. Row i's for field j is the (i·F + j)th."""

    values: Any  # [sum of sizes]
    sizes: Any  # [n, F] int32

    def take(self, index: np.ndarray, axis: int = 0) -> "Bags":
        per_row = self.sizes.sum(axis=1)
        starts = np.cumsum(per_row) - per_row
        return Bags(self.values[runs(starts[index], per_row[index])], self.sizes[index])

    @classmethod
    def side_by_side(cls, fields: Sequence["Bags"]) -> "Bags":
        """Joins the bags of single fields."""
        if len(fields) == 1:
            return fields[0]
        sizes = np.hstack([own.sizes for own in fields])
        starts = np.cumsum(sizes.T).reshape(sizes.T.shape).T - sizes
        values = np.concatenate([own.values for own in fields])
        return cls(values[runs(starts.ravel(), sizes.ravel())], sizes)


Column = Any
"""An array with one row for each request or candidate, or `Bags`."""


class Batch(NamedTuple):
    """N candidates of R requests. A request's rows stand together, and its user's values once."""

    per_request: dict[str, Column]
    """Features with R rows, by name."""
    per_row: dict[str, Column]
    """Features with N rows, by name."""
    labels: dict[str, Any]
    """Each `[N]` float32. NaN masks a row that lacks the label."""
    weight: Any
    """`[N]` float32."""
    request: Any
    """`[N]` int32: each row's request, counted from 0."""

    @property
    def size(self) -> int:
        return len(self.weight)

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions. Neighbours from one request stay one request."""
        request = self.request[rows]
        is_first = np.diff(request, prepend=-1) != 0
        return Batch(
            {name: own.take(request[is_first], axis=0) for name, own in self.per_request.items()},
            {name: own.take(rows, axis=0) for name, own in self.per_row.items()},
            {name: own[rows] for name, own in self.labels.items()},
            self.weight[rows],
            np.cumsum(is_first, dtype=np.int32) - 1,
        )

    def between(self, start: int, stop: int | None = None) -> "Batch":
        """A view of the rows from `start` up to `stop`, which may cut a request in two."""
        rows = slice(start, stop)
        request = self.request[rows]
        requests = slice(request[0], request[-1] + 1) if len(request) else slice(0, 0)
        return Batch(
            {name: _between(own, requests) for name, own in self.per_request.items()},
            {name: _between(own, rows) for name, own in self.per_row.items()},
            {name: own[rows] for name, own in self.labels.items()},
            self.weight[rows],
            request - np.int32(requests.start),
        )

    @property
    def cells(self) -> int:
        """How many values it holds."""
        columns = [*self.per_request.values(), *self.per_row.values()]
        features = sum((own.values if isinstance(own, Bags) else own).size for own in columns)
        return features + self.size * (2 + len(self.labels))


def _between(column: Column, rows: slice) -> Column:
    if not isinstance(column, Bags):
        return column[rows]
    first, sizes = column.sizes[: rows.start].sum(), column.sizes[rows]
    return Bags(column.values[first : first + sizes.sum()], sizes)


def join(parts: Sequence[Batch]) -> Batch:
    """The rows of all parts, in order."""
    parts = [part for part in parts if part.size] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    firsts = np.cumsum([0, *(part.request[-1] + 1 for part in parts)], dtype=np.int32)
    parts = [p._replace(request=p.request + first) for p, first in zip(parts, firsts, strict=False)]
    return Batch(*map(_joined, zip(*parts, strict=True)))


def _joined(pieces: Sequence[Any]) -> Any:
    if isinstance(pieces[0], dict):
        return {name: _joined([piece[name] for piece in pieces]) for name in pieces[0]}
    if isinstance(pieces[0], Bags):
        return Bags(*map(np.concatenate, zip(*pieces, strict=True)))
    return np.concatenate(pieces)


def runs(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The ranges of these starts and lengths, end to end.

    >>> runs(np.array([5, 0]), np.array([2, 3])).tolist()
    [5, 6, 0, 1, 2]
    """
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
