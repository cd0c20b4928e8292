"""The `data` section of the config: where the log is, how it is written and how it is split."""

import codecs
from typing import Annotated, Any, Literal, Self

import pydantic

from fscd.schemas.base import Record, Text, Texts
from fscd.schemas.labels import Label

SPLITS = ("train", "validation", "test")

Origin = Literal["path", "candidates"]
"""The setting that some rows come from: the click log, or the lists."""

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


def _by_name(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return {str(name): {} for name in value}
    if not isinstance(value, dict):
        return value
    is_weight = str | int | float
    return {k: {"weight": v} if isinstance(v, is_weight) else v or {} for k, v in value.items()}


Labels = Annotated[
    Annotated[Text, pydantic.Tag("[one]")]
    | Annotated[dict[Text, Label], pydantic.Field(min_length=1), pydantic.Tag("[several]")],
    pydantic.Discriminator(lambda value: "[several]" if isinstance(value, dict) else "[one]"),
    pydantic.BeforeValidator(
        _by_name, json_schema_input_type=Text | list[Text] | dict[Text, Label | float | None]
    ),
]


class Data(Dialect):
    """The click log, the ranker's lists, or both."""

    path: Paths | None = None
    """The click log: a file, folder or glob, or one each for `train`, `validation` and `test`."""
    label: Labels | None = None
    """The column that says whether the row was clicked, or several labels by their columns."""
    positive: Texts = []
    """With one label: the values of a click, where those are not 1, true or yes."""
    candidates: Paths | None = None
    """Whole candidate lists: the fields, the request and the ranker's score, with no label."""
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
    """Your ranker's logged score, on any scale. Without `candidates`, a log that has this and
    `request` serves as the lists."""
    scores: dict[Text, Text] = {}
    """Other logged models to compare with: a name for each, and the column of its score."""
    split: TimeSplit | None = None
    """A split by time. The default is a hashed 80/10/10 split."""

    @pydantic.model_validator(mode="after")
    def _check_roles(self) -> Self:
        if not self.path and not self.candidates:
            raise ValueError("give the click log as `path`, or whole lists as `candidates`.")
        if bool(self.path) != bool(self.label):
            raise ValueError(
                "`path` and `label` go together. Lists without labels are `candidates`."
            )
        if self.candidates and not self.request:
            raise ValueError("`candidates` needs `request`, the column that tells the lists apart.")
        if not self.path and not self.ranker_score:
            raise ValueError("`candidates` needs `ranker_score`, or a click log to learn one from.")
        if self.positive and not isinstance(self.label, str):
            raise ValueError("with several labels, each has its own `positive`.")
        if self.split and GivenSplits in (type(self.path), type(self.candidates)):
            raise ValueError("the paths already give the splits. Remove `split`, or give one path.")
        is_given = isinstance(self.candidates, GivenSplits)
        if self.path and is_given and self.patterns("candidates").keys() != self.patterns().keys():
            raise ValueError(
                "lists follow the log's split. Give `candidates` as one path, or with the same "
                "splits as `path`."
            )
        if self.weight and not self.path:
            raise ValueError("`weight` is for the rows of a click log. Lists have none.")
        if self.request in self.score_columns:
            raise ValueError(f"{self.request!r} is the request id, so it can't be a score too.")
        for key, name in self.roles():
            if name in self.labels and key != "label":
                raise ValueError(f"{name!r} is the label, so it can't be `{key}` too.")
        return self

    @property
    def labels(self) -> dict[str, Label]:
        """Each label by its column. The first is the main one, which checks and screening use."""
        if isinstance(self.label, str):
            return {self.label: Label(positive=self.positive)}
        return self.label or {}

    @property
    def main_label(self) -> str:
        """Empty if there are only lists."""
        return next(iter(self.labels), "")

    @property
    def has_lists(self) -> bool:
        return bool(self.candidates or (self.request and self.ranker_score))

    def roles(self) -> list[tuple[str, str]]:
        """Each setting that names a column, with that column."""
        named = [
            *(("label", name) for name in self.labels),
            ("request", self.request),
            ("weight", self.weight),
            ("ranker_score", self.ranker_score),
            *((f"scores.{title}", name) for title, name in self.scores.items()),
            ("split.column", self.split and self.split.column),
            ("item", self.item),
            *(("user", name) for name in self.user),
        ]
        return [(key, name) for key, name in named if name]

    @property
    def origins(self) -> list[Origin]:
        """Those that are set, with the click log first."""
        known: list[Origin] = ["path", "candidates"]
        return [origin for origin in known if getattr(self, origin)]

    @property
    def score_columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.ranker_score, *self.scores.values()])))

    def needed(self, origin: Origin) -> list[tuple[str, str]]:
        """Those of the `roles` whose columns the log, or the lists, must have."""
        if len(self.origins) == 1:
            return self.roles()
        return [
            (key, name)
            for key, name in self.roles()
            if key == "request" or key.startswith(("ranker_", "scores.")) == (origin != "path")
        ]

    def patterns(self, key: Origin = "path") -> dict[str, str]:
        """The paths to read, by the split that they give, or under `all`."""
        path = getattr(self, key)
        if isinstance(path, GivenSplits):
            return path.model_dump(exclude_none=True)
        return {"all": path} if path else {}
