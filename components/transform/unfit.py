"""Why a column is not inferred as a field: it can't be read, or it won't be there when serving."""

import re

import numpy as np
import pyarrow as pa

from fscd.components.io import times
from fscd.components.io.cells import Cells
from fscd.components.io.columns import matches
from fscd.components.io.examples import count_rows
from fscd.components.transform.sample import Sample
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.data import LIST_ID
from fscd.schemas.profile import Profile

FRACTIONS = "it holds lists of fractions that differ in length, so they are neither ids nor vectors"

ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(ids?|uid|uuid|key|code|zip|sku|hash)($|[^a-z]))|[a-z]I[dD]s?$"
)
_TIME_NAME = re.compile(r"(?i)date|day|time|hour|(^|[^a-z])(ts|dt|ds|at)($|[^a-z])")
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: \d+(\.\d+)?")
_POSITION_NAME = re.compile(
    r"(?i)((display(ed)?|shown?|imp(ression)?|ad|item|list|page|feed|result|final|slot)[ _.]?)*"
    r"(position|pos|slot|rank)([ _.]?(id|index|idx|in[ _]?(list|page|feed|request)))?"
)
_SPREADSHEET_DAYS = (40_179, 51_136)  # 2010 to 2040, as a spreadsheet stores dates.
_MAX_POSITION = 10_000
_MIN_REQUESTS = 50
_FLOAT32 = np.finfo(np.float32)


def unreadable(profile: Profile) -> str | None:
    """Why a column can't be a field even if it is declared."""
    if profile.storage == "unreadable":
        return "its type is not text, a number or a list of those"
    return profile.absent_from and f"it is absent from {profile.absent_from}"


def reason(name: str, sample: Sample) -> str | None:
    profile = sample.examples.columns[name]
    if why := unreadable(profile):
        return why
    if not profile.present:
        return "it has no values"
    if _is_index(name, sample.examples):
        return "it numbers the rows of a table or their lists, and callers don't have it"
    if is_time(name, sample):
        return "it is a date or a time, whose values won't come again"
    if _is_position(name, sample):
        return "it is the display position, which is only known after ranking"
    if beyond_float32(profile) and _mostly_beyond_float32(sample.train[name]):
        return "its values are outside float32's range. Rescale it, or take its logarithm"
    return None


def needs_sample(name: str, profile: Profile) -> bool:
    """Whether `reason` may look at the column's values."""
    return profile.is_whole or may_be_time(name, profile) or beyond_float32(profile)


def _is_index(name: str, examples: Examples) -> bool:
    if _INDEX_NAME.fullmatch(name) or name == LIST_ID:
        return True
    # A first column with no name is called `column_1`, but so is the first of many by Polars.
    unnamed = name == "column_1" and "column_2" not in examples.columns
    return (unnamed or name in ("index", "level_0")) and examples.columns[name].is_whole


def may_be_time(name: str, profile: Profile) -> bool:
    if profile.longest > 1:
        return False
    dated = any(re.match(times.DATE, word) for word in profile.words)
    return dated or (profile.has_numbers and bool(_TIME_NAME.search(name)))


def is_time(name: str, sample: Sample) -> bool:
    """Whether a column holds dates or moments, perhaps with a few odd cells or with 0 for never."""
    profile = sample.examples.columns[name]
    if not may_be_time(name, profile):
        return False
    if profile.has_dates and not profile.has_words:
        return True
    cells = Cells(sample.train[name])
    numbers = cells.by_row(cells.number)
    numbers, words = numbers[numbers > 0], cells.by_row(cells.is_word).sum()
    if words > len(numbers):
        return bool(cells.by_row(matches(cells.values, times.DATE)).sum() >= 0.9 * words)
    if not len(numbers):
        return False
    first, last = _SPREADSHEET_DAYS
    is_serial = first <= numbers.min() and numbers.max() <= last
    return bool(is_serial or times.Clock.typical(numbers).tells_dates)


def _is_position(name: str, sample: Sample) -> bool:
    """Whether a column numbers each request's rows, or is named as if it did."""
    data, profile = sample.examples.data, sample.examples.columns[name]
    if not profile.is_whole or (profile.high or 0) > _MAX_POSITION or name == data.item:
        return False
    named = bool(_POSITION_NAME.fullmatch(name))
    if not data.request or (ID_NAME.search(name) and not named) or (profile.low or 0) > 1:
        return named
    cells = Cells(sample.train[name])
    place, request = cells.by_row(cells.number), sample.requests
    order = np.lexsort((place, request))
    same = (np.diff(request[order]) == 0) & (request[order][1:] != 0)
    steps = np.diff(place[order])[same]
    if len(steps) < _MIN_REQUESTS:
        return named
    # A slot that is the same for a whole request, such as a page's banner, is known beforehand.
    return bool(steps.any()) if named else bool(np.mean(steps == 1) >= 0.95)


def beyond_float32(profile: Profile) -> bool:
    """Whether some of a column's numbers overflow a float32, or all of them are 0 as one."""
    largest = max(abs(profile.low or 0), abs(profile.high or 0))
    outside = largest > float(_FLOAT32.max) or 0 < largest < float(_FLOAT32.tiny)
    return outside and not profile.words and not profile.id_like and profile.longest <= 1


def _mostly_beyond_float32(column: pa.Array) -> bool:
    cells = Cells(column)
    sizes = np.abs(cells.by_row(cells.number))
    sizes = sizes[sizes > 0]
    return bool(2 * np.sum((sizes > _FLOAT32.max) | (sizes < _FLOAT32.tiny)) > len(sizes))


def useless_keys(counts: pa.Table, examples: Examples) -> str | None:
    """Why an inferred field has nothing to teach, from the counts of its frequent values."""
    if not len(counts):
        return "it is a row id, or too rare: no value repeats often enough to be learned"
    constant = counts["count"][:2].to_pylist() == [count_rows(examples, "train")]
    return "it is constant" if constant else None


def useless_numbers(name: str, sample: np.ndarray, examples: Examples) -> str | None:
    """The same for a numeric field, from a sample of it."""
    profile, rows = examples.columns[name], count_rows(examples)
    if profile.low == profile.high and profile.present == rows and not profile.words:
        return "it is constant"
    enough = 20 if (profile.high or 0) - (profile.low or 0) < 2 * rows else 2000
    if not profile.fractional and len(np.unique(sample)) == len(sample) > enough:
        return "it is a row id: a whole number that never repeats"
    return None
