"""What every kind of field provides.

Fields of one kind, side and width form a block, and are computed together. A block's columns come
either from the encoded files (`pack`) or from a request's raw values (`encoder`), and then take
one path to the embeddings. So a model is served as it was trained.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, NamedTuple

import numpy as np
import tensorflow as tf

from fscd.models.batch import Column
from fscd.models.fields.table import Tables
from fscd.models.grid import Grid
from fscd.schemas.encoding import Encoded

Source = Callable[[str, bool], Column]
"""Gives an encoded column by name: for each request if told so, or else for each row."""
Columns = dict[str, Column]
Encode = Callable[[Mapping[str, tf.Tensor]], Columns]
"""From raw values by field name: `[n]`, or padded `[n, length]`, for n requests or rows."""


class Term(NamedTuple):
    """One input of the network. It is usually one field's embedding."""

    name: str
    width: int
    fields: tuple[str, ...]
    """It is there only if all of these are, and it is multiplied by all their gates."""


class Setup(NamedTuple):
    """What a block is built with."""

    tables: Tables
    width: int
    random: np.random.Generator
    unpooled: bool = False
    """Whether the network wants sequences as they are."""


class Block(tf.Module):
    """Turns some fields' columns into embeddings `[n, terms, width]`."""

    TOGETHER: ClassVar[bool] = True
    """Whether several fields can share a block."""
    SKIPS: ClassVar[bool] = False
    """Whether its columns are `[n, fields]`, and it can compute `only` some of those."""

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__()
        # A closure keeps the fields out of checkpoints and SavedModels.
        self._fields, self.width = lambda: fields, setup.width

    @property
    def fields(self) -> Sequence[Encoded]:
        return self._fields()

    @property
    def terms(self) -> list[Term]:
        return [Term(field.name, self.width, (field.name,)) for field in self.fields]

    @property
    def per_request(self) -> bool:
        """Whether its embeddings are the same for all of a request's candidates."""
        return all(field.side == "user" for field in self.fields)

    @property
    def inputs(self) -> list[str]:
        """The raw values that it reads."""
        return [field.name for field in self.fields]

    @property
    def dense_weights(self) -> list[tf.Variable]:
        """Its weights outside the embedding tables."""
        return []

    def holds_per_request(self, column: str) -> bool:
        return self.per_request

    def pack(self, source: Source) -> Columns:
        raise NotImplementedError

    def encoder(self) -> Encode:
        """A module that holds the look-up tables."""
        raise NotImplementedError

    def __call__(self, columns: Columns, grid: Grid, only: tf.Tensor | None = None) -> tf.Tensor:
        raise NotImplementedError

    def arrays(self) -> dict[str, np.ndarray]:
        """Its `dense_weights`, under names that don't depend on which fields share the block."""
        return {}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The reverse of `arrays`."""


class Single(Block):
    """A block of one field, whose weights need no taking apart."""

    TOGETHER = False

    def __init__(self, fields: Sequence[Encoded], setup: Setup) -> None:
        super().__init__(fields, setup)
        self._weights: dict[str, tf.Variable] = {}

    def weight(self, name: str, start: np.ndarray) -> tf.Variable:
        variable = tf.Variable(start.astype(np.float32))
        self._weights[f"{name}/{self.fields[0].name}"] = variable
        return variable

    @property
    def dense_weights(self) -> list[tf.Variable]:
        return list(self._weights.values())

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: variable.numpy() for name, variable in self._weights.items()}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        for name, variable in self._weights.items():
            variable.assign(arrays[name])
