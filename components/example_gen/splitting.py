"""Decides which split each request goes to. A list goes where its request's log rows do."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.example_gen.intake import IN_LISTS, ROW_HASH, SHARES_KEY, Intake
from fscd.components.io import shuffle, times
from fscd.components.io.cells import mix
from fscd.components.io.examples import TIME
from fscd.schemas.config.data import Data, GivenSplits, Origin
from fscd.schemas.errors import InputError


class Placed(NamedTuple):
    """Some rows in the order in which they are written: by request, and the requests at random."""

    row: np.ndarray
    """Where each stands in the table that it came from."""
    in_lists: np.ndarray
    split: np.ndarray
    """Its index in `SPLITS`."""
    request: np.ndarray
    """A hash that it shares with the rest of its request."""
    time: np.ndarray
    earliest: np.ndarray
    """The time of its request."""
    moved: np.ndarray
    """Whether it would have gone to a later split on its own."""
    unplaced: np.ndarray
    """Whether nothing told its split."""

    def take(self, rows: np.ndarray) -> "Placed":
        return Placed(*(own[rows] for own in self))


class Rule(NamedTuple):
    """How rows are split, once all of them have been seen."""

    data: Data
    clocks: dict[Origin, times.Clock] = {}
    bounds: tuple[float, float] | None = None
    oldest: float = 0
    newest_day: float = math.inf

    @classmethod
    def of(cls, found: Mapping[Origin, Intake], data: Data) -> "Rule":
        if not data.split:
            return cls(data)
        seen = {origin: found[origin].times for origin in data.origins}
        clocks = {origin: own.clock(data) for origin, own in seen.items() if own.clocks}
        if len({clock.tells_dates for clock in clocks.values()}) > 1:
            raise InputError(
                f"data.split.column: {data.split.column!r} holds dates in only one of data.path "
                "and data.candidates. Write both alike, or remove the column from the lists."
            )
        clock, main = clocks[data.origins[0]], seen[data.origins[0]]
        oldest, newest = clock.seconds(np.array([main.low[0], main.high[0]])).tolist()
        return cls(data, clocks, clock.bounds(data.split, newest), oldest, clock.day_of(newest))

    @property
    def clock(self) -> times.Clock:
        return self.clocks[self.data.origins[0]]

    @property
    def given(self) -> GivenSplits | None:
        path = self.data.path or self.data.candidates
        return path if isinstance(path, GivenSplits) else None

    def place(self, table: pa.Table) -> Placed:
        """Splits a table that holds all the rows of its requests."""
        order = np.lexsort((table[ROW_HASH].to_numpy(), table[shuffle.KEY].to_numpy()))
        key, written, in_lists, shares_key = (
            table[name].to_numpy()[order] for name in (shuffle.KEY, TIME, IN_LISTS, SHARES_KEY)
        )
        time = self._seconds(written, in_lists)
        is_first = np.concatenate([[True], key[1:] != key[:-1]])
        firsts, run = np.flatnonzero(is_first), np.cumsum(is_first) - 1
        # Equal rows outside a request are numbered. Otherwise each would meet only its own label.
        repeat = (np.arange(len(key)) - firsts[run]) * ~shares_key
        draw = mix(key + repeat.astype(np.uint64))

        logged = np.fmin.reduceat(np.where(in_lists, np.nan, time), firsts)
        earliest = np.where(np.isnan(logged), np.fmin.reduceat(time, firsts), logged)[run]
        unplaced = np.isnan(earliest)
        earliest[unplaced] = self.oldest
        time = np.where(np.isnan(time), earliest, time)
        split = np.where(unplaced, 0, self._split_of(earliest, draw))
        moved = (split < self._split_of(time, draw)) & ~unplaced
        placed = Placed(order, in_lists, split, draw, time, earliest, moved, unplaced)
        return placed.take(np.argsort(draw, kind="stable"))

    def _seconds(self, written: np.ndarray, in_lists: np.ndarray) -> np.ndarray:
        """Each row's time, or the index of its given split. NaN in a list that tells neither."""
        time = written.copy()
        for origin, clock in self.clocks.items():
            rows = (in_lists == (origin == "candidates")) & ~np.isnan(written)
            if rows.any():
                time[rows] = clock.seconds(written[rows])
            if len(odd := written[rows & np.isnan(time)]):
                raise InputError(
                    f"data.split.column: {odd[0]:.0f} is not a date in {clock.date_format}, as the "
                    "other values are. Mend or remove its rows."
                )
        return time

    def _split_of(self, time: np.ndarray, draw: np.ndarray) -> np.ndarray:
        if self.bounds:
            return np.searchsorted(self.bounds, time, side="right")
        if self.given:
            carved = (time == 0) & (draw % 9 == 0) & (not self.given.validation)
            return np.where(carved, 1, time)
        return np.searchsorted([8, 9], (draw % 10).astype(int), side="right")
