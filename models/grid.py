"""Brings what is computed once for a request together with its candidates."""

import functools
from collections.abc import Callable

import tensorflow as tf

Operation = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


class Grid:
    """Requests of any lengths, given by each row's request."""

    def __init__(self, request: tf.Tensor) -> None:
        self.request, self.rows = request, tf.size(request)

    @functools.cached_property
    def sizes(self) -> tf.Tensor:
        return tf.math.segment_sum(tf.ones_like(self.request), self.request)

    @functools.cached_property
    def firsts(self) -> tf.Tensor:
        """Each request's first row."""
        return tf.cumsum(self.sizes, exclusive=True)

    def spread(self, per_request: tf.Tensor) -> tf.Tensor:
        """`[requests, ...]` to `[rows, ...]`."""
        return tf.gather(per_request, self.request)

    def combine(self, operation: Operation, per_request: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        """An elementwise operation on each row and its request's value, both `[..., size]`."""
        return operation(self.spread(per_request), rows)

    def sum(self, rows: tf.Tensor) -> tf.Tensor:
        """For each row, the sum over its request."""
        return self.spread(tf.math.segment_sum(rows, self.request))

    def fold(self, rows: tf.Tensor) -> tf.Tensor:
        """`[rows, size]` to `[requests, longest, size]`, padded with other rows."""
        index = self.firsts[:, None] + tf.range(tf.reduce_max(self.sizes))
        return tf.gather(rows, tf.minimum(index, self.rows - 1))

    def unfold(self, folded: tf.Tensor) -> tf.Tensor:
        """The reverse of `fold`."""
        place = tf.range(self.rows) - tf.gather(self.firsts, self.request)
        flat = tf.reshape(folded, [-1, folded.shape[2]])
        return tf.gather(flat, self.request * tf.shape(folded)[1] + place)


class EvenGrid(Grid):
    """Requests of one length, as in a signature. It reshapes and broadcasts, and copies nothing."""

    def __init__(self, requests: tf.Tensor, candidates: tf.Tensor | int) -> None:
        self._shape, self.rows = (requests, candidates), requests * candidates

    def spread(self, per_request: tf.Tensor) -> tf.Tensor:
        return tf.repeat(per_request, self._shape[1], axis=0)

    def combine(self, operation: Operation, per_request: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return self.unfold(operation(per_request[:, None], self.fold(rows)))

    def fold(self, rows: tf.Tensor) -> tf.Tensor:
        return tf.reshape(rows, [*self._shape, rows.shape[1]])

    def unfold(self, folded: tf.Tensor) -> tf.Tensor:
        return tf.reshape(folded, [self.rows, folded.shape[2]])
