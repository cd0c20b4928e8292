"""The baseline that most pre-rankers are: the dot product of a user tower and an item tower."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.embedder import REQUEST
from fscd.models.grid import Grid
from fscd.models.networks.network import Network, Terms, through


class TwoTower(Network):
    """Each tower is as deep as the ranker. It needs two parts: the user's and the item's."""

    def __init__(
        self, terms: Terms, hidden: Sequence[int], heads: Sequence[str], seed: int
    ) -> None:
        super().__init__(terms, heads, seed)
        self.towers = {}
        for part, own in terms.items():
            sizes = [sum(term.width for term in own), *hidden]
            layers = [self.dense(*shape, "relu") for shape in itertools.pairwise(sizes)]
            self.towers[_side(part)] = [*layers, self.dense(hidden[-1], hidden[-1])]
        # Each head weighs the products in its own way.
        self.output = self.dense(hidden[-1], len(heads))
        self.output.kernel.assign(tf.ones_like(self.output.kernel))

    def partial(self, part: str, flat: tf.Tensor, columns: tf.Tensor | None = None) -> tf.Tensor:
        return through(self.towers[_side(part)], flat)

    def finish(self, partials: Mapping[str, tf.Tensor], grid: Grid, training: bool) -> tf.Tensor:
        return self.output(grid.combine(tf.multiply, *partials.values()))

    def start_at(self, logits: Sequence[float]) -> None:
        self.output.bias.assign(logits)

    def _named(self) -> dict[str, tf.Variable]:
        stacks = {**self.towers, "heads": [self.output]}
        return {
            f"{name}/{number}/{kind}": getattr(layer, kind)
            for name, layers in stacks.items()
            for number, layer in enumerate(layers)
            for kind in ("kernel", "bias")
        }

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._named().items()}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._named().items():
            variable.assign(arrays[name])


def _side(part: str) -> str:
    return "user_tower" if part == REQUEST else "item_tower"
