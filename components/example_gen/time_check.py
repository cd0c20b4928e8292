"""Finds the odd row that would change what the split column's other values mean."""

import math
from typing import NamedTuple

import numpy as np

from fscd.components.io.blocks import Block
from fscd.components.io.readers import where
from fscd.components.io.times import Clock
from fscd.schemas.config.data import Data
from fscd.schemas.errors import InputError
from fscd.schemas.profile import Place

_NOWHERE = Place(file="")


class Times(NamedTuple):
    """What the split column held in some blocks."""

    low: tuple[float, Place] = (math.inf, _NOWHERE)
    high: tuple[float, Place] = (-math.inf, _NOWHERE)
    clocks: dict[Clock | None, tuple[int, Place]] = {}
    """How many rows have each kind of number, or a date in text (None), and one of those rows."""

    @classmethod
    def of(cls, time: np.ndarray, dated: np.ndarray, block: Block) -> "Times":
        """Describes a block's times. Those of lists may be NaN, for none."""
        known = ~np.isnan(time)
        if not known.any():
            return cls()
        time, dated, block = time[known], dated[known], block._replace(rows=block.rows[known])
        clocks: dict[Clock | None, tuple[int, Place]] = {}
        if dated.any():
            clocks[None] = int(dated.sum()), block.place(int(dated.argmax()))
        if not dated.all():
            clocks[Clock.typical(time[~dated])] = (
                int((~dated).sum()),
                block.place(int(dated.argmin())),
            )
        low, high = ((time[i], block.place(int(i))) for i in (time.argmin(), time.argmax()))
        return cls(low, high, clocks)

    def merge(self, other: "Times") -> "Times":
        clocks = dict(self.clocks)
        for clock, (rows, place) in other.clocks.items():
            before, first = clocks.get(clock, (0, place))
            clocks[clock] = before + rows, min(first, place, key=Place.order)
        low = min(self.low, other.low, key=lambda end: end[0])
        return Times(low, max(self.high, other.high, key=lambda end: end[0]), clocks)

    def clock(self, data: Data) -> Clock:
        """What the values mean, which must be the same for all of them."""
        assert data.split
        column, usual = data.split.column, max(self.clocks, key=lambda own: self.clocks[own][0])
        if None in self.clocks and len(self.clocks) > 1:
            odd = next(own for own in self.clocks if (own is None) != (usual is None))
            raise InputError(
                f"{where(self.clocks[odd][1], data)}, column {column!r}: this is a "
                f"{'number among dates' if usual is None else 'date among numbers'}. Mend or "
                "remove such rows."
            )
        if usual is None:
            return Clock(per_second=1)
        whole = Clock.guess(self.low[0], self.high[0])
        if usual.tells_dates and whole != usual:
            value, place = self.high if Clock.guess(self.low[0], self.low[0]) == usual else self.low
            raise InputError(
                f"{where(place, data)}, column {column!r}: {value:.17g} is not a time as the other "
                "rows write it. Mend or remove the row."
            )
        return whole
