"""The one loop that trains every model."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

import numpy as np
import tensorflow as tf

from fscd.models.batch import Batch
from fscd.models.gate import GateLogic
from fscd.models.model import Model
from fscd.models.training.feed import Feed, Position, Stream, sample
from fscd.models.training.stepper import MIN_STEPS_PER_EPOCH, WARM_UP_STEPS, Lesson, Stepper
from fscd.schemas.artifacts import Progress, Round
from fscd.schemas.config.learning import Gating, Training
from fscd.schemas.errors import InputError

_STEPS_PER_ROUND = 2000
_MAX_ROUNDS_PER_EPOCH = 8
_CHUNK_CELLS = 2**22
_VALIDATION_ROWS = 200_000
_VALIDATION_CELLS = 2**25
_MIN_GAIN = 5e-4  # A smaller share of the baseline loss doesn't count as an improvement.
_SLOWDOWN = 0.3


class Checkpoints(Protocol):
    """Where a training run keeps its state, and tells of its progress."""

    def restore(self, checkpoint: tf.train.Checkpoint) -> Progress: ...

    def record(self, checkpoint: tf.train.Checkpoint, progress: Progress) -> None: ...


def advance(stepper: Stepper, streams: Sequence[Stream], steps: int) -> float:
    """Takes some steps, reading the next chunk of rows meanwhile. Returns the mean loss."""

    def take(count: int) -> list[Batch]:
        return [own.take(count * size) for own, size in zip(streams, stepper.sizes, strict=True)]

    most = max(1, _CHUNK_CELLS // (sum(stepper.sizes) * stepper.model.encoding.cells_per_row))
    chunks = [min(most, steps - done) for done in range(0, steps, most)]
    total = 0.0
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(take, chunks[0])
        for count in [*chunks[1:], 0]:
            batches = coming.result()
            coming = reader.submit(take, count)
            total += stepper.run(batches)
    return total / steps


def fit(
    model: Model,
    lessons: Sequence[Lesson],
    validation: Sequence[Feed],
    settings: Training,
    seed: int,
    checkpoints: Checkpoints | None = None,
    gating: Gating | None = None,
) -> list[Round]:
    """Trains until validation loss stops falling, and leaves the best weights in the model.

    A round is an epoch of the first lesson, or down to an eighth of a long one. Learning rates fall
    as 1 / (1 + epochs), and again after each round that brings no gain.

    Call this in the scope of the strategy that the model was built under.
    """
    rows = round(sum(lessons[0].feed.sizes) / lessons[0].share)
    stepper = Stepper(model, settings, lessons, rows, gating)
    epoch = max(MIN_STEPS_PER_EPOCH, rows // stepper.batch_size)
    steps = epoch // min(_MAX_ROUNDS_PER_EPOCH, math.ceil(epoch / _STEPS_PER_ROUND))
    # Rounds in which the gates have had no time to move neither count as best nor stop training.
    early = 2 * WARM_UP_STEPS // steps if gating else 0
    rounds = max(settings.max_epochs * (epoch // steps), early + 1)
    most = min(_VALIDATION_ROWS, _VALIDATION_CELLS // model.encoding.cells_per_row)
    held_out = [sample(feed, most) for feed in validation]

    best = [tf.Variable(weight) for weight in stepper.learned]
    checkpoint = tf.train.Checkpoint(best=best, **stepper.state)
    progress = checkpoints.restore(checkpoint) if checkpoints else Progress()
    history, positions = list(progress.history), progress.positions or [(0, 0)] * len(lessons)
    streams = [
        Stream(lesson.feed, seed, Position(*position), stepper.cluster)
        for lesson, position in zip(lessons, positions, strict=True)
    ]
    least_gain = _MIN_GAIN * model.objective.baseline
    while (
        len(history) < rounds
        and (setbacks := _setbacks(history[early:], least_gain)) < settings.patience
    ):
        stepper.rate_factor.assign(_SLOWDOWN**setbacks / (1 + len(history) * steps / epoch))
        train_loss = advance(stepper, streams, steps)
        loss = _validation_loss(model, held_out)
        if not math.isfinite(train_loss + loss):
            raise InputError("Training diverged. Lower train.learning_rate.")
        is_best = all(loss < earlier.validation_loss for earlier in history[early:])
        if is_best:
            _copy(stepper.learned, best)
        kept = model.gate.keep_probabilities() if isinstance(model.gate, GateLogic) else {}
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
        if checkpoints:
            positions = [stream.position for stream in streams]
            checkpoints.record(checkpoint, Progress(history=history, positions=positions))
    _copy(best, stepper.learned)
    return history


def one_pass(
    model: Model, lessons: Sequence[Lesson], settings: Training, seed: int, earlier_rows: int
) -> None:
    """Trains a fitted model gently for one epoch on rows that have no validation split."""
    rows = sum(lessons[0].feed.sizes)
    stepper = Stepper(model, settings, lessons, earlier_rows + rows)
    stepper.rate_factor.assign(_SLOWDOWN)
    streams = [Stream(lesson.feed, seed, cluster=stepper.cluster) for lesson in lessons]
    advance(stepper, streams, math.ceil(rows / (stepper.sizes[0] * stepper.cluster.size)))


def _copy(sources: Sequence[tf.Variable], targets: Sequence[tf.Variable]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.assign(source)


def _setbacks(history: list[Round], least_gain: float) -> int:
    losses = np.array([entry.validation_loss for entry in history])
    return int(np.sum(losses[1:] > np.minimum.accumulate(losses)[:-1] - least_gain))


def mean_loss(model: Model, rows: Batch) -> float:
    losses = model.objective.losses(tf.constant(model.outputs_for(rows)), rows)
    return float(np.sum(losses.numpy(), dtype=np.float64) / rows.weight.sum())


def _validation_loss(model: Model, samples: Sequence[Batch]) -> float:
    """The objective's loss, and the cost penalty of a gated model."""
    loss = sum(mean_loss(model, rows) for rows in samples)
    if isinstance(model.gate, GateLogic):
        loss += float(model.gate.penalty(model.gate.expected()[None]))
    # Workers must all stop at the same round, even if their processors round differently.
    strategy = tf.distribute.get_strategy()
    return float(strategy.reduce("mean", strategy.run(lambda: tf.constant(loss)), axis=None))
