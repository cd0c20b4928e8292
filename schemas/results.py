"""The evidence: measurements, the blessing, `metrics.json` and a version's release record."""

import datetime
import math
from typing import Annotated, Any, Literal

import pydantic

from fscd.schemas.artifacts import Rates
from fscd.schemas.base import InnerPath, Record, Stored
from fscd.schemas.config.deployment import ModelName

MODELS = {"pre_ranker": "Pre-ranker", "ranker": "Ranker", "two_tower": "Two-tower"}
FINITE = "finite scores"
"""The one check that nobody can overrule."""


class Bin(Record):
    """A tenth of the rows, by score."""

    predicted: float
    observed: float


class Quality(Record):
    """One model on the test split."""

    auc: float
    logloss: float | None = None
    """None for a logged score that is not a probability."""
    gauc: float | None = None
    calibration: float | None = None
    """Predicted clicks over real ones."""
    reliability: list[Bin] = []
    recall: float | None = None
    """The share of the ranker's top k that is in this model's top k."""
    errors: dict[str, float] = {}
    """The standard error of each metric."""
    fields: int | None = None
    parameters: int | None = None
    size_bytes: int | None = None
    scoring_ms: float | None = None
    """The network's time for 1,000 candidates, without fetching or encoding their features."""


class Difference(Record):
    """The pre-ranker's figure minus another model's, with a paired 95% interval."""

    value: float
    low: float
    high: float


class Recall(Record):
    """What the recall figures count."""

    k: int
    groups: int
    """Groups with more than k rows. No others are counted."""
    random: float
    """The recall of a random order."""


class Evaluation(Stored):
    """The Evaluator's measurements."""

    FILE = "evaluation.json"

    version: int = 2
    pre_ranker: Quality | None
    """None if its scores are not finite."""
    ranker: Quality | None = None
    two_tower: Quality | None = None
    differences: dict[str, dict[str, Difference]] = {}
    """By the other model's name, then by metric."""
    recall: Recall | None = None
    test_rows: int
    test_positives: int
    base_rate_logloss: float
    """The log loss of always predicting the training split's click rate."""
    measured: Literal["the served model", "the model before it trained on the newest rows"]
    notes: list[str] = []

    @classmethod
    def from_version_1(cls, value: dict[str, Any]) -> dict[str, Any]:
        """Version 1 has no errors. The AUC of random scores has about the largest there can be."""
        if not value["pre_ranker"]:
            return value
        rows, clicks = value["test_rows"], value["test_positives"]
        error = math.sqrt((rows + 1) / max(1, 12 * clicks * (rows - clicks)))
        return value | {"pre_ranker": value["pre_ranker"] | {"errors": {"auc": error}}}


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
    base_rates: dict[str, float]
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
    """What differs from the last run in this folder."""
    settings: dict[str, Any] = {}
    lineage: Lineage = Lineage()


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
