"""Settles on one field set among the many that the estimates can't tell apart.

The search's best set owes its last digits to the seed. So fields that add nothing go, ties are
broken by an order that no seed affects, and the live fields stay unless they clearly lose.
"""

from collections.abc import Collection, Sequence

from fscd.components.selection.estimates import Estimates
from fscd.components.selection.search import FieldSet, Search
from fscd.components.selection.worth import Effects, Worth

# These are shares of the loss that the best set saves.
_NOTHING, _TIE, _CLEAR_WIN, _TOO_MUCH = 0.0005, 0.002, 0.01, 0.1
_ALL_IDLE, _LEFT_OF_A_TWIN = 0.01, 0.2
_SIGMAS = 2
_MOST_SAVED = 5
"""Of a ranker's order nearly all can be learned. Then this many times what is left is the scale."""
_LIKENESS, _TWINS = 0.8, 0.9
"""Correlations of two fields' effects."""


class Choice:
    """Judges sets beside the best one that the search has seen.

    Args:
        search: It has been run.
        estimates: Its estimator.
        preferred: The candidates, in the order that breaks ties.
        closed: The fields whose gates closed. They stay only if they help beyond chance.
    """

    def __init__(
        self,
        search: Search,
        estimates: Estimates,
        preferred: Sequence[str],
        closed: Collection[str],
    ) -> None:
        self.search, self.estimates, self.limits = search, estimates, search.limits
        self._preferred, self._closed = preferred, closed
        self._best = min(filter(self.limits.allows, search.losses), key=search.loss)
        least = search.loss(self._best)
        self._saved = min(max(0, search.loss(frozenset()) - least), _MOST_SAVED * least)
        self._pruning_scale = min(self._saved, least)

    def counts(self, name: str, worth: Worth) -> bool:
        chance = _SIGMAS * worth.error if name in self._closed else 0
        return worth.saved > max(_NOTHING * self._pruning_scale, chance)

    def stays(self, live: FieldSet, chosen: FieldSet) -> bool:
        """Whether the live fields do about as well. One with a twin among the chosen is as good."""
        if self.search.loss(live) - self.search.loss(chosen) > _TOO_MUCH * self._saved:
            return False  # On few rows even this is within chance.
        effects, alike = Effects(self.estimates, chosen), live
        for name in sorted(chosen - live):
            twins = effects.stand_ins(name, sorted(alike - chosen), _TWINS)
            alike = alike ^ {name, twins[0]} if twins else alike
        self.estimates.anchor(chosen)
        gap = self.estimates.outputs_and_loss(alike)[1] - effects.loss
        return gap.value <= _CLEAR_WIN * self._saved + _SIGMAS * gap.error

    def settle(self) -> FieldSet:
        names = self._pruned(self._best)
        if idle := self._best - names:  # Their room may buy a field that does count.
            names = self._pruned(min(self.search.refill(names, idle), key=self.search.loss))
        most = self.search.loss(names) + _TIE * self._saved
        for place, name in reversed(list(enumerate(self._preferred))):
            if name in names:
                self.estimates.anchor(names - {name})
                swaps = (
                    names ^ {name, other} for other in self._preferred[:place] if other not in names
                )
                tied = (s for s in swaps if self.limits.allows(s) and self.search.loss(s) <= most)
                names = next(tied, names)
        return names

    def _pruned(self, names: FieldSet) -> FieldSet:
        """Drops the fields that don't count, until their small gains would add up to one that does.

        What the others can nearly all make up for is not added in.
        """
        spare = _ALL_IDLE * self._pruning_scale
        while True:
            effects = Effects(self.estimates, names)
            for name in reversed(self._preferred):
                if name not in names or not self.limits.allows(names - {name}):
                    continue
                worth, apparent = effects.worth(name), effects.apparent(name)
                lost = apparent if worth.saved > _LEFT_OF_A_TWIN * apparent > 0 else 0
                if not self.counts(name, worth) and lost <= spare:
                    names, spare = names - {name}, spare - lost
                    break
            else:
                return names

    def stand_ins(self, effects: Effects, names: FieldSet, name: str) -> list[str]:
        """The fields that do what a kept one does, and bring back most of its gain in its place."""
        rest, loss = names - {name}, self.search.loss
        self.estimates.anchor(rest)
        halfway = (loss(rest) + loss(names)) / 2
        others = [n for n in self._preferred if n not in names and loss(rest | {n}) < halfway]
        return effects.stand_ins(name, others, _LIKENESS)
