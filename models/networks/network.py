"""Networks from embeddings `[batch, fields, width]` to logits `[batch, 1]`."""

import pkgutil
import runpy
from collections.abc import Sequence

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from fscd.schemas.config.learning import Architecture
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Side

_CROSS_RANK = 64


def _flat(embeddings: tf.Tensor) -> tf.Tensor:
    return tf.reshape(embeddings, [-1, embeddings.shape[1] * embeddings.shape[2]])


def _through(layers: Sequence[keras.layers.Layer], x: tf.Tensor) -> tf.Tensor:
    for layer in layers:
        x = layer(x)
    return x


def _stack(hidden: Sequence[int], outputs: int) -> list[keras.layers.Layer]:
    return [*(keras.layers.Dense(units, "relu") for units in hidden), keras.layers.Dense(outputs)]


class MLP(keras.layers.Layer):
    """Dense layers on the joined embeddings.

    The first layer is a sum of one share per field. Serving and the search both rely on that:
    they add up shares that were computed earlier, and go on with `finish`.
    """

    def __init__(self, hidden: Sequence[int]) -> None:
        super().__init__()
        self.first, *self.rest = _stack(hidden, 1)

    def call(self, embeddings: tf.Tensor, only: tf.Tensor | None = None) -> tf.Tensor:
        """Given `only`, the embeddings are of the fields at those places, and all others are 0."""
        if only is None:
            return _through([self.first, *self.rest], _flat(embeddings))
        by_field = tf.reshape(self.first.kernel, [-1, embeddings.shape[2], self.first.units])
        kernel = tf.reshape(tf.gather(by_field, only), [-1, self.first.units])
        flat = tf.reshape(embeddings, [tf.shape(embeddings)[0], tf.shape(kernel)[0]])
        return self.finish(tf.nn.bias_add(flat @ kernel, self.first.bias))

    def finish(self, total: tf.Tensor) -> tf.Tensor:
        """Logits from the sum of all shares and the first layer's bias."""
        return _through(self.rest, tf.nn.relu(total))


class DCN(keras.layers.Layer):
    """DCN-v2, stacked: low-rank cross layers, then dense ones (Wang et al., WWW 2021)."""

    def __init__(self, hidden: Sequence[int], cross_layers: int) -> None:
        super().__init__()
        self.crosses = [tfrs.layers.dcn.Cross(_CROSS_RANK) for _ in range(cross_layers)]
        self.deep = _stack(hidden, 1)

    def call(self, embeddings: tf.Tensor) -> tf.Tensor:
        x = first = _flat(embeddings)
        for cross in self.crosses:
            x = cross(first, x)
        return _through(self.deep, x)


class TwoTower(keras.layers.Layer):
    """The dot product of a user tower and an item tower, each as deep as the ranker."""

    def __init__(self, hidden: Sequence[int], sides: Sequence[Side]) -> None:
        super().__init__()
        self.sides = tuple(sides)
        self.towers = {side: _stack(hidden, hidden[-1]) for side in ("user", "item")}
        self.bias = self.add_weight("bias", [1], initializer="zeros")

    def tower(self, side: Side, embeddings: tf.Tensor) -> tf.Tensor:
        """One side's vector, from all fields' embeddings."""
        own = [index for index, other in enumerate(self.sides) if other == side]
        return _through(self.towers[side], _flat(tf.gather(embeddings, own, axis=1)))

    def call(self, embeddings: tf.Tensor) -> tf.Tensor:
        product = self.tower("user", embeddings) * self.tower("item", embeddings)
        return tf.reduce_sum(product, axis=1, keepdims=True) + self.bias


def build(architecture: Architecture) -> keras.layers.Layer:
    """The network that the `model` settings name."""
    if architecture.network == "mlp":
        return MLP(architecture.hidden)
    if architecture.network == "dcn":
        return DCN(architecture.hidden, architecture.cross_layers)
    place, _, function = architecture.network.rpartition(":")
    try:
        if place.endswith(".py"):
            make = runpy.run_path(place)[function]
        else:
            make = pkgutil.resolve_name(architecture.network)
    except (OSError, KeyError, ImportError, AttributeError) as error:
        raise InputError(f"model.network: can't load {architecture.network}: {error!r}") from error
    network = make()
    if not isinstance(network, keras.layers.Layer):
        raise InputError(
            f"model.network: {function}() must return a tf_keras layer, but gave {type(network)}."
        )
    return network
