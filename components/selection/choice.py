"""Settles on one field set among the many that the estimates can't tell apart.

The search's best set owes its last digits to the seed. So fields that add nothing go, ties are
broken by an order that no seed affects, and the live fields stay unless they clearly lose.
"""

from collections.abc import Sequence

from fscd.components.selection.estimates import Estimates
from fscd.components.selection.search import FieldSet, Search

_TIE = 0.002
"""Sets tie if they differ by under this share of the loss that the best one saves."""
_CLEAR_WIN, _SIGMAS = 0.01, 2
"""To replace the live fields takes this share, and this many standard errors on top."""
_MOST_OF_THE_LOSS = 0.05


class Choice:
    """Holds the best set that the search has seen, against which all others are judged."""

    def __init__(self, search: Search, estimates: Estimates) -> None:
        self.search, self.estimates, self.limits = search, estimates, search.limits
        self.best = min(filter(self.limits.allows, search.losses), key=search.loss)
        least = search.loss(self.best)
        # Of a ranker's order nearly all can be learned, and then what is left is the scale.
        self._saved = min(
            max(0, search.loss(frozenset()) - least), least * _MOST_OF_THE_LOSS / _CLEAR_WIN
        )
        self._tied = least + _TIE * self._saved

    def ties(self, names: FieldSet) -> bool:
        return self.limits.allows(names) and self.search.loss(names) <= self._tied

    def is_clearly_worse(self, names: FieldSet, than: FieldSet) -> bool:
        if self.search.loss(names) - self.search.loss(than) <= _CLEAR_WIN * self._saved:
            return False
        gap = self.estimates.estimate(names) - self.estimates.estimate(than)
        return gap.value > _CLEAR_WIN * self._saved + _SIGMAS * gap.error

    def settle(self, preferred: Sequence[str]) -> FieldSet:
        """The cheapest tied set, with each field swapped for the most `preferred` one that ties."""
        search = self.search
        names = min(
            filter(self.ties, list(search.losses)),
            key=lambda s: (search.spending(s), search.loss(s)),
        )
        while cheaper := [names - {n} for n in search.weakest(names) if self.ties(names - {n})]:
            names = cheaper[0]
        for place in reversed(range(len(preferred))):
            if preferred[place] in names:
                rest = names - {preferred[place]}
                self.estimates.anchor(rest)
                swaps = (rest | {other} for other in preferred[:place] if other not in names)
                names = next(filter(self.ties, swaps), names)
        return names

    def stand_ins(self, names: FieldSet, name: str) -> list[str] | None:
        """The fields that could take one's place. None if it could go with nothing in its place."""
        rest, loss = names - {name}, self.search.loss
        self.estimates.anchor(rest)
        worth = loss(rest) - loss(names)
        if worth <= _TIE * self._saved:
            return None
        # A stand-in must bring back most of what was lost, and leave no clear gap.
        others = [other for other in self.search.candidates if other not in names]
        close = [other for other in others if loss(rest | {other}) - loss(names) <= worth / 4]
        return [other for other in close if not self.is_clearly_worse(rest | {other}, names)]
