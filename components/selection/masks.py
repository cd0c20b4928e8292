"""The random field sets that the subset network trains on."""

from collections.abc import Sequence

import numpy as np

from fscd.components.selection.limits import Limits
from fscd.components.selection.search import FieldSet

_MASKS = 2048


def pool(
    names: Sequence[str], chosen: FieldSet, partners: FieldSet, limits: Limits, seed: int
) -> np.ndarray:
    """Masks `[masks, names]`, of which a quarter have room for the `partners` too.

    Those are fields that only matter beside others. Unless they often meet, that is never learned.
    """
    masks = _near(names, chosen, limits, seed)
    masks[::4] = _near(names, chosen | partners, limits, seed)[::4]
    return masks


def _near(names: Sequence[str], chosen: FieldSet, limits: Limits, seed: int) -> np.ndarray:
    """Most cost about as much as `chosen`, and the rest span the frontier."""
    random, costs = np.random.default_rng(seed), limits.costs.in_units()
    alone = np.array([costs.of([name]) for name in names]) + 1e-6
    near = (costs.of(chosen) + 1e-6 * len(chosen)) * random.uniform(0.8, 1.6, _MASKS)
    low, high = np.log([alone.mean(), max(costs.of(names), alone.mean())])
    anywhere = np.exp(random.uniform(low, high, _MASKS))
    left = np.where(random.random(_MASKS) < 0.7, near, anywhere)
    favour = [1.5 * (name in chosen) + 9 * (name in limits.keep) for name in names]
    order = np.argsort(-(np.array(favour) + random.gumbel(size=(_MASKS, len(names)))), axis=1)

    look_ups = (costs.look_ups([name]) for name in names)
    needs = np.array([[title in own for title in costs.groups] for own in look_ups], bool)
    shared = np.array([group.cost or 0.0 for group in costs.groups.values()])
    found, paid = np.zeros((_MASKS, len(names)), bool), np.zeros((_MASKS, len(shared)), bool)
    # A field that is past the budget is passed over, so that cheaper ones can still fill it.
    for field in order.T:
        price = alone[field] - (needs[field] & paid) @ shared
        fits = found[np.arange(_MASKS), field] = price <= left
        left -= fits * price
        paid |= needs[field] & fits[:, None]
    return found
