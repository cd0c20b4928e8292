"""The files that describe each step's output folder."""

from typing import Literal

from fscd.schemas.base import InnerPath, Record, Stored
from fscd.schemas.config.data import Data, Dialect
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.cost import Costs
from fscd.schemas.fields import Field
from fscd.schemas.labels import Goal, Target
from fscd.schemas.profile import Profile

SAVED_MODEL = "Format-Serving"
"""The SavedModel's place in a model artifact, where TFX's Pusher looks for it."""
MEASURED_MODEL = "measured"
"""The model to measure, where the one to serve went on to train on the test rows."""
EXTRA = "assets.extra"
STARTS = "starts.npz"
"""In Transform's folder: starting embeddings that the user gave, under `embedding/<field>`."""
SOURCE = f"{EXTRA}/fscd"
"""The encoding and weights inside a SavedModel, for a later run to start from."""


class Manifest(Stored):
    """Written last into a step's folder: proof that the step finished, and with which files."""

    FILE = "manifest.json"

    token: str
    """Tells this build of the folder from any other."""
    seconds: dict[str, float]
    """What this step and those before it took."""
    files: dict[InnerPath, str]
    """Each file's fingerprint."""


class LabelTotals(Record):
    """One label in one split."""

    present: int
    """The rows that have it."""
    positives: int
    """The rows in which it is above 0."""
    mean: float
    """Weighted, over the rows that have it."""
    highest: float


class Split(Record):
    """One split of the examples."""

    parts: dict[str, int] = {}
    """The rows in each part file. Every part is a uniform sample of the split's requests."""
    requests: int = 0
    """A row with no request id counts as one."""
    labels: dict[str, LabelTotals] = {}
    """In the config's order. Lists have none."""
    mean_weight: float = 1.0
    first_time: float | None = None
    last_time: float | None = None

    @property
    def rows(self) -> int:
        return sum(self.parts.values())

    @property
    def usual_list(self) -> float:
        return self.rows / max(1, self.requests)


class Examples(Stored):
    """ExampleGen's description of the log."""

    FILE = "examples.json"

    data: Data
    columns: dict[str, Profile]
    splits: dict[str, Split]
    """The click log, or the lists if there are only those."""
    lists: dict[str, Split] = {}
    """The lists. They are the same parts as `splits` if the log serves as them, or is absent."""
    split_by: Literal["given", "time", "hash"]
    day: int | None = None
    """With a split by time: the length of a day, which is 86,400 if times are dates."""
    newest_day_rows: int | None = None
    notes: list[str] = []


class Rates(Record):
    """The shares of a field's values that are missing, and unseen."""

    missing: float
    unseen: float


class FieldStatistics(Record):
    """What Transform learns of a field."""

    rates: dict[str, Rates]
    """By split."""
    auc: float
    """The validation AUC of the field alone, scoring each id by its training click rate."""


class Statistics(Stored):
    """Transform's description of the fields."""

    FILE = "statistics.json"

    splits: dict[str, Split]
    lists: dict[str, Split] = {}
    targets: list[Target] = []
    """The labels, the main one first."""
    by_request: bool = False
    day: int | None = None
    """As in `Examples`."""
    fields: dict[str, FieldStatistics]
    left_out: dict[str, str] = {}
    """Columns that were not inferred as fields, and why."""
    review: dict[str, str] = {}
    """Fields strong enough to deserve a second look, and why."""
    notes: list[str] = []

    def goal(self, training: Training, funnel: Funnel) -> Goal:
        """What the pre-ranker learns."""
        by_order = training.objective == "order"
        lists = self.lists.get("train") if by_order else None
        return Goal(
            labels=self.targets,
            passed=funnel.passed_share(lists.usual_list) if lists else None,
            by_request=self.by_request and by_order,
        )


class ModelSpec(Stored):
    """With the encoding, all that is needed to rebuild a model around its weights."""

    FILE = "model.json"

    version: int = 2
    architecture: Architecture
    goal: Goal = Goal()
    two_tower: bool = False


class Round(Record):
    """The state of training at one check on the validation rows."""

    step: int
    epoch: float
    train_loss: float
    validation_loss: float
    best: bool
    """Whether these are the best weights so far."""
    keep_probabilities: list[float] = []


class Progress(Stored):
    """How far training had come at its last checkpoint."""

    FILE = "progress.json"

    history: list[Round] = []
    positions: list[tuple[int, int]] = []
    """Of each stream of rows."""


class Gates(Stored):
    """What the Trainer learned of the fields, in the encoding's order."""

    FILE = "gates.json"

    names: list[str]
    scores: list[float]
    """Logits, which still order the fields whose probabilities have saturated."""
    keep_probabilities: list[float]
    costs: Costs
    history: list[Round]


class TableRates(Stored):
    """The rates of a catalogue's fields on the test rows, as its table and the log give them."""

    FILE = "table_rates.json"

    rows: int
    in_table: dict[str, Rates]
    in_log: dict[str, Rates]


class Input(Field):
    """A field as callers send it."""

    tensor: str
    """Its name in the tensor signatures. In a `tf.Example` it goes by `name`."""
    in_catalogue: bool = False


class Inputs(Stored):
    """What a SavedModel takes."""

    FILE = "inputs.json"

    version: int = 2
    fields: list[Input]
    item_id: Input | None = None
    """The id that `rank_catalogue` takes in place of the catalogue's fields."""
    raw_features: list[str] = []
    """What `serving_default` takes in place of the fields, after a stock Transform."""
    outputs: list[str] = ["score"]
    table_rates: dict[str, Rates] = {}
    """The rates of the catalogue's fields among its items, which a new table is held to."""
    dialect: Dialect = Dialect()
    """How the training files were written, which `fscd score` assumes of its input."""
    label: str = ""
    """The label's column, which a file to score may lack."""
    notes: list[str] = []

    @property
    def all_fields(self) -> list[Input]:
        return [*self.fields, *([self.item_id] if self.item_id else [])]

    @property
    def fetched(self) -> list[str]:
        """The names of the values that callers must look up."""
        return [field.name for field in self.all_fields if not field.in_catalogue]

    def contract(self) -> list[tuple[object, ...]]:
        """What callers depend on. Models that differ here can't share a name."""
        scores = [tuple(self.outputs)] if self.outputs[1:] else []
        raw = [("raw", *self.raw_features)] if self.raw_features else []
        return (
            scores
            + raw
            + sorted(
                (f.tensor, f.name, f.side, f.wire, f.has_length, f.in_catalogue)
                + ((f.length,) if f.kind == "vector" else ())
                for f in self.all_fields
            )
        )
