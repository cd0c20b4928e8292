"""Selector: ranks every field, chooses within the limits, and traces the frontier."""

import itertools
import math
from collections.abc import Iterator

from fscd.components.io import progress, store
from fscd.components.selection.estimates import Estimates, shortlist
from fscd.components.selection.limits import Limits
from fscd.components.selection.reasons import Reasons
from fscd.components.selection.search import FieldSet, Search
from fscd.schemas.artifacts import Gates, Statistics
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import listing
from fscd.schemas.selection import Point, Ranked, Select, Selection, Swap

_FRONTIER_POINTS = 24
_SHUT = 0.1


def run(
    gated: str,
    encoded: str,
    out: str,
    select: Select,
    architecture: Architecture,
    training: Training,
    seed: int,
) -> None:
    gates, statistics = store.load(Gates, gated), store.load(Statistics, encoded)
    encoding, costs = store.load(Encoding, encoded), gates.costs
    limits = Limits(select, costs, encoding, statistics)
    score = dict(zip(gates.names, gates.scores, strict=True))
    order = sorted(gates.names, key=lambda name: (-score[name], name))
    by_gates, let_in = limits.fill(order)

    candidates = shortlist(gates, statistics, limits, by_gates)
    base_rate = statistics.splits["train"].base_rate
    estimates = Estimates(
        encoded,
        encoding.only(candidates),
        by_gates,
        limits,
        base_rate,
        architecture,
        training,
        seed,
    )
    search = Search(estimates, limits, candidates)
    method = select.method or ("search" if select.budget else "gates")
    progress.say("searching" if method == "search" else "tracing the frontier")
    path = search.improve(frozenset(by_gates)) if method == "search" else [frozenset(by_gates)]
    chosen = path[-1]

    probability = dict(zip(gates.names, gates.keep_probabilities, strict=True))
    free = chosen - {let_in, *limits.keep} if method == "gates" else ()
    fillers = [name for name in order if name in free and probability[name] < _SHUT]

    def listed(names: FieldSet) -> list[str]:
        return sorted(names, key=lambda name: (name == let_in, -score[name], name))

    frontier = [
        Point(
            fields=listed(names),
            cost=costs.of(names),
            estimated_auc=estimates.auc(names),
            estimated_logloss=search.loss(names),
            chosen=names == chosen,
        )
        for names in _frontier(search, chosen)
    ]
    reasons = Reasons(encoded, encoding, statistics, estimates, chosen, candidates)
    fields = {field.name: field for field in encoding.fields}
    ranked = []
    for rank, name in enumerate(order, 1):
        if name in limits.keep or name in limits.drop:
            why = (
                ("forced in", "in select.keep")
                if name in chosen
                else ("forced out", "in select.drop")
            )
        else:
            why = ("kept", "kept") if name in chosen else reasons.explain(name)
        standing = {"rank": rank, "keep_probability": probability[name], "cost": costs.of([name])}
        verdict = {"selected": name in chosen, "verdict": why[0], "reason": why[1]}
        ranked.append(Ranked.model_validate(dict(fields[name].bare()) | standing | verdict))
    swaps = [
        Swap(added=listed(new - old), removed=listed(old - new), estimated_logloss=search.loss(new))
        for old, new in itertools.pairwise(path)
    ]
    selection = Selection(
        selected=listed(chosen),
        cost=costs.of(chosen),
        total_cost=costs.total,
        budget=limits.budget,
        method=method,
        costs=costs,
        fields=ranked,
        swaps=swaps,
        frontier=frontier,
        notes=list(_notes(let_in if let_in in chosen else None, fillers, costs)),
    )
    store.save(selection, out)


def _notes(let_in: str | None, fillers: list[str], costs: Costs) -> Iterator[str]:
    if let_in:
        yield (
            f"The gates' best fields can't order a request's candidates, so {let_in!r}, the best "
            "item or cross field, took the last place."
        )
    if fillers:
        yield (
            f"The gates closed on {listing(fillers)}, but there was room. A shorter list may do as "
            "well, and `select.method: search` looks for one."
        )
    if costs.basis == "assumed":
        yield "Costs are assumed, since no field declares a side or a cost."


def _frontier(search: Search, chosen: FieldSet) -> list[FieldSet]:
    """By cost: the chosen set, and sets that nothing cheaper was estimated to beat."""
    limits = search.limits
    for start in (frozenset(limits.keep), chosen):
        list(search.grow(start, search.candidates, lambda _: True, per_cost=True))
    for names in [chosen, *search.shrink(chosen)]:
        search.loss(names)
    allowed = [s for s in search.losses if limits.orders(s) and s.issuperset(limits.keep)]
    points, best = [], math.inf
    # Costs that differ only by their keys count as equal.
    for names in sorted(allowed, key=lambda s: (round(search.costs.of(s), 2), search.loss(s))):
        if search.loss(names) < best:
            points.append(names)
            best = search.loss(names)
    spread = points[:: math.ceil(len(points) / _FRONTIER_POINTS)]
    return sorted(dict.fromkeys([*spread, points[-1], chosen]), key=limits.costs.of)
