"""`mlp`: dense layers on the joined embeddings."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from fscd.models.fields.embedder import REQUEST
from fscd.models.grid import Grid
from fscd.models.networks.network import Network, Terms, through


class MLP(Network):
    """The first layer is a sum over terms, so a part's partial sum is all that it passes on."""

    SKIPS = True

    def __init__(
        self, terms: Terms, hidden: Sequence[int], heads: Sequence[str], seed: int
    ) -> None:
        super().__init__(terms, heads, seed)
        widths = [sum(term.width for term in own) for own in terms.values()]
        first = self.dense(sum(widths), hidden[0]).kernel.numpy()
        pieces = np.split(first, np.cumsum(widths)[:-1])
        self.kernels = dict(zip(terms, map(tf.Variable, pieces), strict=True))
        self.bias = tf.Variable(tf.zeros([hidden[0]]))
        self.layers = [self.dense(*shape, "relu") for shape in itertools.pairwise(hidden)]
        self.output = self.dense(hidden[-1], len(heads))

    def partial(self, part: str, flat: tf.Tensor, columns: tf.Tensor | None = None) -> tf.Tensor:
        kernel = tf.convert_to_tensor(self.kernels[part])
        return flat @ (kernel if columns is None else tf.gather(kernel, columns))

    def finish(self, partials: Mapping[str, tf.Tensor], grid: Grid, training: bool) -> tf.Tensor:
        total = tf.add_n([own for part, own in partials.items() if part != REQUEST])
        if REQUEST in partials:
            total = grid.combine(tf.add, partials[REQUEST] + self.bias, total)
        else:
            total = tf.nn.bias_add(total, self.bias)
        return through([*self.layers, self.output], tf.nn.relu(total))

    def start_at(self, logits: Sequence[float]) -> None:
        self.output.bias.assign(logits)

    def arrays(self) -> dict[str, np.ndarray]:
        found = {"hidden/0/bias": self.bias.numpy()}
        for part, terms in self.terms.items():
            pieces = np.split(self.kernels[part].numpy(), np.cumsum([t.width for t in terms]))
            found |= {f"first/{t.name}": piece for t, piece in zip(terms, pieces, strict=False)}
        for number, layer in enumerate(self.layers, 1):
            found[f"hidden/{number}/kernel"], found[f"hidden/{number}/bias"] = layer.get_weights()
        kernel, bias = self.output.get_weights()
        rows = np.vstack([kernel, bias]).T
        return found | {f"head/{name}": row for name, row in zip(self.heads, rows, strict=True)}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.bias.assign(arrays["hidden/0/bias"])
        for part, terms in self.terms.items():
            self.kernels[part].assign(np.vstack([arrays[f"first/{t.name}"] for t in terms]))
        for number, layer in enumerate(self.layers, 1):
            layer.set_weights([arrays[f"hidden/{number}/{name}"] for name in ("kernel", "bias")])
        columns = np.array([arrays[f"head/{name}"] for name in self.heads]).T
        self.output.set_weights([columns[:-1], columns[-1]])
