"""Labels as the config declares them, and what a model is trained to predict."""

import re
from typing import Literal, Self

import pydantic

from fscd.schemas.base import Record, Texts

LabelKind = Literal["binary", "grade", "amount"]

ORDER, RANK = "fscd:order", "fscd:rank"
"""The ranker's score on a normal scale, and the share of a row's list that it puts higher."""


class Label(Record):
    """One label. A bare number stands for its `weight`."""

    kind: LabelKind = "binary"
    """`binary`, `grade` (0, 1, 2 and so on) or `amount` (any number from 0 up)."""
    weight: float = 1.0
    """What one unit of it adds to the served score."""
    positive: Texts = []
    """For a binary label: the values that count as 1, where those are not 1, true or yes."""
    at_least: float | None = None
    """For a binary label: the number from which a value counts as 1."""

    @pydantic.model_validator(mode="after")
    def _check_positives(self) -> Self:
        told = bool(self.positive) + (self.at_least is not None)
        if told > (self.kind == "binary"):
            raise ValueError("only a binary label takes `positive` or `at_least`, and not both.")
        return self


class Target(Record):
    """A label, with what the training split shows of it."""

    name: str
    kind: LabelKind = "binary"
    weight: float = 1.0
    mean: float = 0.5
    unit: float = 1.0
    """Its scale: 1 if it is binary, the highest grade, or the mean amount."""


class Goal(Record):
    """What a model learns."""

    labels: list[Target] = [Target(name="label")]
    passed: float | None = None
    """If it learns the ranker's order: the share of a list that the pre-ranker passes on."""
    by_request: bool = False
    """Whether its rows come grouped by request."""

    @property
    def calibrates_order(self) -> bool:
        """With lists and one binary label, the order itself is turned into a probability."""
        return self.passed is not None and [label.kind for label in self.labels] == ["binary"]

    @property
    def heads(self) -> list[str]:
        """The model's outputs."""
        return [ORDER] * (self.passed is not None) + [label.name for label in self.labels]

    @property
    def trained_heads(self) -> list[str]:
        """Those that the network gives."""
        return [ORDER] if self.calibrates_order else self.heads

    @property
    def outputs(self) -> list[str]:
        """What the signatures give."""
        return list(dict.fromkeys(["score", *(self.output_of(own.name) for own in self.labels)]))

    def for_selection(self) -> Self:
        """Where there are lists, they alone decide the fields."""
        return self.but(labels=[]) if self.passed else self

    def output_of(self, label: str) -> str:
        """The name under which the signatures give a label's expected value."""
        if len(self.trained_heads) == 1:
            return "score"
        names: list[str] = []
        for own in self.labels:
            name = "score_" + re.sub(r"\W", "_", own.name, flags=re.ASCII)
            while name in names:
                name += "_"
            names.append(name)
        return names[[own.name for own in self.labels].index(label)]
