"""The evidence: measurements, the blessing, `metrics.json` and a version's release record."""

from typing import Any, Literal

from fscd.schemas.artifacts import Rates
from fscd.schemas.base import Record, Stored

MODELS = {"pre_ranker": "Pre-ranker", "ranker": "Ranker", "two_tower": "Two-tower"}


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
    fields: int | None = None
    parameters: int | None = None
    size_bytes: int | None = None
    scoring_ms: float | None = None
    """The network's time for 1,000 candidates, without fetching or encoding their features."""


class Difference(Record):
    """The pre-ranker's figure minus another model's, with a paired 95% bootstrap interval."""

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


class Metrics(Evaluation):
    """The whole run."""

    FILE = "metrics.json"

    saved_model: str | None
    """Relative to this file. None for a rejected run."""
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


class Release(Stored):
    """Marks a version folder as ours, and lists the files that we put in it."""

    FILE = "release.json"

    model: str
    """A fingerprint of the SavedModel as the run made it."""
    refresh: str | None = None
    """A fingerprint of the SavedModel after `fscd refresh`."""
    name: str
    """`serving.name`, before any suffix."""
    keep: int
    """`serving.keep`."""
    files: list[str] = []
    restores: int | None = None
    """For a rollback, the version that this one is a copy of. It holds until `fscd push`."""
