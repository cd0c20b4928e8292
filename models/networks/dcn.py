"""`dcn`: DCN-v2, stacked: low-rank cross layers, then dense ones (Wang et al., WWW 2021)."""

import itertools
from collections.abc import Mapping, Sequence

import tensorflow as tf
import tensorflow_recommenders as tfrs
import tf_keras as keras

from fscd.models.grid import Grid
from fscd.models.networks.network import Joined, Terms, through
from fscd.schemas.config.learning import CROSS_RANK, Architecture


class DCN(Joined):
    def __init__(
        self,
        terms: Terms,
        names: Sequence[str],
        shape: Architecture,
        heads: Sequence[str],
        seed: int,
    ) -> None:
        super().__init__(terms, names, heads, seed)
        sizes = [sum(width for _, width in self.widths), *shape.layers]
        x = first = keras.Input([sizes[0]])
        for _ in range(shape.cross_layers):
            start = keras.initializers.TruncatedNormal(seed=self._seeds())
            x = tfrs.layers.dcn.Cross(CROSS_RANK, kernel_initializer=start)(first, x)
        deep = [self.dense(*own, "relu") for own in itertools.pairwise(sizes)]
        self.layer = keras.Model(first, through([*deep, self.dense(sizes[-1], len(heads))], x))

    def finish(self, partials: Mapping[str, tf.Tensor], grid: Grid, training: bool) -> tf.Tensor:
        return self.layer(self.joined(partials, grid))
