"""What each model learns, and from which rows."""

import contextlib
from collections.abc import Iterator

import numpy as np
import tf_keras as keras

from fscd.components.io import store, weights
from fscd.components.io.batches import Batches, Prepared, Rows
from fscd.components.training.checkpoints import FileCheckpoints
from fscd.models.batch import Batch
from fscd.models.fields.embedder import REQUEST
from fscd.models.model import Model
from fscd.models.training.feed import sample
from fscd.models.training.loop import fit
from fscd.models.training.stepper import Lesson
from fscd.models.training.strategy import strategy
from fscd.schemas.artifacts import STARTS, Round
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Gating, Training
from fscd.schemas.job import Site

_LOG_BESIDE_LISTS = 0.5
"""Where a model learns from both, each step has this many rows of the log for one of the lists."""
_CALIBRATION_ROWS = 200_000
_HELD_OUT_SHARES = (0.1, 0.5)


class Course:
    """The rows and settings that a run's models share."""

    def __init__(self, prepared: Prepared, training: Training, funnel: Funnel, seed: int) -> None:
        self.prepared, self.training, self.seed = prepared, training, seed
        self.goal = prepared.statistics.goal(training, funnel)
        """That of the pre-ranker, and of the two-tower model."""

    @contextlib.contextmanager
    def scope(self, site: Site) -> Iterator[None]:
        """Where models are built and trained. A user's own network draws on the global seed."""
        with strategy(site.cluster).scope():
            keras.utils.set_random_seed(self.seed)
            yield

    def start(self, model: Model) -> None:
        """Gives a new model the starting embeddings that the user brought."""
        if store.exists(uri := f"{self.prepared.folder}/{STARTS}"):
            arrays, given = model.arrays(), weights.read_arrays(uri)
            fitting = {
                n: own for n, own in given.items() if n in arrays and own.shape == arrays[n].shape
            }
            model.assign(arrays | fitting)

    def feeds(self, model: Model, *splits: str) -> list[Batches]:
        goal = model.spec.goal
        rows: list[Rows] = ["lists"] if goal.passed else []
        rows += ["log"] if goal.labels and not goal.calibrates_order else []
        return [self.prepared.feed(model, own, *splits) for own in rows]

    def lessons(self, model: Model, *splits: str) -> list[Lesson]:
        return list(map(Lesson, self.feeds(model, *splits), (1.0, _LOG_BESIDE_LISTS)))

    def held_out(self, model: Model, share: float) -> list[Lesson]:
        """Most training rows for the model, and the rest for the gates: the latest, if known."""
        [feed] = self.feeds(model, "train")
        if not share:
            return [Lesson(feed)]
        cut = _cut(feed.times(0), share, self.prepared.statistics.day)
        return [
            Lesson(_Portion(feed, share, cut, later=False), 1 - share, "model"),
            Lesson(_Portion(feed, share, cut, later=True), 0.5, "gates"),
        ]

    def fit(
        self,
        model: Model,
        checkpoints: FileCheckpoints | None,
        lessons: list[Lesson] | None = None,
        gating: Gating | None = None,
    ) -> list[Round]:
        lessons = lessons or self.lessons(model, "train")
        validation = self.feeds(model, "validation")
        history = fit(model, lessons, validation, self.training, self.seed, checkpoints, gating)
        self.calibrate(model, "train")
        return history

    def calibrate(self, model: Model, *splits: str) -> None:
        """Fits the level of a model that has learned the ranker's order to the log's label."""
        if model.calibration is None:
            return
        rows = sample(self.prepared.feed(model, "log", *splits), _CALIBRATION_ROWS)
        user = np.empty((rows.size, 0))
        if REQUEST in model.embedder.parts:
            user = model.user_embeddings(rows)[rows.request]
        [label] = rows.labels.values()
        model.calibration.fit(model.outputs_for(rows)[:, 0], user, label, rows.weight)


def _cut(times: np.ndarray | None, share: float, day: int | None) -> float | None:
    """When the held-out rows begin: at the start of a day, if one comes close to the share.

    So a field whose values last only a day is judged on days that the model has never seen.
    """
    if times is None or not day:
        return None
    moment = float(np.quantile(times, 1 - share))
    midnights = sorted((np.floor(moment / day) + np.arange(2)) * day, key=lambda t: abs(t - moment))
    low, high = min(_HELD_OUT_SHARES[0], share), _HELD_OUT_SHARES[1] + 0.05
    return next((t for t in [*midnights, moment] if low <= np.mean(times >= t) <= high), None)


class _Portion:
    """The rows of a feed before a moment, or from it on. With no moment, a share of each part."""

    def __init__(self, feed: Batches, share: float, cut: float | None, later: bool) -> None:
        self._feed, self._share, self._cut, self._later = feed, share, cut, later
        self.sizes = [round(size * (share if later else 1 - share)) for size in feed.sizes]

    def part(self, index: int) -> Batch:
        rows = self._feed.part(index)
        if self._cut is None:
            is_later = rows.request >= (1 - self._share) * rows.request[-1]
        else:
            is_later = self._feed.times(index) >= self._cut  # type: ignore[operator]
        return rows.take(np.flatnonzero(is_later == self._later))
