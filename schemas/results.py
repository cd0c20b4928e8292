"""The evidence: measurements, the blessing, `metrics.json` and a version's release record."""

import datetime
import math
from typing import Annotated, Any, Literal

import pydantic

from fscd.schemas.artifacts import Rates
from fscd.schemas.base import InnerPath, Record, Stored
from fscd.schemas.config.deployment import ModelName
from fscd.schemas.labels import Goal

_TITLES = {"pre_ranker": "Pre-ranker", "ranker": "Ranker", "two_tower": "Two-tower"}
FINITE = "finite scores"
"""The one check that nobody can overrule."""


class Bin(Record):
    """A tenth of the rows, by score."""

    predicted: float
    observed: float


class Quality(Record):
    """One model on the test split. Figures that need a label are for the main one."""

    recall: float | None = None
    """The share of the ranker's top `shown` that is in this model's top `passed`."""
    ndcg: float | None = None
    """At `passed`. The ranker's best item has the gain `shown`, its next one less, and so on."""
    recall_curve: dict[int, float] = {}
    """Recall at other values of `passed`."""
    auc: float | None = None
    """A grade or an amount counts as 1 above its median."""
    gauc: float | None = None
    logloss: float | None = None
    """For a binary label, and a score that is a probability."""
    rmse: float | None = None
    """For a grade or an amount."""
    grade_ndcg: float | None = None
    """For a grade: NDCG at `shown`, with gains of 2^grade − 1."""
    calibration: float | None = None
    """The label's predicted sum over its real one."""
    reliability: list[Bin] = []
    errors: dict[str, float] = {}
    """The standard error of each metric."""
    labels: dict[str, "Quality"] = {}
    """With several labels, each one's figures."""
    fields: int | None = None
    parameters: int | None = None
    size_bytes: int | None = None
    scoring_ms: float | None = None
    """The median time for one request, from raw values to scores, without fetching them."""
    scoring_p99_ms: float | None = None


class Interval(Record):
    """A figure, or the pre-ranker's figure minus another model's, with a 95% interval."""

    value: float
    low: float
    high: float


class Recall(Interval):
    """The pre-ranker's recall, and what it counts."""

    passed: int
    shown: int
    candidates: int | None = None
    """`funnel.candidates`. On a shorter list, `passed` and `shown` were scaled down."""
    lists: int
    """The lists that are longer than `passed`. No others are counted."""
    random: float
    """The recall of a random order."""
    shown_rows_only: bool
    """Whether the lists are the click log's, and so lack all that the ranker never showed."""


