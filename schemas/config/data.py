"""The `data` section of the config: where the log is, how it is written and how it is split."""

import codecs
from typing import Annotated, Literal, Self

import pydantic

from fscd.schemas.base import Record, Text, Texts

SPLITS = ("train", "validation", "test")

LIST_ID = "example_list_id"
"""The column that tells which of TF Ranking's example lists a row is from."""

_SEPARATORS = {"tab": "\t", r"\t": "\t"} | dict.fromkeys(
    ["^A", r"\001", r"\x01", r"\u0001", r"\1"], "\x01"
)


class Dialect(Record):
    """How files are written. All of it but `missing` concerns delimited text alone."""

    separator: str | None = None
    """One character, `tab`, or `^A` as Hive writes. Sniffed for each file if omitted."""
    encoding: str = "utf-8"
    """A Python codec name, such as `cp1252` or `utf-16`. It is never guessed."""
    columns: list[Text] | str | None = None
    """For files with no header: the column names, or a file with one name on each line."""
    missing: Texts = []
    """Text that means "no value" in any column. An empty cell always does, and so do the usual
    null markers, such as `NULL` and `NaN`."""
    decimal: Literal[".", ","] = "."
    """The decimal mark."""
    quoted: bool = True
    """Whether `"` quotes cells. Turn it off for files in which it is an ordinary character."""
    escaped: bool = False
    """Whether a quote in a cell has a backslash before it, as Spark writes. It is found out
    without this setting if the first 100 lines have such a quote."""

    @pydantic.field_validator("separator")
    @classmethod
    def _check_separator(cls, value: str | None) -> str | None:
        value = _SEPARATORS.get(value or "", value)
        if value is not None and (len(value.encode()) != 1 or value in '"\r\n'):
            raise ValueError(f"use one ASCII character, `tab` or `^A`, but got {value!r}.")
        return value

    @pydantic.field_validator("encoding")
    @classmethod
    def _check_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding. Try cp1252 or utf-16.") from None
        return codecs.lookup(value).name

    def dialect(self) -> "Dialect":
        return Dialect(**{key: getattr(self, key) for key in Dialect.model_fields})


class GivenSplits(Record):
    """Files that are already split."""

    train: str
    """The training rows."""
    validation: str | None = None
    """The validation rows. If omitted, a hashed ninth of `train`."""
    test: str
    """The test rows."""


class TimeSplit(Record):
    """A split by time, at fixed moments or counted back from the newest day."""

    column: Text
    """Dates, timestamps, epoch times, or numbers that rise with time."""
    validation_from: Text | None = None
    """The first moment of the validation split."""
    test_from: Text | None = None
    """The first moment of the test split."""
    validation_days: pydantic.PositiveInt = 1
    """Without fixed moments: this many days before the test split."""
    test_days: pydantic.PositiveInt = 1
    """Without fixed moments: this many of the newest days, in UTC."""
    format: str | None = None
    """A strptime format such as `%d/%m/%Y`, for dates that are not ISO 8601."""

    @pydantic.model_validator(mode="after")
    def _check_moments(self) -> Self:
        if (self.validation_from is None) != (self.test_from is None):
            raise ValueError("give both validation_from and test_from, or neither.")
        if self.test_from is not None and (self.validation_days, self.test_days) != (1, 1):
            raise ValueError("give fixed moments or numbers of days, not both.")
        return self


Paths = Annotated[
    Annotated[str, pydantic.Tag("[one]")] | Annotated[GivenSplits, pydantic.Tag("[given]")],
    pydantic.Discriminator(lambda v: "[given]" if isinstance(v, dict | GivenSplits) else "[one]"),
]


class Data(Dialect):
    """The click log."""

    path: Paths
    """A file, folder or glob, or one each for `train`, `validation` and `test`."""
    label: Text
    """The column that says whether the row was clicked."""
    positive: Text | None = None
    """The label of a click, where it is not 1, true or yes."""
    request: Text | None = None
    """The request id. A request's rows stay in one split, and sides are checked against it."""
    user: Texts = []
    """The column or columns whose values make GAUC's groups. The default is `request`.
    Without `request`, a single column here also tells which inferred fields are user fields."""
    item: Text | None = None
    """The item id, from which item sides are inferred."""
    weight: Text | None = None
    """How many impressions a row stands for, in a log that keeps a share of the non-clicks."""
    ranker_score: Text | None = None
    """Your ranker's logged score, which then stands for the ranker."""
    split: TimeSplit | None = None
    """A split by time. The default is a hashed 80/10/10 split."""

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        if self.split and isinstance(self.path, GivenSplits):
            raise ValueError("`path` already gives the splits. Remove `split`, or give one path.")
        for key, name in self.roles():
            if name == self.label and key != "label":
                raise ValueError(f"{name!r} is the label, so it can't be `{key}` too.")
        return self

    def roles(self) -> list[tuple[str, str]]:
        """Each setting that names a column, with that column."""
        named = [
            ("label", self.label),
            ("request", self.request),
            ("weight", self.weight),
            ("ranker_score", self.ranker_score),
            ("split.column", self.split and self.split.column),
            ("item", self.item),
            *(("user", name) for name in self.user),
        ]
        return [(key, name) for key, name in named if name]

    def patterns(self) -> dict[str, str]:
        """The paths to read, by the split that they give, or under `all`."""
        if isinstance(self.path, str):
            return {"all": self.path}
        return self.path.model_dump(exclude_none=True)
