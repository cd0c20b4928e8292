"""The one loop that trains every model."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import tensorflow as tf

from fscd.models import metrics
from fscd.models.batch import Feed, Portion, Rows, Stream, sample, shuffled
from fscd.models.gate import Gate
from fscd.models.model import Ranker
from fscd.models.training.stepper import MIN_STEPS_PER_EPOCH, WARM_UP_STEPS, Stepper
from fscd.schemas.artifacts import Round
from fscd.schemas.config.learning import Gating, Training
from fscd.schemas.errors import InputError

_STEPS_PER_ROUND = 2000
_MAX_ROUNDS_PER_EPOCH = 8
_CHUNK_CELLS = 2**22
_VALIDATION_ROWS = 200_000
_VALIDATION_CELLS = 2**25
_MIN_GAIN = 5e-4  # A smaller share of the validation loss doesn't count as an improvement.
_SLOWDOWN = 0.3


@dataclass
class Checkpoint:
    """All that training needs to go on from the end of a round."""

    history: list[Round] = field(default_factory=list)
    variables: list[np.ndarray] = field(default_factory=list)
    best: list[np.ndarray] = field(default_factory=list)


class Journal(Protocol):
    """Where a training run keeps its checkpoints and tells of its progress."""

    def restore(self) -> Checkpoint: ...

    def record(self, history: list[Round], checkpoint: Callable[[], Checkpoint]) -> None: ...


def advance(stepper: Stepper, streams: Sequence[Stream], steps: int) -> float:
    """Takes some steps, reading the next chunk of rows meanwhile. Returns the mean loss."""

    def take(count: int) -> list[Rows]:
        return [
            own.take(count * size) for own, size in zip(streams, stepper.part_sizes, strict=True)
        ]

    most = max(1, _CHUNK_CELLS // (sum(stepper.part_sizes) * len(stepper.model.encoding.fields)))
    chunks = [min(most, steps - done) for done in range(0, steps, most)]
    total = 0.0
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(take, chunks[0])
        for count in [*chunks[1:], 0]:
            parts = coming.result()
            coming = reader.submit(take, count)
            total += float(stepper.run(parts))
    return total / steps


def fit(
    model: Ranker,
    train: Feed,
    validation: Feed,
    settings: Training,
    seed: int,
    journal: Journal | None = None,
    gating: Gating | None = None,
) -> list[Round]:
    """Trains until validation loss stops falling, and leaves the best weights in the model.

    A round is an epoch, or down to an eighth of a long one. Step sizes fall as 1 / (1 + epochs),
    and again after each round that brings no gain.

    Call this in the scope of the strategy that the model was built under.
    """
    rows = sum(train.sizes)
    stepper = Stepper(model, settings, rows, gating)
    epoch = max(MIN_STEPS_PER_EPOCH, rows // stepper.batch_size)
    steps = epoch // min(_MAX_ROUNDS_PER_EPOCH, math.ceil(epoch / _STEPS_PER_ROUND))
    # Rounds in which the gates have had no time to move neither count as best nor stop training.
    early = 2 * WARM_UP_STEPS // steps if gating else 0
    rounds = max(settings.max_epochs * (epoch // steps), early + 1)
    most = min(_VALIDATION_ROWS, _VALIDATION_CELLS // len(model.encoding.fields))
    held_out = sample(validation, most)

    state = journal.restore() if journal else Checkpoint()
    history, best = state.history, state.best
    for variable, value in zip(stepper.variables, state.variables, strict=False):
        variable.assign(value)
    feeds = [train]
    if gating and gating.holdout:
        feeds = [Portion(train, 0, 1 - gating.holdout), Portion(train, 1 - gating.holdout, 1)]
    streams = [
        Stream(shuffled(feed, seed, start=len(history) * steps * size))
        for feed, size in zip(feeds, stepper.part_sizes, strict=True)
    ]

    def checkpoint() -> Checkpoint:
        return Checkpoint(history, [variable.numpy() for variable in stepper.variables], best)

    while len(history) < rounds and (setbacks := _setbacks(history[early:])) < settings.patience:
        stepper.pace.assign(_SLOWDOWN**setbacks / (1 + len(history) * steps / epoch))
        train_loss = advance(stepper, streams, steps)
        loss = _validation_loss(model, held_out)
        if not math.isfinite(train_loss + loss):
            raise InputError("Training diverged. Lower train.learning_rate.")
        is_best = all(loss < earlier.validation_loss for earlier in history[early:])
        if is_best:
            best = model.get_weights()
        kept = model.gate.keep_probabilities() if isinstance(model.gate, Gate) else {}
        step = (len(history) + 1) * steps
        history.append(
            Round(
                step=step,
                epoch=step / epoch,
                train_loss=train_loss,
                validation_loss=loss,
                best=is_best,
                keep_probabilities=list(kept.values()),
            )
        )
        if journal:
            journal.record(history, checkpoint)
    model.set_weights(best)
    return history


def one_pass(model: Ranker, feed: Feed, settings: Training, seed: int, earlier_rows: int) -> None:
    """Trains a fitted model gently for one epoch on rows that have no validation split."""
    rows = sum(feed.sizes)
    stepper = Stepper(model, settings, earlier_rows + rows)
    stepper.pace.assign(_SLOWDOWN)
    advance(stepper, [Stream(shuffled(feed, seed))], math.ceil(rows / stepper.part_sizes[0]))


def _setbacks(history: list[Round]) -> int:
    losses = np.array([entry.validation_loss for entry in history])
    return int(np.sum(losses[1:] > np.minimum.accumulate(losses)[:-1] * (1 - _MIN_GAIN)))


def _validation_loss(model: Ranker, rows: Rows) -> float:
    """The cross-entropy, and the cost penalty of a gated model."""
    loss = metrics.logloss(rows.label, metrics.sigmoid(model.logits(rows)), rows.weight)
    if isinstance(model.gate, Gate):
        loss += float(model.gate.penalty(model.gate.expected()[None]))
    # Workers must all stop at the same round, even if their processors round differently.
    strategy = tf.distribute.get_strategy()
    return float(strategy.reduce("mean", strategy.run(lambda: tf.constant(loss)), axis=None))
