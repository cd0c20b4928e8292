"""The paper's selection: the K fields whose gates have the highest keep probability."""

from collections.abc import Iterable

from fscd.components.selection.limits import Limits
from fscd.schemas.artifacts import Gates
from fscd.schemas.cost import fill


def gate_order(gates: Gates) -> list[str]:
    """By logit, which still tells apart probabilities that have saturated."""
    score = dict(zip(gates.names, gates.scores, strict=True))
    return sorted(gates.names, key=lambda name: (-score[name], name))


def top_fields(order: Iterable[str], limits: Limits) -> tuple[list[str], str | None]:
    """The first fields in `order` that fit, and the one let in to order candidates, if any."""
    allowed = [name for name in order if name not in limits.drop]
    kept = fill([*limits.keep, *allowed], limits.fits)
    if limits.orders(kept):
        return kept, None
    best = next(name for name in allowed if limits.allows({*limits.keep, name}))
    return fill([*limits.keep, best, *allowed], limits.fits), best
