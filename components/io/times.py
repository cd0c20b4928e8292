"""The split column's values as times."""

import datetime
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import Cells
from fscd.components.io.columns import CellError, as_text, flags, is_list, marks_in, matches, refuse
from fscd.schemas.config.data import TimeSplit
from fscd.schemas.errors import InputError

_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}\.?"
_NAMED_DATE = (
    rf"([A-Za-z]{{3,9}},? )?(\d\d?[ /-]?{_MONTH}[ ,/-]*\d{{4}}|{_MONTH} \d\d?,? \d{{4}}"
    rf"|\d\d-{_MONTH}-\d\d)"
)
_NUMBERED_DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
DATE = rf"^({_NUMBERED_DATE}|{_NAMED_DATE})((,? |T)\d\d?:\d\d.*)?$"
"""Text that is a date, whether or not its day can be told from its month."""

# Other zones' letters are ambiguous, and pandas would drop them.
_NAMED_MOMENT = rf"^{_NAMED_DATE}(,? \d\d?:[\d:.]+( ?[AaPp][Mm])?( ?(UTC|GMT|Z|[-+][\d:]+))?)?$"
_DAY = 86_400
_DIGIT_FORMATS = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
EPOCH_SECONDS = (6e8, 4e9)  # 1989 to 2096


def _seconds(texts: object, date_format: str) -> np.ndarray:
    moments = pd.to_datetime(pd.Series(texts), format=date_format, utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _unambiguous(texts: pa.Array) -> np.ndarray:
    """Seconds for ISO 8601, also as BigQuery writes it, and for dates with the month's name."""
    plain = (
        pc.replace_substring_regex(texts, " (UTC|GMT)$", "Z") if marks_in(texts, "UG") else texts
    )
    seconds = _seconds(plain.to_numpy(zero_copy_only=False), "ISO8601").copy()
    if np.isnan(seconds).any():
        named = matches(texts, _NAMED_MOMENT)
        seconds[named] = _seconds(texts.filter(named).to_numpy(zero_copy_only=False), "mixed")
    return seconds


def read(column: pa.Array, date_format: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers as they are, dates as epoch seconds and the rest as NaN, and which were text."""
    cells = Cells(as_text(column) if date_format or is_list(column) else column)
    is_date = cells.present if date_format else cells.is_word
    values = cells.number.copy()
    if is_date.any():
        texts = cells.values.filter(is_date)
        values[is_date] = (
            _seconds(texts.to_pylist(), date_format) if date_format else _unambiguous(texts)
        )
    return cells.by_row(values), cells.by_row(is_date)


def parse(
    column: pa.Array, date_format: str | None, optional: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`read`, for a column that needs a time in every row, or if it is `optional`, every cell."""
    values, is_date = read(column, date_format)
    expected = f"in the format {date_format}" if date_format else "in ISO 8601, like 2022-05-04"
    message = f"{{}} is not a time {expected}. Mend it, or set data.split.format, such as %d/%m/%Y."
    refuse(~np.isfinite(values) & ~(flags(column.is_null()) & optional), column, message)
    return values, is_date


class Clock(NamedTuple):
    """What a column's numbers mean, which is settled once, from the lowest and the highest."""

    date_format: str | None = None
    per_second: float | None = None

    @classmethod
    def guess(cls, low: float, high: float) -> "Clock":
        """Digits such as 20220504, or an epoch time in any unit, or else a plain count."""
        date_format = _DIGIT_FORMATS.get(len(f"{low:.0f}"))
        if date_format and low % 1 == high % 1 == 0:
            ends = cls(date_format).seconds(np.array([low, high]))
            if ((ends > 0) & (ends < EPOCH_SECONDS[1])).all():
                return cls(date_format)
        for per_second in (1, 1e3, 1e6, 1e9):
            if EPOCH_SECONDS[0] <= low / per_second and high / per_second <= EPOCH_SECONDS[1]:
                return cls(per_second=per_second)
        return cls()

    @classmethod
    def typical(cls, numbers: np.ndarray) -> "Clock":
        """What most of some numbers mean, whatever a few odd ones are."""
        return cls.guess(*np.quantile(numbers, [0.1, 0.9], method="nearest"))

    @property
    def tells_dates(self) -> bool:
        return bool(self.date_format or self.per_second)

    def seconds(self, values: np.ndarray) -> np.ndarray:
        if not self.date_format:
            return values / (self.per_second or 1)
        distinct, index = np.unique(values, return_inverse=True)
        return _seconds([f"{value:.0f}" for value in distinct], self.date_format)[index]

    def day_of(self, seconds: float) -> float:
        """The start of a time's day. In a plain count, each whole number is a day."""
        return math.floor(seconds / self.day) * self.day

    @property
    def day(self) -> int:
        return _DAY if self.tells_dates else 1

    def show(self, seconds: float) -> str:
        if not self.tells_dates:
            return f"{seconds:.15g}"
        moment = datetime.datetime.fromtimestamp(seconds, datetime.UTC).replace(tzinfo=None)
        return moment.isoformat().removesuffix("T00:00:00")

    def bounds(self, split: TimeSplit, newest: float) -> tuple[float, float]:
        """The first moments of the validation and test splits."""
        if split.validation_from is None or split.test_from is None:
            test = self.day_of(newest) - (split.test_days - 1) * self.day
            return test - split.validation_days * self.day, test
        validation = self._moment(split.validation_from, split.format)
        test = self._moment(split.test_from, split.format)
        if validation >= test:
            raise InputError("data.split: validation_from must come before test_from.")
        return validation, test

    def _moment(self, text: str, date_format: str | None) -> float:
        for attempt in dict.fromkeys([date_format, None]):
            try:
                values, is_date = parse(pa.array([text]), attempt)
            except CellError:
                continue
            clock = Clock(per_second=1) if is_date[0] else Clock.guess(values[0], values[0])
            if not self.tells_dates and not is_date[0]:
                return float(values[0])
            if clock.tells_dates == self.tells_dates:
                return float(clock.seconds(values)[0])
        example = "a date such as 2022-05-04" if self.tells_dates else "a number, as the column is"
        raise InputError(f"data.split: {text!r} must be {example}.")
