"""The one loop that trains every model."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import tensorflow as tf

from fscd.models import metrics
from fscd.models.gate import Gate
from fscd.models.ranker import Ranker
from fscd.models.rows import Feed, Rows, Stream, sample, shuffled
from fscd.models.stepper import Stepper
from fscd.schemas.artifacts import Round
from fscd.schemas.errors import InputError
from fscd.schemas.learning import Training

_MIN_STEPS_PER_EPOCH = 64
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


def batch_size(settings: Training, rows: int) -> int:
    """The rows in a step, as a number that the replicas can share."""
    size = min(settings.batch_size, max(16, 2 ** int(math.log2(rows / _MIN_STEPS_PER_EPOCH))))
    replicas = tf.distribute.get_strategy().num_replicas_in_sync
    return math.ceil(size / replicas) * replicas


def advance(stepper: Stepper, stream: Stream, steps: int) -> float:
    """Takes some steps, reading the next chunk of rows meanwhile. Returns the mean loss."""
    most = max(1, _CHUNK_CELLS // (stepper.batch_size * len(stepper.model.encoding.fields)))
    chunks = [min(most, steps - done) * stepper.batch_size for done in range(0, steps, most)]
    total = 0.0
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(stream.take, chunks[0])
        for size in [*chunks[1:], 0]:
            rows = coming.result()
            coming = reader.submit(stream.take, size)
            total += float(stepper.run(rows))
    return total / steps


def fit(
    model: Ranker,
    train: Feed,
    validation: Feed,
    settings: Training,
    seed: int,
    journal: Journal | None = None,
    gate_rate: float = 0.0,
) -> list[Round]:
    """Trains until validation loss stops falling, and leaves the best weights in the model.

    A round is an epoch, or down to an eighth of a long one. Step sizes fall as 1 / (1 + epochs),
    and again after each round that brings no gain.

    Call this in the scope of the strategy that the model was built under.
    """
    rows = sum(train.sizes)
    stepper = Stepper(model, settings, rows, batch_size(settings, rows), gate_rate)
    epoch = max(_MIN_STEPS_PER_EPOCH, rows // stepper.batch_size)
    steps = epoch // min(_MAX_ROUNDS_PER_EPOCH, math.ceil(epoch / _STEPS_PER_ROUND))
    rounds = settings.max_epochs * (epoch // steps)
    most = min(_VALIDATION_ROWS, _VALIDATION_CELLS // len(model.encoding.fields))
    held_out = sample(validation, most)

    state = journal.restore() if journal else Checkpoint()
    history, best = state.history, state.best
    for variable, value in zip(stepper.variables, state.variables, strict=False):
        variable.assign(value)
    stream = Stream(shuffled(train, seed, start=len(history) * steps * stepper.batch_size))

    def checkpoint() -> Checkpoint:
        return Checkpoint(history, [variable.numpy() for variable in stepper.variables], best)

    while len(history) < rounds and (setbacks := _setbacks(history)) < settings.patience:
        stepper.pace.assign(_SLOWDOWN**setbacks / (1 + len(history) * steps / epoch))
        train_loss = advance(stepper, stream, steps)
        loss = _validation_loss(model, held_out)
        if not math.isfinite(train_loss + loss):
            raise InputError("Training diverged. Lower train.learning_rate.")
        if all(loss < earlier.validation_loss for earlier in history):
            best = model.get_weights()
        gated = isinstance(model.gate, Gate)
        step = (len(history) + 1) * steps
        history.append(
            Round(
                step=step,
                epoch=step * stepper.batch_size / rows,
                train_loss=train_loss,
                validation_loss=loss,
                keep_probabilities=list(model.gate.keep_probabilities().values()) if gated else [],
            )
        )
        if journal:
            journal.record(history, checkpoint)
    model.set_weights(best)
    return history


def one_pass(model: Ranker, feed: Feed, settings: Training, seed: int, earlier_rows: int) -> None:
    """Trains a fitted model gently for one epoch on rows that have no validation split."""
    rows = sum(feed.sizes)
    stepper = Stepper(model, settings, earlier_rows + rows, batch_size(settings, rows))
    stepper.pace.assign(_SLOWDOWN)
    advance(stepper, Stream(shuffled(feed, seed)), math.ceil(rows / stepper.batch_size))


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
