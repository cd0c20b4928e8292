"""The embeddings of keys. All fields of one width share a table, so that a step is one look-up."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

START_SCALE = 0.03


class Tables(tf.Module):
    """A table for each width, with a run of rows for each owner of keys.

    Args:
        shapes: The number of ids and the width, by the name of the field that owns the keys.
        random: Draws the first values.
    """

    def __init__(self, shapes: Mapping[str, tuple[int, int]], random: np.random.Generator) -> None:
        super().__init__()
        places, totals = {}, dict[int, int]()
        for name, (size, width) in shapes.items():
            start = totals.get(width, 0)
            places[name], totals[width] = (str(width), slice(start, start + size)), start + size
        self._places = lambda: places
        self.by_width = {
            str(width): tf.Variable(random.standard_normal((rows, width), np.float32) * START_SCALE)
            for width, rows in totals.items()
        }

    def offset(self, name: str) -> int:
        return self._places()[name][1].start

    def look_up(self, width: int, ids: tf.Tensor) -> tf.Tensor:
        return gather(self.by_width[str(width)], ids)

    def arrays(self) -> dict[str, np.ndarray]:
        tables = {width: table.numpy() for width, table in self.by_width.items()}
        return {
            f"embedding/{n}": tables[width][rows] for n, (width, rows) in self._places().items()
        }

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        for width, table in self.by_width.items():
            names = [name for name, (own, _) in self._places().items() if own == width]
            table.assign(np.concatenate([arrays[f"embedding/{name}"] for name in names]))


def gather(variable: tf.Variable, indices: tf.Tensor) -> tf.Tensor:
    """Rows of this replica's copy. Under a strategy, `tf.gather` would read the whole table."""
    copies = tf.distribute.get_strategy().experimental_local_results(variable)
    replica = tf.distribute.get_replica_context()
    number = tf.get_static_value(replica.replica_id_in_sync_group) if replica and copies[1:] else 0
    return copies[number % len(copies)].sparse_read(indices)


def sum_rows(
    values: tf.Tensor,
    places: tf.Tensor,
    weights: tf.Tensor,
    size: tf.Tensor | int,
    backwards: bool = False,
) -> tf.Tensor:
    """Adds `weights[i] * values[places[i, 1]]` to row `places[i, 0]` of `size` rows of zeros.

    As a sparse product, this is three times as fast as a segment sum on narrow rows. `backwards`
    swaps the two columns of `places`.
    """
    shape = tf.cast(tf.stack([size, tf.shape(values)[0]][:: -1 if backwards else 1]), tf.int64)
    return tf.raw_ops.SparseTensorDenseMatMul(
        a_indices=places, a_values=weights, a_shape=shape, b=values, adjoint_a=backwards
    )


def numbered(ids: tf.Tensor) -> tf.Tensor:
    """Each id beside its place, `[n, 2]`. Joining halves of an int64 is faster than stacking."""
    places = tf.range(0, tf.size(ids, tf.int64) * 2**32, 2**32)
    return tf.bitcast(places + tf.cast(ids, tf.int64), tf.int32)
