"""The frontier: the best field set that was found at each cost."""

import math

from fscd.components.selection.search import FieldSet, Search

_POINTS = 24


def explore(search: Search, near: FieldSet) -> None:
    """Has the search try sets that are cheaper and costlier than the limits allow."""
    for start in (frozenset(search.limits.keep), near):
        list(search.grow(start, search.candidates, lambda _: True, per_cost=True))
    for names in [near, *search.shrink(near)]:
        search.loss(names)


def points(search: Search, chosen: FieldSet) -> list[FieldSet]:
    """By cost: the chosen set, and sets that nothing cheaper was estimated to beat."""
    limits = search.limits
    allowed = [s for s in search.losses if limits.orders(s) and s.issuperset(limits.keep)]
    found, best = [], math.inf
    # Costs that differ only by their keys count as equal.
    for names in sorted(allowed, key=lambda s: (round(search.spending(s), 2), search.loss(s))):
        if search.loss(names) < best:
            found.append(names)
            best = search.loss(names)
    spread = found[:: math.ceil(len(found) / _POINTS)]
    return sorted(dict.fromkeys([*spread, found[-1], chosen]), key=search.spending)
