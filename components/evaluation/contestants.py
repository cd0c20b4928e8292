"""Every model's scores of the same rows: the export's, the baselines' and the logged ones."""

import functools
from collections.abc import Mapping

import numpy as np

from fscd.components.evaluation import predictions
from fscd.components.evaluation.evidence import Truth
from fscd.components.io import parts, store, weights
from fscd.components.io.batches import Prepared, Rows
from fscd.components.serving.inference import RawRows, Served
from fscd.models.model import Model
from fscd.models.training.feed import parts_for
from fscd.schemas.artifacts import MEASURED_MODEL, SAVED_MODEL, Examples
from fscd.schemas.results import logged_key

MAX_ROWS = 1_000_000
"""A larger split is measured on a uniform sample of its requests."""

Outputs = Mapping[str, np.ndarray]
"""One model's scores, by the names that the signatures give them."""


class Contestants:
    """The export is called through the signature that callers use, on raw values."""

    def __init__(
        self, model: str, examples: str, prepared: Prepared, baselines: str | None, network: str
    ) -> None:
        self.examples, self.prepared = examples, prepared
        self.served = self.measured = Served(f"{model}/{SAVED_MODEL}")
        if store.exists(f"{model}/{MEASURED_MODEL}"):
            self.measured = Served(f"{model}/{MEASURED_MODEL}")
        self.baselines = {
            name: weights.load_model(f"{baselines}/{name}", network)
            for name in ("ranker", "two_tower")
            if baselines and store.exists(f"{baselines}/{name}")
        }
        titles = store.load(Examples, examples).data.scores
        self._logged = {logged_key(title): parts.score_column(title) for title in titles}
        self._logged["ranker"] = parts.RANKER_SCORE

    @functools.cache  # noqa: B019
    def columns(self, rows: Rows, split: str) -> dict[str, np.ndarray]:
        labels = (parts.label_column(label.name) for label in self.prepared.statistics.targets)
        names = [*labels, parts.WEIGHT, parts.USER, parts.REQUEST, *self._logged.values()]
        return self.prepared.columns(rows, split, names, MAX_ROWS)

    def truth(self, rows: Rows, split: str, label: np.ndarray) -> Truth:
        """Users and requests stand in for each other where the log has only one of them."""
        columns, size = self.columns(rows, split), len(label)
        groups = [columns[name] for name in (parts.USER, parts.REQUEST) if name in columns]
        groups = groups or [np.zeros(size, np.uint64)]
        weight = columns.get(parts.WEIGHT, np.ones(size))
        return Truth(label.astype(np.float64), weight, groups[0], groups[-1], np.arange(size))

    def raw(self, rows: Rows, split: str) -> RawRows:
        count = len(next(iter(self.columns(rows, split).values())))
        return RawRows(self.examples, self.prepared.parts(rows, split), count)

    @functools.cache  # noqa: B019
    def scores(self, rows: Rows) -> tuple[dict[str, Outputs], dict[str, Outputs]]:
        """On the test split: each model's scores, and those that only the checks look at."""
        raw, columns = self.raw(rows, "test"), self.columns(rows, "test")
        found: dict[str, Outputs] = {"pre_ranker": self.measured.call_on(raw)}
        found |= {
            name: self._encoded(model, rows, raw.size) for name, model in self.baselines.items()
        }
        for key, name in self._logged.items():
            if name in columns and np.isfinite(columns[name]).all():
                found[key] = {"score": columns[name]}
        for_checks: dict[str, Outputs] = {}
        if self.measured.inputs.item_id:
            for_checks[predictions.FROM_THE_LOG] = self.measured.call_on(raw, "rank")
            for_checks[predictions.UNKNOWN_ITEM] = {"score": found["pre_ranker"]["unknown_item"]}
        if self.measured is not self.served:
            for_checks[predictions.SERVED] = self.served.call_on(raw)
        return found, for_checks

    def _encoded(self, model: Model, rows: Rows, count: int) -> Outputs:
        feed = self.prepared.feed(model, rows, "test", ordered=False)
        each = [model.scores_for(feed.load(index)) for index in range(parts_for(feed.sizes, count))]
        return {name: np.concatenate([own[name] for own in each])[:count] for name in each[0]}
