"""What a field costs to serve, and what a set of fields costs.

Ma et al. (SIGIR 2021) price field j at

    c = γ1·o + γ2·e + γ3·n

for online compute cost o, embedding width e and n keys. The prior keep probability is
θ = 1 − σ(c), and the penalty weight is α = log(1 − θ) − log θ, which is c itself.
"""

import graphlib
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Literal, Self

import pydantic

from fscd.schemas.base import Record, Texts
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.fields import Compute, Declared, Side

GAMMA = (1.0, 1e-2, 1e-7)

_TYPICAL_COST = 1.5
_USUAL_UNITS = 128


def field_cost(
    side: Side = "cross",
    compute: Compute = "simple",
    width: float = 8,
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


def fill(order: Iterable[str], fits: Callable[[list[str]], bool]) -> list[str]:
    """Goes down `order`, and takes every field that still fits."""
    kept: list[str] = []
    for name in dict.fromkeys(order):
        if fits([*kept, name]):
            kept.append(name)
    return kept


class Group(Record):
    """Fields that come from one look-up."""

    fields: Texts
    """The fields that the look-up returns."""
    cost: pydantic.NonNegativeFloat | None = None
    """Paid once if any of the fields is kept, in place of their compute costs. The default is its
    milliseconds."""
    request_ms: pydantic.NonNegativeFloat = 0.0
    """What it takes for a request."""
    candidate_ms: pydantic.NonNegativeFloat = 0.0
    """What it takes on top for each candidate."""
    after: Texts = []
    """The groups that it must wait for. All others are fetched side by side."""

    @pydantic.model_validator(mode="after")
    def _check_price(self) -> Self:
        if not self.model_fields_set & {"cost", "request_ms", "candidate_ms"}:
            raise ValueError("give its cost, request_ms or candidate_ms.")
        return self

    def milliseconds(self, candidates: int) -> float:
        return self.request_ms + self.candidate_ms * candidates


class Pricing(Record):
    """The `costs` section of the config."""

    gamma: tuple[
        pydantic.NonNegativeFloat, pydantic.NonNegativeFloat, pydantic.NonNegativeFloat
    ] = GAMMA
    """The weights of compute cost, embedding width and number of keys."""
    groups: dict[str, Group] = {}
    """Look-ups that several fields share, by name."""
    time_scale: pydantic.PositiveFloat = 1.0
    """Your servers' scoring time, as a multiple of that on the machine that runs the pipeline."""

    @pydantic.model_validator(mode="after")
    def _check_waiting(self) -> Self:
        for title, group in self.groups.items():
            for name in set(group.after) - set(self.groups):
                raise ValueError(f"{title} waits for {name!r}. {suggestion(name, self.groups)}")
        try:
            graphlib.TopologicalSorter({n: own.after for n, own in self.groups.items()}).prepare()
        except graphlib.CycleError as error:
            raise ValueError(f"{listing(error.args[1][1:])} wait for each other.") from None
        return self


class Costs(Record):
    """The price list of one run."""

    own: dict[str, float]
    groups: dict[str, Group] = {}
    basis: Literal["measured", "declared", "assumed"] = "declared"
    candidates: int = 1000
    """For which the groups' milliseconds are counted."""
    time_scale: float = 1.0

    def look_ups(self, names: Collection[str]) -> dict[str, tuple[float, float]]:
        """When each look-up that these fields need, or wait for, starts and ends."""
        kept, spans = set(names), dict[str, tuple[float, float]]()

        def end(title: str) -> float:
            if title not in spans:
                start = max(map(end, self.groups[title].after), default=0.0)
                spans[title] = start, start + self.groups[title].milliseconds(self.candidates)
            return spans[title][1]

        for title, group in self.groups.items():
            if kept.intersection(group.fields):
                end(title)
        return spans

    def fetch_ms(self, names: Collection[str]) -> float:
        return max((end for _, end in self.look_ups(names).values()), default=0.0)

    def of(self, names: Collection[str]) -> float:
        """The cost of serving these fields together."""
        shared = [self.groups[title].cost or 0.0 for title in self.look_ups(names)]
        return add_up([*(self.own[name] for name in set(names)), *shared])

    def fill(self, order: Iterable[str], top_k: int | None, budget: float | None) -> list[str]:
        """`fill`, within a number of fields and a cost."""

        def fits(names: list[str]) -> bool:
            return len(names) <= (top_k or math.inf) and (
                budget is None or self.of(names) <= budget
            )

        return fill(order, fits)

    @property
    def total(self) -> float:
        return self.of(self.own)

    def in_units(self) -> "Costs":
        """These costs on the formula's scale, so that the unit of measured ones changes nothing."""
        if self.basis != "measured":
            return self
        unit = self.total / len(self.own) / _TYPICAL_COST
        groups = {n: g.but(cost=round((g.cost or 0) / unit, 9)) for n, g in self.groups.items()}
        return self.but(own={n: round(c / unit, 9) for n, c in self.own.items()}, groups=groups)


def _work(field: Encoded, width: int) -> float:
    """e: the width of an embedding that would take as much work for each candidate."""
    if field.candidate:  # Three embeddings, and two products with each of the sequence's.
        return width * (3 + 2 * field.length / _USUAL_UNITS)
    return width * (1 + field.length / _USUAL_UNITS) if field.kind == "vector" else width


def price(
    fields: Sequence[Encoded],
    declared: Mapping[str, Declared],
    pricing: Pricing,
    width: int,
    candidates: int = 1000,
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

    groups = {
        title: group if group.cost is not None else group.but(cost=group.milliseconds(candidates))
        for title, group in pricing.groups.items()
    }
    said = {name: declared.get(name, Declared()) for name in names}
    if any(field.cost is not None for field in said.values()):
        if unpriced := [n for n in names if said[n].cost is None and n not in grouped]:
            raise InputError(
                f"fields: some have a measured cost, but not {listing(unpriced)}. "
                "Give every field a `cost`, or none."
            )
        own = {name: said[name].cost or 0.0 for name in names}
        costs = Costs(own=own, groups=groups, candidates=candidates, basis="measured")
    else:
        own = {}
        for field in fields:
            compute = 0.0 if field.name in grouped else said[field.name].compute
            own[field.name] = field_cost(
                "cross" if field.candidate else field.side,
                "simple" if compute is None else compute,
                _work(field, field.width or width),
                field.size if field.kind != "vector" and not field.keys_of else 0,
                pricing.gamma,
            )
        told = grouped or any(f.side or f.compute is not None for f in said.values())
        costs = Costs(
            own=own, groups=groups, candidates=candidates, basis="declared" if told else "assumed"
        )
    costs = costs.but(time_scale=pricing.time_scale)
    if costs.total == 0:
        raise InputError("fields: every cost is 0, which leaves nothing to trade. Give real costs.")
    return costs