class Evaluation(Stored):
    """The Evaluator's measurements."""

    FILE = "evaluation.json"

    version: int = 2
    recall: Recall | None = None
    ndcg: Interval | None = None
    pre_ranker: Quality | None
    """None if its scores are not finite."""
    ranker: Quality | None = None
    two_tower: Quality | None = None
    logged: dict[str, Quality] = {}
    """The models of `data.scores`."""
    differences: dict[str, dict[str, Interval]] = {}
    """By the other model's key in `models`, then by metric."""
    goal: Goal = Goal()
    timed_candidates: int = 1000
    test_rows: int
    test_positives: int
    base_rate_logloss: float | None = None
    """The log loss of always predicting the training split's click rate."""
    trained_on_test: bool = False
    """Whether the served model went on to train on the test rows, after it was measured."""
    notes: list[str] = []

    @pydantic.computed_field  # type: ignore[prop-decorator]
    @property
    def measured(self) -> str:
        later = self.trained_on_test
        return "the model before it trained on the newest rows" if later else "the served model"

    @pydantic.model_validator(mode="wrap")
    @classmethod
    def _read_measured(cls, value: Any, handler: Any) -> Any:
        """Version 1 said it in words alone, and version 2 repeats it in words."""
        if isinstance(value, dict) and "measured" in value:
            value = {"trained_on_test": value["measured"] != "the served model"} | value
            del value["measured"]
        return handler(value)

    @property
    def models(self) -> dict[str, tuple[str, Quality]]:
        """Each model's title and figures, by key."""
        ours = {key: (title, own) for key, title in _TITLES.items() if (own := getattr(self, key))}
        return ours | {logged_key(n): (f"{n} (logged)", own) for n, own in self.logged.items()}

    @classmethod
    def from_version_1(cls, value: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has no errors. Each is taken to be about the largest that it could be."""
        ours, old = value["pre_ranker"], value.get("recall")
        if not ours:
            return value
        rows, clicks = value["test_rows"], value["test_positives"]
        error = math.sqrt((rows + 1) / max(1, 12 * clicks * (rows - clicks)))
        recall = old and {
            "value": ours["recall"],
            "low": max(0, ours["recall"] - 1 / math.sqrt(old["groups"])),
            "high": min(1, ours["recall"] + 1 / math.sqrt(old["groups"])),
            "passed": old["k"],
            "shown": old["k"],
            "lists": old["groups"],
            "random": old["random"],
            "shown_rows_only": True,
        }
        return value | {"pre_ranker": ours | {"errors": {"auc": error}}, "recall": recall}


def logged_key(name: str) -> str:
    """The key of one of `data.scores`, which may have the name of one of our own models."""
    return f"logged.{name}"


class Check(Record):
    """One of the Validator's checks."""

    name: str
    passed: bool | None
    """None where the check could not be made, or only informs."""
    detail: str


class Blessing(Stored):
    """The Validator's verdict."""

    FILE = "blessing.json"

    checks: list[Check]
    compared_with: str | None = None
    """The fingerprint of the model that was live during the checks."""

    @property
    def blessed(self) -> bool:
        return all(check.passed is not False for check in self.checks)


class DataSummary(Record):
    """What a model was trained on, for the report and for checking its successor."""

    split_by: Literal["given", "time", "hash"]
    split_key: str
    """Two hashed or given splits with the same key never trade a test row for a training row."""
    rows: dict[str, int]
    list_rows: dict[str, int] = {}
    """Of `data.candidates`, beside a click log."""
    base_rates: dict[str, float]
    """The main label's means."""
    periods: dict[str, tuple[str, str]] = {}
    """With a split by time: each split's first and last moments."""
    newest_day_rows: int | None = None
    trained_until: float | None = None
    """The latest time among the rows that shaped the served model."""
    trained_on_test: bool = False
    rates: dict[str, Rates]
    """Each selected field's rates on the test split."""
    left_out: dict[str, str] = {}


class Lineage(Record):
    """Where a run stands in a series of daily runs."""

    data: str = ""
    """A fingerprint of the log."""
    predecessor: str | None = None
    """The fingerprint of the model that was live when this log was first trained on."""
    incumbent: list[str] = []
    """The fields that were live when this log was first run with these settings."""
    compared_with: str | None = None
    """The fingerprint of the model that was live during the checks."""
    examples: InnerPath | None = None
    """Where in the output folder the test rows are, until the work folder drops them."""
    evaluation: InnerPath | None = None
    """The same for the model's scores of those rows."""


class Metrics(Evaluation):
    """The whole run."""

    FILE = "metrics.json"

    saved_model: Literal[".."] | InnerPath | None
    """Relative to this file."""
    status: Literal["pushed", "unchanged", "held", "rejected"]
    live: str | None = None
    """The live version, as `name/version`."""
    blessed: bool
    checks: list[Check]
    data: DataSummary
    seconds: dict[str, float]
    """By step. A step that was reused shows the time that it took when it ran."""
    changes: list[str] = []
    """What differs from `previous`."""
    previous: str | None = None
    """The version that was live when the run ended."""
    look_ups: dict[str, tuple[float, float]] = {}
    """When each look-up that the model needs starts and ends, in milliseconds."""
    finished: datetime.datetime | None = None
    release: str = "0.1.0"
    """Of fscd-prerank."""
    settings: dict[str, Any] = {}
    lineage: Lineage = Lineage()

    @property
    def fetch_ms(self) -> float:
        return max((end for _, end in self.look_ups.values()), default=0.0)


class Overruling(Record):
    """A person's decision to let a model go live although it failed some checks."""

    checks: list[Check]
    reason: str
    user: str
    time: datetime.datetime


class Release(Stored):
    """Marks a version folder as ours, and lists the files that we put in it."""

    FILE = "release.json"

    version: int = 2
    model: str
    """A fingerprint of the SavedModel as the run made it."""
    refresh: str | None = None
    """A fingerprint of the SavedModel after `fscd refresh`."""
    name: ModelName
    """`serving.name`, before any suffix."""
    keep: Annotated[int, pydantic.Field(ge=2)]
    """`serving.keep`."""
    files: list[InnerPath] = []
    restores: int | None = None
    """For a rollback, the version that this one is a copy of. It holds until `fscd push`."""
    overrulings: list[Overruling] = []

    @property
    def content(self) -> str:
        return self.refresh or self.model

    @property
    def overruled(self) -> set[str]:
        return {check.name for overruling in self.overrulings for check in overruling.checks}
