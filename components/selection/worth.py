"""What one field adds to some others, beyond what those could make up for.

The subset network never learns to lean fully on one of two like fields, so it overrates the pair.
A field's effect is therefore regressed on the others' effects, and only what is left counts.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fscd.components.selection.estimates import Estimates
from fscd.components.selection.search import FieldSet

_RELATED = 0.3


class Worth(NamedTuple):
    saved: float
    """The loss that the field saves."""
    error: float
    effect: np.ndarray
    """What it adds to each row's logits, scaled to length 1."""


class Effects:
    """The effects of a set's fields, against which any field can be weighed."""

    def __init__(self, estimates: Estimates, names: FieldSet) -> None:
        self._estimates, self._names = estimates, names
        estimates.anchor(names)
        self._outputs, self.loss = estimates.outputs_and_loss(names)
        self._own = {name: self._apparent(name) for name in sorted(names)}
        self._worths: dict[str, Worth] = {}

    def _apparent(self, name: str) -> Worth:
        """Even a field of noise tells the network how many it has. Blurred, it tells only that."""
        self._estimates.anchor(self._names)
        score, rest = self._estimates.outputs_and_loss, self._names - {name}
        own = self._outputs, self.loss
        outputs, loss = own if name in self._names else score(rest | {name})
        absent = score(rest) if name in self._names else own
        without, higher = min(absent, score(rest, [name]), key=lambda found: found[1].value)
        gap = higher - loss
        return Worth(gap.value, gap.error, self.direction(outputs - without))

    def apparent(self, name: str) -> float:
        """The loss that a field of the set saves, before the others make up for it."""
        return self._own[name].saved

    def direction(self, change: np.ndarray) -> np.ndarray:
        """A change of the logits, without the shifts that the loss ignores."""
        rows, by_list = self._estimates.rows, self._estimates.objective.goal.passed
        group = rows.request if by_list else np.zeros(rows.size, int)
        means = [np.bincount(group, own) / np.bincount(group) for own in change.T]
        flat = (change - np.transpose(means)[group]).ravel()
        return (flat / (np.linalg.norm(flat) or 1)).astype(np.float32)

    def worth(self, name: str) -> Worth:
        if name not in self._worths:
            own = self._own.get(name) or self._apparent(name)
            basis = np.array(self._others(name, own.effect)).reshape(-1, len(own.effect))
            overlap, gram = basis @ own.effect, basis @ basis.T + 1e-4 * np.eye(len(basis))
            left = max(0, 1 - overlap @ np.linalg.solve(gram, overlap))
            self._worths[name] = Worth(own.saved * left, own.error * np.sqrt(left), own.effect)
        return self._worths[name]

    def _others(self, name: str, effect: np.ndarray) -> list[np.ndarray]:
        """The other fields' effects once a field is gone.

        Two fields that only matter together also have one effect, but each loses it with the other.
        """
        others = {other: own.effect for other, own in self._own.items() if other != name}
        close = [other for other, own in others.items() if own @ effect > _RELATED]
        if close and name in self._names:
            rest = self._names - {name}
            self._estimates.anchor(rest)
            without = self._estimates.outputs(rest)
            for other in close:
                others[other] = self.direction(without - self._estimates.outputs(rest - {other}))
        return list(others.values())

    def stand_ins(self, name: str, others: Sequence[str], likeness: float) -> list[str]:
        """The others that, in a field's place, do much the same to the logits."""
        rest = self._names - {name}
        self._estimates.anchor(rest)
        without = self._estimates.outputs(rest)
        changes = (self._estimates.outputs(rest | {other}) - without for other in others)
        alike = (self.direction(change) @ self._own[name].effect >= likeness for change in changes)
        return [other for other, is_alike in zip(others, alike, strict=True) if is_alike]
