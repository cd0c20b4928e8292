"""Searches for the field set with the lowest estimated loss within the limits.

Filling a budget down the gates' order is a poor knapsack: one costly field may be worth less than
three cheap ones that cover it. So the search drops a field and refills, or adds one and trims,
for as long as that lowers the loss.
"""

import heapq
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol

from fscd.components.selection.limits import Limits

FieldSet = frozenset[str]

_MOVES = 8  # How many fields a sweep tries to drop, and how many to add.
_MIN_GAIN = 2e-5  # As a share of the loss.
_MAX_ESTIMATES = 2500


class Estimator(Protocol):
    def loss(self, names: FieldSet) -> float: ...

    def anchor(self, names: FieldSet) -> None:
        """Says that the next sets will be near this one."""


class Search:
    """A local search among `candidates`, whose order breaks ties."""

    def __init__(self, estimator: Estimator, limits: Limits, candidates: Sequence[str]) -> None:
        self.estimator, self.limits, self.candidates = estimator, limits, candidates
        self.costs = limits.costs.in_units()
        self.priced = limits.budget is not None or limits.latency_ms is not None
        self.losses: dict[FieldSet, float] = {}

    def loss(self, names: FieldSet) -> float:
        if names not in self.losses:
            self.losses[names] = self.estimator.loss(names)
        return self.losses[names]

    def spending(self, names: FieldSet) -> float:
        """What a set uses up: time where that is the only price, or else cost."""
        by_time = self.limits.latency_ms and self.limits.budget is None
        return self.limits.milliseconds(names) if by_time else self.costs.of(names)

    def worth(self, names: FieldSet, name: str, per_cost: bool) -> float:
        """The loss that `name` saves, given the others in `names`."""
        without, together = names - {name}, names | {name}
        gain = self.loss(without) - self.loss(together)
        cost = self.spending(together) - self.spending(without)
        return gain / max(cost, 1e-6) if per_cost else gain

    def grow(
        self,
        names: FieldSet,
        options: Iterable[str],
        fits: Callable[[FieldSet], bool],
        per_cost: bool,
    ) -> Iterator[FieldSet]:
        """Yields ever larger sets: with a field that orders candidates, then the worthiest.

        Adding fields seldom makes another worth more, so old figures serve as upper bounds.
        """
        options = [name for name in options if name not in names and fits(names | {name})]
        self.estimator.anchor(names)
        if not self.limits.orders(names):
            ordering = [name for name in options if name in self.limits.ordering]
            if not ordering:
                return
            names |= {max(ordering, key=lambda name: self.worth(names, name, per_cost))}
        yield names
        queue = [(-float("inf"), place, name) for place, name in enumerate(options)]
        while queue:
            _, place, name = heapq.heappop(queue)
            if name in names or not fits(names | {name}):
                continue
            entry = (-self.worth(names, name, per_cost), place, name)
            if queue and entry > queue[0]:
                heapq.heappush(queue, entry)
            elif self.worth(names, name, per_cost=False) > _MIN_GAIN * self.loss(names):
                names |= {name}
                self.estimator.anchor(names)
                yield names

    def refill(self, names: FieldSet, without: FieldSet = frozenset()) -> Iterator[FieldSet]:
        """The set filled up by gain, and where there is a budget also by gain per cost."""
        options = [name for name in self.candidates if name not in without]
        for per_cost in {False, self.priced}:
            yield from list(self.grow(names, options, self.limits.fits, per_cost))[-1:]

    def weakest(self, names: FieldSet) -> list[str]:
        """The fields that may go, the least worthy first."""
        self.estimator.anchor(names)
        free = [n for n in self.candidates if n in names and n not in self.limits.keep]
        return sorted(free, key=lambda n: self.worth(names, n, self.priced))

    def shrink(self, names: FieldSet) -> Iterator[FieldSet]:
        """Ever cheaper sets, by dropping the least worthy fields but never the last that orders."""
        while True:
            ordering = names & self.limits.ordering
            free = [name for name in self.weakest(names) if {name} != ordering]
            if not free:
                return
            names -= set(free[: 1 + len(free) // 16])
            yield names

    def neighbours(self, names: FieldSet) -> Iterator[FieldSet]:
        yield from self.refill(names)
        outside = [
            n
            for n in self.candidates
            if n not in names and self.limits.fits({*self.limits.keep, n})
        ]
        for name in sorted(outside, key=lambda n: -self.worth(names, n, per_cost=False))[:_MOVES]:
            trimmed = names | {name}
            while not self.limits.fits(trimmed):
                trimmed -= {next(n for n in self.weakest(trimmed) if n != name)}
            yield from self.refill(trimmed, without=names - trimmed)
        for group in self.costs.groups.values():
            # A look-up's time or cost is only freed when all of its fields go.
            if (members := names.intersection(group.fields)) and members.isdisjoint(
                self.limits.keep
            ):
                yield from self.refill(names - members, without=frozenset(group.fields))
        for name in self.weakest(names)[:_MOVES]:
            yield from self.refill(names - {name}, without=frozenset({name}))

    def improve(self, start: FieldSet) -> list[FieldSet]:
        """A path of ever better sets from `start`, each within the limits."""
        path, limit = [start], len(self.losses) + _MAX_ESTIMATES
        tried = list(self.refill(frozenset(self.limits.keep)))
        while True:
            for names in self.neighbours(path[-1]):
                tried.append(names)
                if len(self.losses) > limit:
                    break
            best = min(tried, key=self.loss, default=start)
            if self.loss(best) >= self.loss(path[-1]) * (1 - _MIN_GAIN):
                return path
            path.append(best)
