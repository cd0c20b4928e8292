"""Reads a column's cells as numbers, as exact whole numbers and as hashes."""

import functools
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.columns import (
    as_text,
    distinct_of,
    flags,
    is_coded,
    is_list,
    marks_in,
    matches,
    sum_by_byte,
)
from fscd.schemas.spelling import MAYBE_NULLS, ZERO_FRACTION

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_WHOLE = r"^(0|-?[1-9]\d{0,18})(\.0*)?$"
_FLOAT_PRINT = r"^-?\d(\.\d+[eE]\+?|[eE]\+)\d+$"  # No hexadecimal id has a point or a plus.
_ID_LIKE = r"^(0\d+|-?\d{16,})$"
_TRUTHS = pa.array(["false", "False", "FALSE", "true", "True", "TRUE"])
_BITS = pa.array([0.0, 0.0, 0.0, 1.0, 1.0, 1.0])
_IN_NO_NUMBER = np.array(
    [chr(n).lower() not in "0123456789+-.aefilnrstuy" for n in range(256)], "u1"
)
_OTHER_DELIMITERS = ",; ^\x02\x03"
_INT64_MAX = str(2**63 - 1)


class Cells:
    """A plain column's values. Text is parsed once for each distinct value.

    Attributes:
        values: The column, or its distinct values if it is text. The rest describe these.
        number: As float64. NaN for a value that is missing or not a number.
        is_word: Whether the value is text that is not a number. `true` and `false` are numbers.
        whole: As int64, exactly, where `is_whole`. `9.0` is whole, while `007` and `1e5` are not.
        id_like: Whether the value is digits that lose something as a float, as `007` does.
        as_float: Whether the value is a whole number in a float's spelling: `9.0` or `1.2E7`.
        rounded: Whether the value is or was a float, and is too large to have kept every digit.
    """

    def __init__(self, column: pa.Array) -> None:
        self.is_text = column.type == pa.string() or is_coded(column)
        self._index = None
        if self.is_text:
            column, self._index = distinct_of(column.dictionary_encode())
        self.values = column
        self.present = flags(column.is_valid())
        self.is_word = np.zeros(len(column), bool)
        self.id_like = np.zeros(len(column), bool)
        self.as_float = np.zeros(len(column), bool)
        self.rounded = np.zeros(len(column), bool)
        if self.is_text:
            self._parse()
        elif column.type == pa.int64():
            self.whole = column.fill_null(0).to_numpy()
            self.number = np.where(self.present, self.whole, np.nan)
            self.is_whole = self.present
        else:
            self.number = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
            self.is_whole, self.whole = _whole(self.number)
            exact_below = 2**24 if column.type == pa.float32() else 2**53
            self.rounded = np.isfinite(self.number) & (np.abs(self.number) > exact_below)

    def _parse(self) -> None:
        text = self.values
        try:
            text[:16].cast(pa.float64())  # Arrow is slow to fail on many values.
            numbers = text.cast(pa.float64())
        except pa.ArrowInvalid:
            numbers = _numbers_among_words(text)
        self.number = numbers.to_numpy(zero_copy_only=False)
        self.is_word = self.present & flags(numbers.is_null())

        # Most whole numbers are short and plain, and so are what their float prints as.
        self.is_whole, self.whole = _whole(np.where(np.abs(self.number) < 1e15, self.number, 0.5))
        places = np.flatnonzero(self.is_whole)
        printed = pa.array(self.whole[places]).cast(pa.string())
        self.is_whole[places] = flags(pc.equal(printed, text.take(places)))
        others = np.flatnonzero((self.number == np.floor(self.number)) & ~self.is_whole)
        if len(others):
            self._parse_whole(others)

    def _parse_whole(self, places: np.ndarray) -> None:
        text = self.values.take(places)
        self.id_like[places] = flags(pc.match_substring_regex(text, _ID_LIKE))
        if marks_in(text, ".+"):
            self._parse_floats(places, text)
        exact = flags(pc.match_substring_regex(text, _WHOLE))
        if not exact.any():
            return
        digits = pc.list_element(pc.split_pattern(text.filter(exact), "."), 0)
        size = pc.ascii_ltrim(digits, "-")
        fits = flags(pc.or_(pc.less(pc.binary_length(size), 19), pc.less_equal(size, _INT64_MAX)))
        places = places[exact][fits]
        self.is_whole[places] = True
        self.whole[places] = digits.filter(fits).cast(pa.int64()).to_numpy()

    def _parse_floats(self, places: np.ndarray, text: pa.Array) -> None:
        number, scientific = self.number[places], matches(text, _FLOAT_PRINT)
        self.as_float[places] = scientific | matches(text, ZERO_FRACTION)
        # A spreadsheet writes numbers of 12 digits and more as 1.23457E+11.
        exact_below = np.where(matches(text, r"E\+"), 1e11 - 1, 2**53)
        self.rounded[places] = self.as_float[places] & (np.abs(number) > exact_below)
        exact = places[scientific & ~self.rounded[places]]
        self.is_whole[exact], self.whole[exact] = True, self.number[exact]

    def among(self, words: Sequence[str]) -> np.ndarray:
        """Whether each value is one of some short words."""
        found = np.zeros(len(self.values), bool)
        if self.is_word.any():
            sizes = pc.binary_length(self.values).fill_null(0).to_numpy()
            places = np.flatnonzero(self.is_word & (sizes <= max(map(len, words))))
            found[places] = flags(pc.is_in(self.values.take(places), pa.array(words)))
        return found

    @functools.cached_property
    def is_marker(self) -> np.ndarray:
        return self.among(MAYBE_NULLS)

    def by_row(self, per_value: np.ndarray) -> np.ndarray:
        return per_value if self._index is None else per_value.take(self._index)

    def first_row(self, value: int) -> int:
        return value if self._index is None else int((self._index == value).argmax())

    def hashes(self, exact: bool) -> np.ndarray:
        """A uint64 for each value that doesn't depend on how the value was stored. Missing is 0.

        Unless `exact`, fractions count to float32's precision, all list delimiters alike, and
        whatever may be a null marker as missing.
        """
        with np.errstate(over="ignore"):
            number = self.number if exact else self.number.astype(np.float32).astype(np.float64)
        rounds_whole, rounded = _whole(number)
        bits = np.where(
            self.is_whole, self.whole, np.where(rounds_whole, rounded, number.view(np.int64))
        )
        hashes = mix(bits.view(np.uint64))
        if self.is_text:
            wordy = self.present if exact else self.is_word | self.id_like
            places = np.flatnonzero(wordy & ~self.is_whole)
            text = self.values.take(places)
            if not exact and marks_in(text, _OTHER_DELIMITERS):
                text = pc.replace_substring_regex(text, f"[{_OTHER_DELIMITERS}]+", "|")
            hashes[places] = hash_texts(text.to_numpy(zero_copy_only=False))
            hashes[self.among(["None"]) if exact else self.is_marker] = 0
        return np.where(self.present, hashes, 0)


