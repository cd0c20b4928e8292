"""The model: embeddings, an optional gate, and a network on a TFRS ranking task."""

from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from fscd.models import loss
from fscd.models.batch import Rows
from fscd.models.fields.embedding import Embedding
from fscd.models.gate import Gate
from fscd.models.networks import network as networks
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError

_SCORING_CELLS = 2**18


class Ranker(tfrs.Model):
    """Scores encoded rows. The gated model, the pre-ranker and both baselines are all `Ranker`s.

    Args:
        encoding: The fields.
        spec: The network.
        seed: Seeds the first weights.
        gate: A layer between the embeddings and the network. It is not saved.
    """

    def __init__(
        self,
        encoding: Encoding,
        spec: ModelSpec,
        seed: int = 0,
        gate: keras.layers.Layer | None = None,
    ) -> None:
        super().__init__()
        keras.utils.set_random_seed(seed)
        self.encoding, self.spec, self.gate = encoding, spec, gate
        self.base_rate = 0.5
        shape = spec.architecture
        self.embedding = Embedding(encoding, shape.width, seed)
        if spec.two_tower:
            self.network = networks.TwoTower(shape.hidden, [f.side for f in encoding.fields])
        else:
            self.network = networks.build(shape)
        self.task = loss.ranking_task()
        logits = self.network(tf.zeros([2, len(encoding.fields), shape.width]))
        if logits.shape not in ([2], [2, 1]):
            raise InputError(
                "model.network must turn [batch, fields, width] into logits [batch, 1], "
                f"but gave {logits.shape} for a batch of 2."
            )
        self._score = tf.function(self.call, input_signature=[self.row_spec()], autograph=False)

    def row_spec(self) -> Rows:
        bags = self.embedding.bags
        return Rows(
            tf.TensorSpec([None, len(self.encoding.fields) - bags], tf.int32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([None, bags], tf.int32),
            tf.TensorSpec([None], tf.float32),
            tf.TensorSpec([None], tf.float32),
        )

    def call(self, rows: Rows, training: bool = False, only: tf.Tensor | None = None) -> tf.Tensor:
        """Logits. Given `only`, from `open_fields`, the rows hold just those fields."""
        some = {} if only is None else {"only": only}
        embeddings = self.embedding(rows)
        if self.gate is not None:
            embeddings = self.gate(embeddings, training=training, **some)
        return tf.reshape(self.network(embeddings, training=training, **some), [-1])

    def compute_loss(
        self, rows: Rows, training: bool = False, only: tf.Tensor | None = None
    ) -> tf.Tensor:
        logits = self(rows, training=training, only=only)
        return self.task(rows.label, logits, sample_weight=rows.weight, compute_metrics=False)

    def open_fields(self) -> tf.Tensor | None:
        """The places of the fields that training must still compute, or None for all of them.

        Most gates close early, and an MLP can skip their fields. Multi fields are always computed.
        """
        if not isinstance(self.gate, Gate) or not isinstance(self.network, networks.MLP):
            return None
        is_multi = [field.kind == "multi" for field in self.encoding.fields]
        # The best field stays, since oneDNN aborts the process on a product over no columns.
        is_best = self.gate.logits == tf.reduce_max(self.gate.logits)
        return tf.cast(tf.where(~self.gate.closed() | is_multi | is_best)[:, 0], tf.int32)

    def logits(self, rows: Rows) -> np.ndarray:
        """Scores any number of rows, in batches that stay in the processor's cache."""
        size = max(256, _SCORING_CELLS // len(self.encoding.fields))
        batches = []
        while rows.size:
            batches.append(self._score(rows.between(0, size)).numpy())
            rows = rows.between(size)
        return np.concatenate(batches)

    def start_at(self, base_rate: float) -> None:
        """Sets the output's bias, so that training doesn't spend its first steps finding it."""
        self.base_rate = base_rate
        biases = [w for w in self.network.trainable_weights if w.shape == [1]]
        if biases:
            biases[-1].assign([np.log(base_rate / (1 - base_rate))])

    def arrays(self) -> list[np.ndarray]:
        """The table, then the network's weights."""
        return [self.embedding.table.numpy(), *self.network.get_weights()]

    def assign(self, arrays: list[Any]) -> None:
        """The reverse of `arrays`."""
        self.embedding.table.assign(arrays[0])
        self.network.set_weights(arrays[1:])
