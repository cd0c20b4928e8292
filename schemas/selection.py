"""What the user asks to be selected, and `selection.json`, which answers it."""

import json
import re
from typing import Literal, Self

import pydantic

from fscd.schemas.base import Record, Stored, Text, Texts
from fscd.schemas.config.learning import Architecture
from fscd.schemas.cost import Costs, add_up
from fscd.schemas.fields import Field


class Select(Record):
    """The `select` section of the config."""

    top_k: pydantic.PositiveInt | None = None
    """The most fields to keep."""
    budget: Text | None = None
    """The most that they may cost: a share of the total such as `6%`, or an amount."""
    latency: Text | None = None
    """The most time for `funnel.candidates`, fetching and scoring together, such as `15ms`."""
    method: Literal["gates", "search"] | None = None
    """`gates` fills the limits in the paper's order. `search`, the default, refines that."""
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

    @pydantic.field_validator("latency")
    @classmethod
    def _check_latency(cls, value: str | None) -> str | None:
        match = re.fullmatch(r"(\d*\.?\d+) ?ms", (value or "").strip())
        if value is not None and not (match and float(match[1])):
            raise ValueError(f"use milliseconds, such as 15ms, but got {value!r}.")
        return match and f"{match[1]}ms"

    @property
    def latency_ms(self) -> float | None:
        return float(self.latency.removesuffix("ms")) if self.latency else None

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        has_limit = self.top_k or self.budget or self.latency
        if self.frozen and (has_limit or self.method or self.keep or self.drop):
            raise ValueError("`from` fixes the fields, so it takes no other key.")
        if not (self.frozen or has_limit):
            raise ValueError("give top_k, budget, latency or from.")
        if both := set(self.keep) & set(self.drop):
            raise ValueError(f"{min(both)!r} is in both `keep` and `drop`.")
        return self

    def amount(self, total: float) -> float | None:
        """The budget in units of cost."""
        if self.budget is None:
            return None
        share = total / 100 if self.budget.endswith("%") else 1.0
        return add_up([float(self.budget.rstrip("%")) * share])


Verdict = Literal["kept", "forced in", "forced out", "little signal", "covered", "too dear"]


class Ranked(Field):
    """One field's standing."""

    rank: int
    """Its place in the gates' order, from 1."""
    keep_probability: float
    cost: float
    """What it costs alone, its group's look-up included."""
    selected: bool
    verdict: Verdict
    reason: str
    gain: float | None = None
    """The share of the validation loss that it saves, or would save, beside the kept fields."""
    limit: Literal["top_k", "budget", "latency"] | None = None
    """For a dropped field: the limit that adding it would break."""
    firm: bool | None = None
    """For a kept field: whether it counts, and no other field could take its place."""
    stand_ins: list[str] = []
    """For a kept field: those that could take its place with no loss beyond chance."""


class Swap(Record):
    """One move of the search."""

    added: list[str]
    removed: list[str]
    estimated_logloss: float
    """The loss that selection goes by, which is log loss only for one label without requests."""


class Point(Record):
    """A field list on the frontier. Its quality is an estimate, on validation rows."""

    fields: list[str]
    cost: float
    estimated_recall: float | None = None
    estimated_auc: float | None = None
    estimated_logloss: float
    """As in `Swap`."""
    estimated_ms: float | None = None
    chosen: bool = False


def setting_for(fields: list[str], latency_ms: float | None = None) -> str:
    """The `select` that gives just these fields. A latency also limits the network's size."""
    latency = {"latency": f"{latency_ms:g}ms"} if latency_ms else {}
    return "select: " + json.dumps(
        {"top_k": len(fields), "keep": fields} | latency, ensure_ascii=False
    )


class Selection(Stored):
    """The fields to serve, and why."""

    FILE = "selection.json"

    version: int = 2
    selected: list[str]
    cost: float
    total_cost: float
    budget: float | None = None
    latency_ms: float | None = None
    """`select.latency`."""
    method: Literal["gates", "search", "frozen"]
    network: Architecture | None = None
    """The pre-ranker's, once it has been trained. `fields` then has each kept field's width."""
    costs: Costs
    fields: list[Ranked]
    swaps: list[Swap] = []
    frontier: list[Point] = []
    notes: list[str] = []
