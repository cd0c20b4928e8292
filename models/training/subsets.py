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
        self._terms = [term for own in model.embedder.terms.values() for term in own]
        network, batch = model.network, tf.nest.map_structure(tf.constant, rows)
        flats, _, grid = model.inputs_of(batch, training=False, only={})
        by_column = {part: tf.transpose(flat) for part, flat in flats.items()}
        means = {part: tf.reduce_mean(flat, 0, keepdims=True) for part, flat in flats.items()}
        anchored = {part: tf.Variable(network.partial(part, flats[part]) * 0) for part in flats}
        self._anchor = self._present([])

        def by_part(per_term: tf.Tensor) -> dict[str, tf.Tensor]:
            each = tf.repeat(per_term, [term.width for term in self._terms])
            widths = [flat.shape[1] for flat in flats.values()]
            return dict(zip(flats, tf.split(each, widths), strict=True))

        def sums(steps: tf.Tensor) -> dict[str, tf.Tensor]:
            """`steps` is 1 for a term that comes, −1 for one that goes, and 0 for the others."""
            found = {}
            for part, signs in by_part(steps).items():
                # The first always counts, since oneDNN can't take a product over no columns.
                columns = tf.where((signs != 0) | (tf.range(tf.size(signs)) == 0))[:, 0]
                flat = tf.gather(by_column[part], columns) * tf.gather(signs, columns)[:, None]
                found[part] = anchored[part] + network.partial(part, tf.transpose(flat), columns)
            return found

        def score(steps: tf.Tensor, blurred: tf.Tensor | None = None) -> Any:
            partials = sums(steps)
            for part, kept in by_part(blurred).items() if blurred is not None else []:
                partials[part] += network.partial(part, means[part] * kept)
            outputs = network.finish(partials, grid, training=False)
            return outputs, model.objective.losses(outputs, batch)

        def move(steps: tf.Tensor) -> None:
            for part, own in sums(steps).items():
                anchored[part].assign(own)

        spec = tf.TensorSpec([len(self._terms)])
        self._score, self._score_blurred, self._move = (
            tf.function(own, autograph=False).get_concrete_function(*[spec] * arguments)
            for own, arguments in [(score, 1), (score, 2), (move, 1)]
        )

    def _present(self, names: Collection[str]) -> np.ndarray:
        wanted = frozenset(names)
        return np.array([wanted.issuperset(term.fields) for term in self._terms], np.float32)

    def anchor(self, names: Collection[str]) -> None:
        steps = self._present(names) - self._anchor
        if steps.any():
            self._move(tf.constant(steps))
            self._anchor += steps

    def __call__(
        self, names: Collection[str], blurred: Collection[str] = ()
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outputs `[rows, heads]`, and each row's weighted loss.

        The `blurred` fields are there too, but have their mean embedding in every row.
        """
        present = self._present(names)
        steps = tf.constant(present - self._anchor)
        if blurred:
            more = self._present({*names, *blurred}) - present
            outputs, losses = self._score_blurred(steps, tf.constant(more))
        else:
            outputs, losses = self._score(steps)
        return outputs.numpy(), losses.numpy()
