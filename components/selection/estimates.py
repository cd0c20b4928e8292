"""Estimates how well any field set would do, on validation rows, without retraining for it."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from fscd.components.evaluation.evidence import Lists, Truth
from fscd.components.io import progress
from fscd.components.io.batches import Layout, Prepared, Rows
from fscd.components.selection.copies import originals
from fscd.components.selection.limits import Limits
from fscd.components.selection.masks import pool
from fscd.components.selection.search import FieldSet
from fscd.models import metrics
from fscd.models.batch import Batch
from fscd.models.estimate import Estimate
from fscd.models.model import Model
from fscd.models.training.feed import Stream, sample, shuffled
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Lesson, Stepper
from fscd.models.training.subsets import Masks, SubsetScorer
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.labels import ORDER, Goal

ROW = "fscd:row"
"""Numbers the rows of a sample among its labels, so that the number goes wherever the row does."""

_HIDDEN = [64, 32]
_VALIDATION_ROWS = 500_000
_VALIDATION_CELLS = 2**25
_ROWS_PER_CLASS = 16_384
_ROWS_PER_KEY = 100
_SCHEDULE = [(1.0, 4), (0.3, 2), (0.1, 1)]  # A factor on the learning rates, and its epochs.
_STEPS_PER_EPOCH = (64, 1000)


class Estimates:
    """A small network, trained on some fields under random masks, and the rows that it scores.

    Attributes:
        rows: A sample of the validation split. It is the same whatever the fields and the seed.
    """

    def __init__(
        self,
        prepared: Prepared,
        names: Sequence[str],
        chosen: Sequence[str],
        partners: Sequence[str],
        limits: Limits,
        architecture: Architecture,
        training: Training,
        funnel: Funnel,
        seed: int,
    ) -> None:
        progress.say(f"learning to score subsets of {len(names)} fields")
        goal = prepared.statistics.goal(training, funnel).for_selection()
        rows: Rows = "lists" if goal.passed else "log"
        self._originals = originals(prepared, rows, names)
        encoding = prepared.encoding.only(self._distinct(names))
        spec = ModelSpec(architecture=architecture.but(network="mlp", hidden=_HIDDEN), goal=goal)
        masks = pool(encoding.names, self._distinct(chosen), self._distinct(partners), limits, seed)
        model = Model(encoding, spec, seed, Masks(masks, seed))
        train = prepared.feed(model, rows, "train")
        stepper = Stepper(model, training, [Lesson(train)], sum(train.sizes))
        passes = min(1, training.max_epochs / sum(epochs for _, epochs in _SCHEDULE))
        epoch = int(np.clip(passes * sum(train.sizes) // stepper.batch_size, *_STEPS_PER_EPOCH))
        stream = Stream(train, seed)
        for factor, epochs in _SCHEDULE:
            stepper.rate_factor.assign(factor)
            advance(stepper, [stream], epochs * epoch)

        self.rows = validation_sample(prepared, model)
        self.objective, self._scorer = model.objective, SubsetScorer(model, self.rows)
        self._total = float(self.rows.weight.sum())
        self._funnel = funnel
        self._usual = (prepared.statistics.lists or prepared.statistics.splits)["train"].usual_list

    def _distinct(self, names: Iterable[str]) -> FieldSet:
        return frozenset(map(self._originals.__getitem__, names))

    def anchor(self, names: FieldSet) -> None:
        self._scorer.anchor(self._distinct(names))

    def outputs(self, names: FieldSet) -> np.ndarray:
        return self._scorer(self._distinct(names))[0]

    def loss(self, names: FieldSet) -> float:
        return float(self._scorer(self._distinct(names))[1].sum(dtype=np.float64)) / self._total

    def outputs_and_loss(
        self, names: FieldSet, blurred: Collection[str] = ()
    ) -> tuple[np.ndarray, Estimate]:
        """Here the loss comes with what is needed to tell a difference from chance."""
        outputs, losses = self._scorer(self._distinct(names), self._distinct(blurred))
        weight = self.rows.weight.astype(float)
        return outputs, Estimate.of_mean(losses / weight, weight, self.rows.request)

    def figures(self, names: FieldSet) -> dict[str, float]:
        """Recall if the rows are lists, or else the main label's AUC."""
        rows, score = self.rows, self.outputs(names)[:, 0]
        label, group = rows.labels[self.objective.goal.heads[0]], rows.request + np.uint64(1)
        truth = Truth(label, rows.weight, group, group, np.arange(rows.size))
        if ORDER in rows.labels:
            # Long lists are in pieces here, and each piece is a sample of its list.
            passed, shown = self._funnel.sizes(self._usual)
            whole = self._funnel.candidates or max(round(self._usual), passed)
            lists = Lists(truth, Funnel(candidates=whole, passed=passed, shown=shown), self._usual)
            return {"estimated_recall": lists.measure(score)["recall"].value} if lists.count else {}
        present = truth.take(~np.isnan(label))
        auc = metrics.auc(present.classes, score[present.row], present.weight).value
        return {"estimated_auc": float(np.nan_to_num(auc, nan=0.5))}


def validation_sample(prepared: Prepared, layout: Layout | Model) -> Batch:
    """About as many rows of requests with a label above 0 as of others, with weights to match."""
    most = min(_VALIDATION_ROWS, _VALIDATION_CELLS // prepared.encoding.cells_per_row)
    rows = sample(
        prepared.feed(
            layout, "lists" if layout.goal.passed else "log", *judged_splits(prepared, layout.goal)
        ),
        most,
    )
    random = np.random.default_rng(0)
    rows = shuffled(rows._replace(labels=rows.labels | {ROW: np.arange(rows.size)}), random)
    rate = np.full(rows.size, min(1, 2 * _ROWS_PER_CLASS / rows.size))
    if ORDER not in rows.labels:
        rarest = min((own > 0 for name, own in rows.labels.items() if name != ROW), key=np.sum)
        kind = (np.bincount(rows.request, rarest) > 0).astype(int)[rows.request]
        rate = np.minimum(1, _ROWS_PER_CLASS / np.bincount(kind).clip(1))[kind]
    kept = np.flatnonzero(random.random(rows.request[-1] + 1)[rows.request] < rate)
    return rows._replace(weight=(rows.weight / rate).astype(np.float32)).take(kept)


def judged_splits(prepared: Prepared, goal: Goal) -> list[str]:
    """The splits on which field sets are judged.

    A ranker's score has no noise to overfit. So where validation lists are few, the training lists
    are judged too, unless some field has keys enough to memorize them.
    """
    lists = prepared.statistics.lists
    if not goal.passed or lists["validation"].rows >= _ROWS_PER_CLASS:
        return ["validation"]
    most = max(len(field.keys) + field.length for field in prepared.encoding.fields)
    return (
        ["validation", "train"] if most * _ROWS_PER_KEY <= lists["train"].rows else ["validation"]
    )
