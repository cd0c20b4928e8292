"""What the user asks to be selected, and `selection.json`, which answers it."""

import re
from typing import Literal, Self

import pydantic

from fscd.schemas.base import Record, Stored, Text, Texts
from fscd.schemas.cost import Costs, add_up
from fscd.schemas.fields import Field


class Select(Record):
    """The `select` section of the config."""

    top_k: pydantic.PositiveInt | None = None
    """The most fields to keep."""
    budget: Text | None = None
    """The most that they may cost: a share of the total such as `6%`, or an amount."""
    method: Literal["gates", "search"] | None = None
    """`gates` follows the paper's order. `search`, the default with a budget, refines it."""
    keep: Texts = []
    """Fields that must be kept."""
    drop: Texts = []
    """Fields that must not be."""
    frozen: str | None = pydantic.Field(None, alias="from")
    """An earlier `selection.json`, whose fields are used as they are."""

    @pydantic.field_validator("budget")
    @classmethod
    def _check_budget(cls, value: str | None) -> str | None:
        if value is None:
            return None
        match = re.fullmatch(r"(\d*\.?\d+(?:[eE][-+]?\d+)?) ?(%?)", value.strip())
        if not match or float(match[1]) == 0 or (match[2] and float(match[1]) > 100):
            raise ValueError(f"use a share such as 6% or an amount such as 8.4, but got {value!r}.")
        return match[1] + match[2]

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.frozen and (self.top_k or self.budget or self.method or self.keep or self.drop):
            raise ValueError("`from` fixes the fields, so it takes no other key.")
        if not (self.frozen or self.top_k or self.budget):
            raise ValueError("give top_k, budget or from.")
        if both := set(self.keep) & set(self.drop):
            raise ValueError(f"{min(both)!r} is in both `keep` and `drop`.")
        return self

    def amount(self, total: float) -> float | None:
        """The budget in units of cost."""
        if self.budget is None:
            return None
        share = total / 100 if self.budget.endswith("%") else 1.0
        return add_up([float(self.budget.rstrip("%")) * share])


class Ranked(Field):
    """One field's standing."""

    rank: int
    """Its place in the gates' order, from 1."""
    keep_probability: float
    cost: float
    """What it costs alone, its group's look-up included."""
    selected: bool
    verdict: Literal["kept", "forced in", "forced out", "little signal", "covered", "too dear"]
    reason: str


class Swap(Record):
    """One move of the search."""

    added: list[str]
    removed: list[str]
    estimated_logloss: float


class Point(Record):
    """A field list on the frontier. Its quality is an estimate, on validation rows."""

    fields: list[str]
    cost: float
    estimated_auc: float
    estimated_logloss: float
    chosen: bool = False


class Selection(Stored):
    """The fields to serve, and why."""

    FILE = "selection.json"

    selected: list[str]
    cost: float
    total_cost: float
    budget: float | None = None
    method: Literal["gates", "search", "frozen"]
    costs: Costs
    fields: list[Ranked]
    swaps: list[Swap] = []
    frontier: list[Point] = []
    notes: list[str] = []
