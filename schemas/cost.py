"""What a field costs to serve, and what a set of fields costs.

Ma et al. (SIGIR 2021) price field j at

    c = γ1·o + γ2·e + γ3·n

for online compute cost o, embedding width e and n keys. The prior keep probability is
θ = 1 − σ(c), and the penalty weight is α = log(1 − θ) − log θ, which is c itself.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

import pydantic

from fscd.schemas.base import Record, Texts
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.fields import Compute, Declared, Side

GAMMA = (1.0, 1e-2, 1e-7)

_TYPICAL_COST = 1.5


def field_cost(
    side: Side = "cross",
    compute: Compute = "simple",
    width: int = 8,
    keys: int = 0,
    gamma: Sequence[float] = GAMMA,
) -> float:
    """The paper's cost of one field.

    >>> field_cost("user", "complex", width=16, keys=1_000_000)
    1.26
    """
    by_type = {"simple": 0.4, "complex": 1.0} if side == "user" else {"simple": 1.5, "complex": 3.0}
    online = by_type[compute] if isinstance(compute, str) else compute
    return add_up([gamma[0] * online, gamma[1] * width, gamma[2] * keys])


def prior(cost: float) -> float:
    """θ = 1 − σ(c), in a form that holds for large costs."""
    return math.exp(-cost) / (1 + math.exp(-cost))


def add_up(amounts: Iterable[float]) -> float:
    """A sum to 12 digits, so that 0.1 and 0.2 fit a budget of 0.3."""
    return float(f"{math.fsum(amounts):.12g}")


class Group(Record):
    """Fields that come from one look-up."""

    cost: pydantic.NonNegativeFloat
    """Paid once if any of the fields is kept. It replaces their compute costs."""
    fields: Texts
    """The fields that the look-up returns."""


class Pricing(Record):
    """The `costs` section of the config."""

    gamma: tuple[
        pydantic.NonNegativeFloat, pydantic.NonNegativeFloat, pydantic.NonNegativeFloat
    ] = GAMMA
    """The weights of compute cost, embedding width and number of keys."""
    groups: dict[str, Group] = {}
    """Look-ups that several fields share, by name."""


class Costs(Record):
    """The price list of one run."""

    own: dict[str, float]
    groups: dict[str, Group] = {}
    basis: Literal["measured", "declared", "assumed"] = "declared"

    def of(self, names: Collection[str]) -> float:
        """The cost of serving these fields together."""
        kept = set(names)
        shared = [group.cost for group in self.groups.values() if kept.intersection(group.fields)]
        return add_up([*(self.own[name] for name in kept), *shared])

    def fits(self, names: Collection[str], top_k: int | None, budget: float | None) -> bool:
        """Whether these fields are within both limits."""
        return len(names) <= (top_k or len(names)) and (budget is None or self.of(names) <= budget)

    def fill(self, order: Iterable[str], top_k: int | None, budget: float | None) -> list[str]:
        """Goes down `order`, and takes every field that still fits."""
        kept: list[str] = []
        for name in dict.fromkeys(order):
            if self.fits([*kept, name], top_k, budget):
                kept.append(name)
        return kept

    @property
    def total(self) -> float:
        return self.of(self.own)

    def in_units(self) -> "Costs":
        """These costs on the formula's scale, so that the unit of measured ones changes nothing."""
        if self.basis != "measured":
            return self
        unit = self.total / len(self.own) / _TYPICAL_COST
        groups = {n: g.but(cost=round(g.cost / unit, 9)) for n, g in self.groups.items()}
        return self.but(own={n: round(c / unit, 9) for n, c in self.own.items()}, groups=groups)


def price(
    fields: Sequence[Encoded], declared: Mapping[str, Declared], pricing: Pricing, width: int
) -> Costs:
    """Prices every field, by its measured cost or by the formula."""
    names = [field.name for field in fields]
    grouped: set[str] = set()
    for title, group in pricing.groups.items():
        for name in group.fields:
            if name not in names:
                hint = suggestion(name, names)
                raise InputError(f"costs.groups.{title}: {name!r} is not a field. {hint}")
            if name in grouped:
                raise InputError(f"costs.groups: {name!r} is listed twice. Keep it in one group.")
            grouped.add(name)

    said = {name: declared.get(name, Declared()) for name in names}
    if any(field.cost is not None for field in said.values()):
        if unpriced := [n for n in names if said[n].cost is None and n not in grouped]:
            raise InputError(
                f"fields: some have a measured cost, but not {listing(unpriced)}. "
                "Give every field a `cost`, or none."
            )
        own = {name: said[name].cost or 0.0 for name in names}
        costs = Costs(own=own, groups=pricing.groups, basis="measured")
    else:
        own = {}
        for field in fields:
            compute = 0.0 if field.name in grouped else said[field.name].compute
            own[field.name] = field_cost(
                field.side,
                "simple" if compute is None else compute,
                width,
                field.size,
                pricing.gamma,
            )
        told = grouped or any(f.side or f.compute is not None for f in said.values())
        costs = Costs(own=own, groups=pricing.groups, basis="declared" if told else "assumed")
    if costs.total == 0:
        raise InputError("fields: every cost is 0, which leaves nothing to trade. Give real costs.")
    return costs
