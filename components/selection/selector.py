"""Selector: ranks every field, chooses within the limits, and traces the frontier."""

import itertools
from collections.abc import Iterator, Sequence

from fscd.components.io import progress, store
from fscd.components.io.batches import Prepared
from fscd.components.selection import frontier
from fscd.components.selection.choice import Choice
from fscd.components.selection.estimates import Estimates
from fscd.components.selection.latency import Clock
from fscd.components.selection.limits import Limits
from fscd.components.selection.reasons import Reasons
from fscd.components.selection.residuals import Residuals
from fscd.components.selection.search import FieldSet, Search
from fscd.components.selection.shortlist import shortlist
from fscd.components.selection.top_k import gate_order, top_fields
from fscd.schemas.artifacts import Gates
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.errors import listing
from fscd.schemas.selection import Point, Ranked, Select, Selection, Swap

_SHUT, _OPEN = 0.1, 0.9


def run(
    gated: str,
    encoded: str,
    out: str,
    select: Select,
    incumbent: list[str],
    stored: list[str],
    architecture: Architecture,
    training: Training,
    funnel: Funnel,
    seed: int,
    teacher: str | None = None,
) -> None:
    """The `incumbent` fields are the live model's, and `stored` ones are in the catalogue."""
    gates, prepared = store.load(Gates, gated), Prepared(encoded, teacher)
    encoding, costs, method = prepared.encoding, gates.costs, select.method or "search"
    clock = Clock(costs, encoding, stored)
    limits = Limits(select, costs, encoding, prepared.statistics, clock, architecture)
    order = gate_order(gates)
    by_gates, let_in = top_fields(order, limits)
    live = frozenset(incumbent)
    if method == "gates" or not (live <= set(order) and limits.allows(live)):
        live = frozenset()

    residuals = Residuals(prepared, prepared.statistics.goal(training, funnel).for_selection())
    alone = residuals.gains()
    signal = {name: max(0.0, alone.get(name, (1.0,))[0]) for name in order}
    favoured = [*by_gates, *sorted(live - set(by_gates))]
    candidates = shortlist(order, signal, limits, favoured)
    probability = dict(zip(gates.names, gates.keep_probabilities, strict=True))
    # A gate that stays open on a field with no signal alone has found it a partner.
    partners = [n for n in candidates if probability[n] > _OPEN and not alone.get(n, (1, True))[1]]
    estimates = Estimates(
        prepared, candidates, favoured, partners, limits, architecture, training, funnel, seed
    )
    search, path = Search(estimates, limits, candidates), [frozenset(by_gates)]
    progress.say("searching" if method == "search" else "tracing the frontier")
    if method == "search":
        path = search.improve(path[0])
    frontier.explore(search, path[-1])
    closed = [name for name in order if probability[name] < _SHUT]
    # Signal for its cost is the same under any seed, so it breaks ties.
    preferred = sorted(candidates, key=lambda n: (-signal[n] / max(costs.of([n]), 1e-9), n))
    choice, notes = Choice(search, estimates, preferred, closed), []
    if method == "search":
        path.append(choice.settle())
        if live and live != path[-1] and choice.stays(live, path[-1]):
            path.append(live)
            notes.append("The live model's fields stay, since no other list does clearly better.")
    chosen = path[-1]

    def listed(names: FieldSet) -> list[str]:
        return sorted(names, key=lambda name: (name == let_in, order.index(name)))

    reasons = Reasons(choice, chosen, alone, residuals.gains(estimates.outputs(chosen)))
    fields = {field.name: dict(field.bare()) for field in encoding.fields}
    ranked = [
        Ranked(
            rank=rank,
            keep_probability=probability[name],
            cost=costs.of([name]),
            selected=name in chosen,
            **fields[name],
            **reasons.of(name),
        )
        for rank, name in enumerate(order, 1)
    ]
    points = [
        Point(
            fields=listed(names),
            cost=costs.of(names),
            estimated_logloss=search.loss(names),
            estimated_ms=limits.milliseconds(names),
            chosen=names == chosen,
            **estimates.figures(names),
        )
        for names in frontier.points(search, chosen)
    ]
    swaps = [
        Swap(added=listed(new - old), removed=listed(old - new), estimated_logloss=search.loss(new))
        for old, new in itertools.pairwise(path)
        if old != new
    ]
    if method == "gates":
        free = chosen - {let_in, *limits.keep}
        notes += _gate_notes(let_in, [name for name in closed if name in free])
    if costs.basis == "assumed":
        notes.append("Costs are assumed, since no field declares a side or a cost.")
    selection = Selection(
        selected=listed(chosen),
        cost=costs.of(chosen),
        total_cost=costs.total,
        budget=limits.budget,
        latency_ms=limits.latency_ms,
        method=method,
        costs=costs,
        fields=ranked,
        swaps=swaps,
        frontier=points,
        notes=notes,
    )
    store.save(selection, out)


def _gate_notes(let_in: str | None, fillers: Sequence[str]) -> Iterator[str]:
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
