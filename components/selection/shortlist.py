"""The fields that are worth a closer look."""

import itertools
from collections.abc import Mapping, Sequence

from fscd.components.selection.limits import Limits

_LEAST, _BEYOND_THE_CHOSEN = 32, 16


def shortlist(
    order: Sequence[str], signal: Mapping[str, float], limits: Limits, chosen: Sequence[str]
) -> list[str]:
    """The chosen fields, and then the best by several measures.

    The gates close on a field that a better one covers. A tight budget may need just that field,
    so beside the gates' `order` this counts what a field tells alone, with and without its cost.
    """
    costs = limits.costs.in_units()
    names = [n for n in order if n not in limits.drop and limits.fits({*limits.keep, n})]
    by_signal = sorted(names, key=lambda name: -signal[name])
    by_value = sorted(names, key=lambda name: -signal[name] / max(costs.of([name]), 1e-6))
    ordering = [name for name in by_signal if name in limits.ordering]
    # Fields that no selection can afford still show what a larger budget would buy.
    costly = [name for name in order[:_BEYOND_THE_CHOSEN] if name not in limits.drop]
    turns = zip(names[::2], names[1::2], by_value, by_signal, strict=False)
    merged = dict.fromkeys(itertools.chain(chosen, ordering[:2], costly, *turns, names))
    return list(merged)[: max(_LEAST, len(chosen) + _BEYOND_THE_CHOSEN)]
