"""What a run's model is judged on: the ranker's lists, and each of its labels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fscd.components.evaluation import predictions
from fscd.components.evaluation.evidence import Lists, Truth
from fscd.components.release import checks
from fscd.schemas.config.deployment import Serving
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.results import Check, Evaluation


class Yardstick(NamedTuple):
    """Some test rows, with each model's scores of them."""

    label: str | None
    """None for the lists."""
    truth: Truth
    scores: dict[str, np.ndarray]
    ruler_for: Callable[[Truth], checks.Ruler]
    margin: float
    decides: bool
    """Whether its order can fail a model. One that serves the ranker is not judged by clicks."""

    @property
    def ruler(self) -> checks.Ruler:
        return self.ruler_for(self.truth)

    def take(self, rows: np.ndarray) -> "Yardstick":
        scores = {name: own[rows] for name, own in self.scores.items()}
        return self._replace(truth=self.truth.take(rows), scores=scores)

    def no_worse(self, name: str, other: np.ndarray, whose: str) -> Check:
        return checks.no_worse("", self.ruler, self.scores[name], other, self.margin, whose)


def lists_of(truth: Truth, measured: Evaluation) -> Lists:
    assert measured.recall
    sizes = {key: getattr(measured.recall, key) for key in Funnel.model_fields}
    return Lists(truth, Funnel.model_construct(**sizes), usual_list=0)


def yardsticks(folder: str, measured: Evaluation, serving: Serving) -> Iterator[Yardstick]:
    """From the Evaluator's folder. The first is the main one."""
    goal = measured.goal
    if goal.passed and measured.recall:
        truth, scores = predictions.read(folder, predictions.LISTS)

        def by_recall(own: Truth) -> checks.Ruler:
            return lists_of(own, measured).measure

        yield Yardstick(None, truth, scores, by_recall, serving.recall_margin, decides=True)
    decides = not (goal.calibrates_order and measured.recall)
    for number, label in enumerate(goal.labels):
        truth, scores = predictions.read(folder, predictions.of_label(number))
        yield Yardstick(label.name, truth, scores, checks.on_labels, serving.auc_margin, decides)
