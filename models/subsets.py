"""One network that can score any subset of some fields, so that trying a subset is cheap."""

from collections.abc import Collection

import numpy as np
import tensorflow as tf
import tf_keras as keras

from fscd.models.batch import Rows
from fscd.models.model import Ranker
from fscd.models.noise import Noise

_BLOCK_ROWS = 1024  # A block's activations stay in the processor's cache.


class Masks(keras.layers.Layer):
    """Hides fields from each row, by one of a pool of masks `[masks, fields]`.

    Unlike the gate, it leaves gradients uncentred, so the network can tell which fields it has.
    """

    def __init__(self, pool: np.ndarray, seed: int) -> None:
        super().__init__()
        self.pool = tf.constant(pool, tf.float32)
        self.noise = Noise(seed)

    def call(self, embeddings: tf.Tensor, training: bool = False) -> tf.Tensor:
        rows, size = tf.shape(embeddings)[0], self.pool.shape[0]
        picks = tf.cast(self.noise(rows, 1)[:, 0] * size, tf.int32) if training else tf.range(rows)
        return embeddings * tf.gather(self.pool, picks % size)[:, :, None]


class SubsetScorer:
    """Scores fixed rows under any subset of the fields of an MLP that was trained with `Masks`.

    The first layer is a sum over fields. The sum for one subset, the anchor, is kept, so a subset
    near it costs only the fields that differ.
    """

    def __init__(self, model: Ranker, rows: Rows) -> None:
        self._places = {name: index for index, name in enumerate(model.encoding.names)}
        self._embeddings = np.ascontiguousarray(model.embedding(rows).numpy().transpose(1, 2, 0))
        kernel, bias, *self._rest = model.network.get_weights()
        self._kernel = kernel.reshape(len(self._places), -1, len(bias))
        self._anchor: set[str] = set()
        self._total = np.tile(bias, (rows.size, 1))

    def _difference(self, names: Collection[str]) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices whose product takes the anchor's sum to that of `names`."""
        changed = sorted(self._anchor.symmetric_difference(names))
        places = [self._places[name] for name in changed]
        signs = np.array([-1 if name in self._anchor else 1 for name in changed], np.float32)
        kernel = self._kernel[places] * signs[:, None, None]
        rows, units = self._total.shape
        return self._embeddings[places].reshape(-1, rows).T, kernel.reshape(-1, units)

    def anchor(self, names: Collection[str]) -> None:
        self._total += np.matmul(*self._difference(names))
        self._anchor = set(names)

    def logits(self, names: Collection[str]) -> np.ndarray:
        embeddings, kernel = self._difference(names)
        logits = np.empty(len(self._total), np.float32)
        for start in range(0, len(logits), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            x = embeddings[block] @ kernel
            x += self._total[block]
            for weights, bias in zip(self._rest[::2], self._rest[1::2], strict=True):
                x = np.maximum(x, 0, out=x) @ weights
                x += bias
            logits[block] = x[:, 0]
        return logits
