"""The FSCD gate."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import tensorflow as tf

from fscd.models.training.centring import centred_gradient
from fscd.schemas.cost import Costs, Group

_CLOSED = -4.0


class GateLogic:
    """Learns which fields earn their cost (Ma et al., SIGIR 2021, arXiv 2105.07706).

    In training, each row's embedding of field j is multiplied by

        z = σ((logit δ_j + logit u) / t),  u ~ U(0, 1)

    which is nearly 1 with the learned probability δ_j, and nearly 0 otherwise. The layer adds
    `cost_weight · Σ_j c_j · z_j`, averaged over rows, to the model's loss. Outside training it
    multiplies by δ_j. Gradients reach the embeddings centred over the batch: see `centring`.

    This class is all of the layer but its base, which `keras2.Gate` and `keras3.Gate` add.

    >>> from fscd.models import Gate
    >>> gate = Gate({"user": 0.4, "item": 1.5})
    >>> gated = gate({"user": tf.ones([32, 4]), "item": tf.ones([32, 16])}, training=True)
    >>> gated["item"].shape
    TensorShape([32, 16])

    Args:
        costs: Each field's cost, by name.
        cost_weight: The penalty's weight on a mean loss. The paper's is 1 / training rows.
        temperature: t.
        method: `fscd`, or a baseline that ignores costs. `dropout` is Dropout-FR: the same gate
            with one penalty for all fields. `dfs` is a plain weight under an L1 penalty.
        groups: Costs paid once if any of some fields is kept: `{name: {cost, fields}}`.
        seed: Seeds u.

    Input and output: embeddings as a dict by name or a list in the order of `costs`, each
    `[batch, ...]` of any width, or as one tensor `[batch, fields, width]`.
    """

    add_weight: Callable[..., Any]
    add_loss: Callable[[tf.Tensor], None]
    noise: Callable[[tf.Tensor, int], tf.Tensor]
    """Draws u for some rows and columns."""

    def __init__(
        self,
        costs: Mapping[str, float],
        cost_weight: float = 3e-4,
        temperature: float = 0.1,
        method: Literal["fscd", "dropout", "dfs"] = "fscd",
        groups: Mapping[str, Any] | None = None,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not costs or not all(0 <= cost < np.inf for cost in dict(costs).values()):
            raise ValueError(f"`costs` must map names to numbers from 0 up, but got {costs}.")
        if temperature <= 0:
            raise ValueError(f"`temperature` must be positive, but got {temperature}.")
        if method not in ("fscd", "dropout", "dfs"):
            raise ValueError(f"`method` must be fscd, dropout or dfs, but got {method!r}.")
        shared = {name: Group.model_validate(group) for name, group in (groups or {}).items()}
        self.costs = Costs(own=dict(costs), groups=shared)
        self.cost_weight, self.temperature = cost_weight, temperature
        self.method, self.seed = method, seed
        self.logits = self.add_weight(name="logits", shape=[len(self.names)], initializer="ones")
        if method == "fscd":
            # Like the prior, this favours cheap fields, but it leaves costly ones open often enough
            # for the network to find out what they are worth.
            alone = [self.costs.of([name]) for name in self.names]
            self.logits.assign([max(-1.0, 3 - 2 * math.log1p(cost)) for cost in alone])

    @property
    def names(self) -> list[str]:
        return list(self.costs.own)

    def draw(self, uniform: tf.Tensor) -> tf.Tensor:
        """z for the draws u, both `[batch, fields]`."""
        return tf.sigmoid((self.logits + tf.math.log(uniform / (1 - uniform))) / self.temperature)

    def expected(self) -> tf.Tensor:
        """What each field is multiplied by outside training."""
        return tf.identity(self.logits) if self.method == "dfs" else tf.sigmoid(self.logits)

    def penalty(self, z: tf.Tensor) -> tf.Tensor:
        """The weighted cost of the gates `z`, averaged over rows."""
        if self.method != "fscd":
            mean_cost = self.costs.total / len(self.names)
            return self.cost_weight * mean_cost * tf.reduce_sum(tf.reduce_mean(tf.abs(z), axis=0))
        paid = tf.reduce_sum(tf.reduce_mean(z, axis=0) * list(self.costs.own.values()))
        if groups := self.costs.groups.values():
            members = [[float(name in group.fields) for group in groups] for name in self.names]
            all_closed = tf.exp(tf.math.log(1 - z * (1 - 1e-6)) @ tf.constant(members))
            any_open = 1 - tf.reduce_mean(all_closed, axis=0)
            paid += tf.reduce_sum(any_open * [group.cost for group in groups])
        return self.cost_weight * paid

    def switch(
        self, rows: tf.Tensor, leader: tf.Tensor | None, shared: Any, training: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """z and its penalty. In the `shared` columns, each row takes the draw of its `leader`."""
        if not training or self.method == "dfs":
            z = tf.tile(self.expected()[None], [rows if training else 1, 1])
            return z, self.penalty(z)
        uniform = self.noise(rows, len(self.names))
        if leader is not None:
            uniform = tf.where(shared, tf.gather(uniform, leader), uniform)
        z = self.draw(uniform)
        return z, self.penalty(z)

    def prepare(self, embeddings: tf.Tensor) -> tf.Tensor:
        return centred_gradient(embeddings)

    def call(self, embeddings: Any, training: bool | None = None) -> Any:
        fields = self._in_order(embeddings)
        z, penalty = self.switch(tf.shape(fields[0])[0], None, None, bool(training))
        self.add_loss(penalty)
        if training:
            fields = list(map(self.prepare, fields))
        if not tf.nest.is_nested(embeddings):
            return fields[0] * z[:, :, None]
        gated = [
            field * tf.reshape(column, [-1] + [1] * (len(field.shape) - 1))
            for field, column in zip(fields, tf.unstack(z, len(fields), axis=1), strict=True)
        ]
        return dict(zip(self.names, gated, strict=True)) if isinstance(embeddings, dict) else gated

    def _in_order(self, embeddings: Any) -> Sequence[tf.Tensor]:
        if isinstance(embeddings, dict):
            if set(embeddings) == set(self.names):
                return [embeddings[name] for name in self.names]
            got: object = sorted(embeddings)
        elif tf.nest.is_nested(embeddings):
            if len(embeddings) == len(self.names):
                return embeddings
            got = f"a list of {len(embeddings)}"
        else:
            if len(embeddings.shape) == 3 and embeddings.shape[1] == len(self.names):
                return [embeddings]
            got = f"a tensor of shape {embeddings.shape}"
        raise ValueError(f"The gate needs one embedding for each of {self.names}, but got {got}.")

    def closed(self) -> tf.Tensor:
        """Whether each gate is so nearly shut that its field no longer matters to training."""
        return (self.logits < _CLOSED) & (self.method != "dfs")

    def scores(self) -> dict[str, float]:
        """Each field's logit, or its weight's size under `dfs`. Probabilities would tie at 1."""
        values = self.logits.numpy()
        values = np.abs(values) if self.method == "dfs" else values
        return dict(zip(self.names, values.tolist(), strict=True))

    def keep_probabilities(self) -> dict[str, float]:
        """δ for each field."""
        values = np.minimum(np.abs(self.expected().numpy()), 1)
        return dict(zip(self.names, values.tolist(), strict=True))

    def select(self, top_k: int | None = None, budget: float | None = None) -> list[str]:
        """The best fields, in order: at most `top_k` of them, which cost at most `budget`."""
        scores = self.scores()
        return self.costs.fill(sorted(scores, key=lambda name: -scores[name]), top_k, budget)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {  # type: ignore[misc]
            "costs": list(self.costs.own.items()),  # Pairs, since savers may sort a dict's keys.
            "cost_weight": self.cost_weight,
            "temperature": self.temperature,
            "method": self.method,
            "groups": {name: group.model_dump() for name, group in self.costs.groups.items()},
            "seed": self.seed,
        }