def _numbers_among_words(text: pa.Array) -> pa.Array:
    """Most words have a letter that no number has, which is quicker to see than a pattern."""
    numbers, is_number = np.zeros(len(text)), np.zeros(len(text), bool)
    maybe = np.flatnonzero(sum_by_byte(text, _IN_NO_NUMBER) == 0)
    if len(maybe):
        own = text.take(maybe)
        found = pc.if_else(pc.match_substring_regex(own, _NUMBER), own, None).cast(pa.float64())
        found = pc.coalesce(found, _BITS.take(pc.index_in(own, _TRUTHS)))
        numbers[maybe], is_number[maybe] = found.fill_null(0), flags(found.is_valid())
    return pa.array(numbers, mask=~is_number)


def _whole(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
    return is_whole, np.where(is_whole, numbers, 0).astype(np.int64)


def hash_texts(texts: np.ndarray | list[str]) -> np.ndarray:
    return pd.util.hash_array(np.asarray(texts, object), categorize=False)


def mix(bits: np.ndarray) -> np.ndarray:
    """Scatters uint64 values, one to one."""
    return pd.util.hash_array(bits + np.uint64(0x9E3779B97F4A7C15))


def key_hashes(columns: list[pa.Array]) -> np.ndarray:
    """One hash for each row's values in some id columns, and 0 where any is missing."""
    cells = (Cells(as_text(own) if is_list(own) else own) for own in columns)
    each = [own.by_row(own.hashes(exact=True)) for own in cells]
    combined = each[0]
    for hashes in each[1:]:
        combined = mix(combined) + hashes
    return np.where(np.all(each, axis=0), combined, 0)


def exact_text(values: pa.Array) -> pa.Array:
    """Numbers as text, with whole ones in plain digits even if they were stored as floats."""
    if values.type == pa.string():
        return values
    if values.type == pa.int64():
        return values.cast(pa.string())
    cells = Cells(values)
    digits = pa.array(cells.whole, mask=~cells.is_whole).cast(pa.string())
    return pc.coalesce(digits, values.cast(pa.string()))
