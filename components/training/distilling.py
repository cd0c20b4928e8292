"""`fine_tune.distill`: moves each label of the click log part of the way to the ranker's score."""

import numpy as np

from fscd.components.io.batches import Batches
from fscd.models import metrics
from fscd.models.batch import Batch
from fscd.models.model import Model
from fscd.schemas.errors import InputError


class Distilled:
    """A feed. With no `ranker` of our own, the main label follows the logged score."""

    def __init__(self, feed: Batches, share: float, ranker: Model | None) -> None:
        self._feed, self._share, self._ranker, self.sizes = feed, share, ranker, feed.sizes
        self._scores: dict[int, dict[str, np.ndarray]] = {}

    def _teacher(self, index: int, labels: list[str]) -> dict[str, np.ndarray]:
        prepared, ranker = self._feed.prepared, self._ranker
        if ranker is not None:
            scores = ranker.scores_for(prepared.feed(ranker, "log", "train").load(index))
            return {name: scores[ranker.spec.goal.output_of(name)] for name in labels}
        logged = prepared.ranker_scores(self._feed.stems[index])
        if not metrics.is_probability(logged):
            raise InputError("fine_tune.distill needs a data.ranker_score between 0 and 1.")
        return {labels[0]: logged.astype(np.float32)}

    def part(self, index: int) -> Batch:
        rows = self._feed.part(index)
        if index not in self._scores:
            self._scores[index] = self._teacher(index, list(rows.labels))
        moved = {
            name: rows.labels[name] + np.float32(self._share) * (score - rows.labels[name])
            for name, score in self._scores[index].items()
        }
        return rows._replace(labels=rows.labels | moved)
