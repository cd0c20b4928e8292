"""The sections of the config that shape and train the models."""

from typing import Annotated, Literal, Self

import pydantic
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from fscd.schemas.base import Record

CROSS_RANK = 64
"""That of each of `dcn`'s cross layers."""

_SIZES = [(8, [128, 64]), (8, [64, 32]), (4, [32, 16]), (2, [16])]


class Vocabulary(Record):
    """The `encoding` section: how finely values are told apart."""

    min_count: PositiveInt = 10
    """A value seen fewer times than this in the training split counts as unseen."""
    max_keys: PositiveInt = 5_000_000
    """The most keys that one field keeps, by frequency."""
    buckets: Annotated[int, pydantic.Field(ge=2, le=1024)] = 32
    """The most quantile buckets for a numeric field. A log with few clicks gets fewer."""


class Architecture(Record):
    """The `model` section: the network that the ranker and the pre-ranker share."""

    network: str = "mlp"
    """`mlp`, `dcn`, or your own as `file.py:function` or `package.module:function`."""
    width: Annotated[int, pydantic.Field(ge=1, le=1024)] | None = None
    """The width of a field's embedding, unless it has its own. If omitted it is 8, and the
    pre-ranker's fields each get the least that does as well."""
    hidden: Annotated[list[PositiveInt], pydantic.Field(min_length=1)] | None = None
    """The units of each hidden layer. If omitted they are `[128, 64]`, and the pre-ranker gets the
    fewest that do as well."""
    cross_layers: PositiveInt = 2
    """The number of cross layers in `dcn`."""

    @property
    def embedding_width(self) -> int:
        return self.width or _SIZES[0][0]

    @property
    def layers(self) -> list[int]:
        return self.hidden or _SIZES[0][1]

    def settled(self) -> Self:
        """A copy that leaves nothing open."""
        return self.but(width=self.embedding_width, hidden=self.layers)

    def sizes(self) -> list[Self]:
        """The networks that a pre-ranker may have, largest first. Widths are upper limits."""
        if self.network != "mlp":
            return [self.settled()]
        sizes = [
            self.but(width=self.width or width, hidden=self.hidden or hidden)
            for width, hidden in _SIZES
        ]
        return [size for number, size in enumerate(sizes) if size not in sizes[:number]]

    @property
    def is_own(self) -> bool:
        return ":" in self.network

    @pydantic.field_validator("network")
    @classmethod
    def _check_network(cls, value: str) -> str:
        if value not in ("mlp", "dcn") and ":" not in value:
            raise ValueError(f"use mlp, dcn or file.py:function, but got {value!r}.")
        return value


class Training(Record):
    """The `train` section, which holds for every model."""

    objective: Literal["order", "labels"] = "order"
    """`order` learns from the ranker's lists, and without lists judges fields within requests.
    `labels` is the paper's: the labels' pooled loss on the click log."""
    batch_size: PositiveInt = 1024
    """Rows in a step, over all workers. Small logs use less, to get 64 steps an epoch."""
    learning_rate: PositiveFloat = 2e-3
    """Adam's step size for the network."""
    embedding_learning_rate: PositiveFloat = 0.1
    """Adagrad's step size for the embeddings."""
    l2: NonNegativeFloat = 5.0
    """λ in the penalty (λ/N)(‖w‖² + ‖v‖²), for N training rows. With few clicks it is lowered."""
    max_epochs: PositiveInt = 20
    """The most passes over the training split."""
    patience: PositiveInt = 3
    """Training stops once validation loss has failed to improve this many times."""


class Gating(Record):
    """The `gate` section."""

    method: Literal["fscd", "dropout", "dfs"] = "fscd"
    """`fscd`, or one of the paper's baselines, which ignore costs: `dropout` or `dfs`."""
    cost_weight: NonNegativeFloat | Literal["paper"] = 2e-3
    """The weight of the cost penalty, as a share of the base rate's entropy. `paper` is 1/N."""
    temperature: PositiveFloat = 0.1
    """t in the relaxed Bernoulli gate."""
    learning_rate: PositiveFloat = 0.08
    """Adam's step size for the gates."""
    holdout: Annotated[float, pydantic.Field(ge=0, le=0.5)] = 0.25
    """The share of training rows that teach the gates alone. With 0, as in the paper, a gate opens
    for an id that the model has merely memorized."""


class FineTuning(Record):
    """The `fine_tune` section."""

    distill: Annotated[float, pydantic.Field(ge=0, le=1)] = 0.0
    """The share of the training target that is the ranker's score instead of the label."""
    from_live: bool = False
    """With `select.from`: start from the live model, matching embeddings by key."""
    through_newest: bool = False
    """After the model is measured, train once more on the validation and test rows."""


class Baselines(Record):
    """The `baselines` section: the models that the pre-ranker is compared with."""

    ranker: bool = True
    """Train the all-fields ranker, unless `data.ranker_score` stands for it."""
    two_tower: bool = True
    """Train a two-tower model on the user and item fields."""
