"""Proposes a split by time for `fscd init`: about 80/10/10, on the column that dates the rows."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.example_gen import example_gen
from fscd.components.io import times
from fscd.components.io.examples import read_split
from fscd.components.transform import unfit
from fscd.components.transform.sample import Sample
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import SPLITS, TimeSplit
from fscd.schemas.errors import InputError

_SAMPLE_ROWS = 200_000
_MIN_DAYS = 5
_MAX_ODD_SHARE = 0.05


class _Option(NamedTuple):
    span: float
    column: str
    starts: list[str]
    is_odd: bool
    """Whether some of the sampled rows have no time."""


def propose(
    folder: str, examples: Examples, date_format: str | None
) -> tuple[TimeSplit | None, list[str]]:
    """The split, if some column allows one, and what the user must mend or decide first."""
    data, rows = examples.data, sum(split.rows for split in examples.splits.values())
    full = [
        name
        for name, profile in examples.columns.items()
        if profile.present >= (1 - _MAX_ODD_SHARE) * rows and unfit.may_be_time(name, profile)
    ]
    sample = Sample(folder, examples, full)
    options, unread = [], []
    for name in (name for name in full if _dates_the_log(name, sample)):
        names = [name, *data.labels]
        parts = [
            part for split in SPLITS for part in read_split(folder, split, names, _SAMPLE_ROWS)
        ]
        values, *labels = (pa.concat_arrays([part[n] for part in parts]) for n in names)
        seconds, clock = _moments(values, date_format)
        known = np.isfinite(seconds)
        outcomes = [own.to_numpy(zero_copy_only=False)[known] for own in labels]
        if known.mean() < 1 - _MAX_ODD_SHARE:
            unread += [name] if date_format or examples.columns[name].has_dates else []
        elif starts := _starts(seconds[known], outcomes, clock):
            options.append(_Option(np.ptp(seconds[known]), name, starts, not known.all()))

    if not options:
        if unread and date_format:
            raise InputError(
                _fault(examples, TimeSplit(column=unread[0], format=date_format), folder)
            )
        advice = "To split on it, give its format in --date-format, such as %d/%m/%Y."
        return None, [
            f"The day and the month in {name!r} can't be told. {advice}" for name in unread
        ]
    # A date that says when the row happened spans less time than a birthday or an upload.
    _, name, (validation, test), is_odd = min(options)
    split = TimeSplit(column=name, validation_from=validation, test_from=test, format=date_format)
    # Lists beside a log may cover fewer days than it does.
    is_safe = not is_odd and len(data.origins) == 1 and _is_even(examples, name)
    fault = None if is_safe else _fault(examples, split, folder)
    return split, [
        f"{fault} Until then a run stops, unless you remove data.split."
    ] if fault else []


def _dates_the_log(name: str, sample: Sample) -> bool:
    """A time that only the lists have can't split the log beside them."""
    column = sample.train[name]
    return column.null_count < len(column) and unfit.is_time(name, sample)


def _is_even(examples: Examples, name: str) -> bool:
    """Whether the whole log's profile shows a time in every row, all written in one way."""
    profile = examples.columns[name]
    rows = sum(split.rows for split in examples.splits.values())
    if profile.present < rows or profile.markers or profile.has_words:
        return False
    if profile.low is None or profile.high is None:
        return True
    return not profile.words and times.Clock.guess(profile.low, profile.high).tells_dates


def _moments(column: pa.Array, date_format: str | None) -> tuple[np.ndarray, times.Clock]:
    """Each row's time in seconds, or NaN if it isn't written as most are."""
    values, is_date = times.read(column, date_format)
    if is_date.mean() > 0.5:
        return np.where(is_date, values, np.nan), times.Clock(per_second=1)
    is_number = ~is_date & (values > 0) & np.isfinite(values)
    clock = times.Clock.typical(values[is_number]) if is_number.any() else times.Clock()
    earliest, latest = times.EPOCH_SECONDS if clock.tells_dates else (0, np.inf)
    seconds = clock.seconds(np.where(is_number, values, 0))
    return np.where(is_number & (seconds >= earliest) & (seconds <= latest), seconds, np.nan), clock


def _fault(examples: Examples, split: TimeSplit, folder: str) -> str | None:
    """What a run would say of the split column, which names the first odd row."""
    data = examples.data.but(split=split)
    try:
        example_gen.run(f"{folder}/by-time", data, [name for _, name in data.roles()])
    except InputError as error:
        return str(error)
    return None


def _starts(seconds: np.ndarray, labels: list[np.ndarray], clock: times.Clock) -> list[str] | None:
    """The starts of the validation and test splits: whole days if there are enough of them."""
    days = seconds // clock.day * clock.day
    moments = days if len(np.unique(days)) >= _MIN_DAYS else np.floor(seconds)
    test = np.quantile(moments, 0.9, method="lower")
    if not (moments < test).any():
        return None
    validation = np.quantile(moments[moments < test], 8 / 9, method="lower")
    split = np.searchsorted([validation, test], moments, side="right")
    masks = [split == index for index in range(len(SPLITS))]
    varies = all(
        len(np.unique(label[rows & ~np.isnan(label)])) > 1 for label in labels for rows in masks
    )
    is_fit = varies and all(rows.any() for rows in masks) and masks[0].mean() > 0.3
    return [clock.show(validation), clock.show(test)] if is_fit else None
