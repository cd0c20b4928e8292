"""One network that can score any subset of some fields, so that trying a subset is cheap."""

from collections.abc import Collection
from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from fscd.models.batch import Batch
from fscd.models.model import Model
from fscd.models.training.noise import Noise


class Masks(keras.layers.Layer):
    """Hides fields from each request, by one of a pool of masks `[masks, fields]`.

    Unlike the gate, it leaves gradients uncentred, so the network can tell which fields it has.
    """

    def __init__(self, pool: np.ndarray, seed: int) -> None:
        super().__init__()
        self.pool = tf.constant(pool, tf.float32)
        self.noise = Noise(seed)

    def switch(self, rows: tf.Tensor, leader: tf.Tensor | None, shared: Any, training: bool) -> Any:
        size, fields = self.pool.shape
        if not training:
            return tf.ones([1, fields]), tf.zeros([])
        picks = tf.cast(self.noise(rows, 1)[:, 0] * size, tf.int32) % size
        picks = picks if leader is None else tf.gather(picks, leader)
        return tf.gather(self.pool, picks), tf.zeros([])

    def prepare(self, embeddings: tf.Tensor) -> tf.Tensor:
        return embeddings


class SubsetScorer:
    """Scores fixed rows under any subset of the fields of an MLP that was trained with `Masks`.

    The partial sums for one subset, the anchor, are kept. So a subset near it costs only the fields
    that differ.
    """

    def __init__(self, model: Model, rows: Batch) -> None:
        self._terms, network = model.embedder.terms, model.network
        batch = tf.nest.map_structure(tf.constant, rows)
        flats, _, grid = model.inputs_of(batch, training=False, only={})
        by_column = {part: tf.transpose(flat) for part, flat in flats.items()}
        self._sums = {part: tf.Variable(network.partial(part, flats[part]) * 0) for part in flats}
        self._anchor: frozenset[str] = frozenset()

        def sums(changes: dict[str, Any]) -> dict[str, tf.Tensor]:
            found = {}
            for part, (columns, signs) in changes.items():
                flat = tf.transpose(tf.gather(by_column[part], columns) * signs[:, None])
                found[part] = self._sums[part] + network.partial(part, flat, columns)
            return found

        def score(changes: dict[str, Any]) -> tuple[tf.Tensor, tf.Tensor]:
            outputs = network.finish(sums(changes), grid, training=False)
            return outputs, model.objective.losses(outputs, batch)

        def move(changes: dict[str, Any]) -> None:
            for part, own in sums(changes).items():
                self._sums[part].assign(own)

        spec = dict.fromkeys(flats, (tf.TensorSpec([None], tf.int32), tf.TensorSpec([None])))
        self._score, self._move = (
            tf.function(own, autograph=False).get_concrete_function(spec) for own in (score, move)
        )

    def _changes(self, names: Collection[str]) -> dict[str, Any]:
        """For each part, the columns that differ from the anchor's, and 1 or −1 for each."""
        wanted, changes = frozenset(names), {}
        for part, terms in self._terms.items():
            steps = [wanted.issuperset(t.fields) - self._anchor.issuperset(t.fields) for t in terms]
            signs = np.repeat(np.array(steps, np.float32), [term.width for term in terms])
            # oneDNN can't take a product over no columns.
            columns = np.flatnonzero(signs) if signs.any() else np.zeros(1, int)
            changes[part] = tf.constant(columns, tf.int32), tf.constant(signs[columns])
        return changes

    def anchor(self, names: Collection[str]) -> None:
        if self._anchor != frozenset(names):
            self._move(self._changes(names))
            self._anchor = frozenset(names)

    def __call__(self, names: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """The outputs `[rows, heads]`, and each row's weighted loss."""
        outputs, losses = self._score(self._changes(names))
        return outputs.numpy(), losses.numpy()
