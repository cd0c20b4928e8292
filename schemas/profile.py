"""What one pass over the log learns of each column. Profiles of parts merge in any order."""

from typing import Literal

from fscd.schemas.base import Record

Storage = Literal["text", "string", "int64", "float32", "float64", "unreadable"]
"""`text` is a cell of a delimited file, which has no type, unlike a stored `string`."""

_WORDS = 4
_FLAGS = ("tfrecord", "has_numbers", "fractional", "id_like", "as_float", "has_words", "has_dates")


class Place(Record):
    """A row of an input file, counted from 0 after the header."""

    file: str
    offset: int = 0
    """In a text file that is read in pieces: the byte from which rows are counted instead."""
    row: int = 0

    def order(self) -> tuple[str, int, int]:
        return self.file, self.offset, self.row


class Profile(Record):
    """Facts that hold for a whole column, whichever shard or split a row is in."""

    storage: Storage | None = None
    """None while no value has been seen."""
    tfrecord: bool = False
    present: int = 0
    """Rows that have a value."""
    longest: int = 0
    """The most values in one row."""
    has_numbers: bool = False
    fractional: bool = False
    """Some number is not an int64, such as `1.5` or `1e5`."""
    id_like: bool = False
    """Some number is written as ids are: `007`, or with more digits than a float64 holds."""
    as_float: bool = False
    """Some whole number is written as a float is: `1003.0`."""
    rounded: Place | None = None
    """The first number that is or was a float, and is too large to have kept every digit."""
    markers: list[str] = []
    """The values such as `NA` that may mean no value. They don't count as words."""
    words: dict[str, Place] = {}
    """The first few values that aren't numbers, and where each stands."""
    has_words: bool = False
    """Some value is neither a number, nor a date, nor digits with commas."""
    has_dates: bool = False
    delimiters: list[str] = []
    """The list delimiters and opening brackets that occur in values."""
    low: float | None = None
    high: float | None = None
    absent_from: str | None = None
    """A shard that lacks the column."""

    def merge(self, other: "Profile") -> "Profile":
        storages = {self.storage, other.storage} - {None}
        if len(storages) > 1:
            # Text holds every type's values exactly.
            storages = {"unreadable" if "unreadable" in storages else "text"}
        words: dict[str, Place] = {}
        found = [*self.words.items(), *other.words.items()]
        for word, place in sorted(found, key=lambda pair: pair[1].order()):
            words.setdefault(word, place)
        bounds = [b for p in (self, other) for b in (p.low, p.high) if b is not None]
        return self.but(
            storage=next(iter(storages), None),
            present=self.present + other.present,
            longest=max(self.longest, other.longest),
            words=dict(list(words.items())[:_WORDS]),
            delimiters=sorted({*self.delimiters, *other.delimiters}),
            markers=sorted({*self.markers, *other.markers}),
            rounded=min(filter(None, [self.rounded, other.rounded]), key=Place.order, default=None),
            low=min(bounds, default=None),
            high=max(bounds, default=None),
            absent_from=self.absent_from or other.absent_from,
            **{flag: getattr(self, flag) or getattr(other, flag) for flag in _FLAGS},
        )

    @property
    def is_whole(self) -> bool:
        """Whether each row has one whole number, or no value."""
        return self.has_numbers and not (self.words or self.fractional or self.longest > 1)

    @property
    def many_words(self) -> bool:
        """Whether there may be words beyond those recorded."""
        return len(self.words) >= _WORDS
