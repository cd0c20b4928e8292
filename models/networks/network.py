"""What every network provides.

A network's input comes in parts: what is the same for a whole request, what a catalogue can store
for an item, and the rest. `partial` takes one part as far as it can go alone, and `finish` does the
rest. Training, the search, timing and serving all call just these two.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf
import tf_keras as keras

from fscd.models.fields.block import Term
from fscd.models.fields.embedder import REQUEST
from fscd.models.grid import Grid

Terms = Mapping[str, Sequence[Term]]
"""Each part's terms, in the order of its input."""


class Network(tf.Module):
    """Turns the embeddings of some terms into one logit for each head."""

    SKIPS: ClassVar[bool] = False
    """Whether `partial` can take just some `columns` of its part, with the others as zeros."""

    def __init__(self, terms: Terms, heads: Sequence[str], seed: int) -> None:
        super().__init__()
        self._terms, self.heads = lambda: terms, tuple(heads)
        self._seeds = itertools.count(seed * 1000 + 1).__next__

    @property
    def terms(self) -> Terms:
        return self._terms()

    def partial(self, part: str, flat: tf.Tensor, columns: tf.Tensor | None = None) -> tf.Tensor:
        """`[n, any size]`, from a part's embeddings side by side, `[n, their widths]`."""
        return flat

    def finish(self, partials: Mapping[str, tf.Tensor], grid: Grid, training: bool) -> tf.Tensor:
        """`[rows, heads]`."""
        raise NotImplementedError

    def start_at(self, logits: Sequence[float]) -> None:
        """Sets each head's bias, so that training doesn't spend its first steps finding it."""
        raise NotImplementedError

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights, under names that don't depend on how the terms fall into parts."""
        raise NotImplementedError

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        raise NotImplementedError

    def dense(self, inputs: int, units: int, activation: str | None = None) -> keras.layers.Dense:
        start = keras.initializers.GlorotUniform(self._seeds())
        layer = keras.layers.Dense(units, activation, kernel_initializer=start)
        layer.build([None, inputs])
        return layer


class Joined(Network):
    """A Keras layer on all the embeddings at once, in the order of `names` whatever their parts."""

    def __init__(self, terms: Terms, names: Sequence[str], heads: Sequence[str], seed: int) -> None:
        super().__init__(terms, heads, seed)
        flat = [term for own in terms.values() for term in own]
        widths = {term.name: term.width for term in flat}
        starts = dict(zip(widths, np.cumsum([0, *widths.values()]), strict=False))
        self.widths = tuple((name, widths[name]) for name in dict.fromkeys([*names, *widths]))
        order = np.concatenate([starts[name] + np.arange(width) for name, width in self.widths])
        self._order = None if (np.diff(order) == 1).all() else tf.constant(order)
        self.layer: keras.layers.Layer

    def joined(self, partials: Mapping[str, tf.Tensor], grid: Grid) -> tf.Tensor:
        rows = [grid.spread(x) if part == REQUEST else x for part, x in partials.items()]
        flat = tf.concat(rows, axis=1)
        return flat if self._order is None else tf.gather(flat, self._order, axis=1)

    def start_at(self, logits: Sequence[float]) -> None:
        biases = [w for w in self.layer.trainable_weights if w.shape == [len(logits)]]
        if biases:
            biases[-1].assign(logits)

    def arrays(self) -> dict[str, np.ndarray]:
        """The layer's weights by number, and the terms' widths, which say how to cut those down."""
        widths = {f"width/{name}": np.array(width) for name, width in self.widths}
        return widths | {f"network/{i}": own for i, own in enumerate(self.layer.get_weights())}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.layer.set_weights([arrays[f"network/{i}"] for i in range(len(self.layer.weights))])


def through(layers: Sequence[keras.layers.Layer], x: tf.Tensor) -> tf.Tensor:
    for layer in layers:
        x = layer(x)
    return x
