"""Trains the gates in a Keras model of one's own, on rows that the model doesn't learn from.

On the rows that it has learned, a model gains from any id that it has memorized, and so that id's
gate opens. On other rows it gains only from fields that tell something.
"""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf
import tf_keras

from fscd.models.gate import GateLogic


def select_fields(
    model: Any,
    held_out: Any,
    train: Any = None,
    *,
    top_k: int | None = None,
    budget: float | None = None,
    steps: int = 500,
    batch_size: int = 512,
    learning_rate: float = 0.08,
) -> list[str]:
    """Trains the model's `Gate` on `held_out` rows, and returns the fields that it selects.

    Args:
        model: A compiled model with one `Gate`, in Keras 2 or 3. It may be trained already.
        held_out: Rows that the model has never learned from: `(x, y)`, `(x, y, weight)`, or a
            `tf.data.Dataset` of such batches.
        train: More rows. If given, the model's own optimizer trains its other weights on these in
            the same steps, as the pipeline does. If not, those weights stay as they are.
        top_k: The most fields to select.
        budget: The most that they may cost. With neither limit, all open gates are selected.
        steps: How many steps the gates take. With `train`, the model first takes a quarter as many.
        batch_size: For rows that are not in batches yet.
        learning_rate: Adam's, for the gates.
    """
    gates = [layer for layer in model._flatten_layers() if isinstance(layer, GateLogic)]
    if len(gates) != 1 or getattr(model, "optimizer", None) is None:
        raise ValueError(f"`model` must be compiled and have one Gate, but has {len(gates)}.")
    [gate] = gates
    others = [weight for weight in model.trainable_weights if weight is not gate.logits]
    # A gate that `fit` has opened all the way would take thousands of steps to close.
    gate.logits.assign(tf.clip_by_value(gate.logits, -1, 2))
    logits = gate.logits if isinstance(gate.logits, tf.Variable) else gate.logits.value
    turns = [
        (
            _step(model, [logits], tf_keras.optimizers.legacy.Adam(learning_rate)),
            _batches(held_out, batch_size),
        )
    ]
    if train is not None:
        model.optimizer.build(model.trainable_weights)
        turns.append((_step(model, others, model.optimizer), _batches(train, batch_size)))
        for batch in itertools.islice(turns[1][1], steps // 4):
            turns[1][0](batch)
    for _ in range(steps):
        for step, batches in turns:
            step(next(batches))
    if top_k is None and budget is None:
        return [name for name in gate.select() if gate.keep_probabilities()[name] > 0.5]
    return gate.select(top_k, budget)


def _step(model: Any, weights: list[Any], optimizer: Any) -> Callable[[Any], None]:
    @tf.function(reduce_retracing=True, autograph=False)
    def step(batch: Any) -> None:
        x, y, weight = tf_keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            loss = model.compute_loss(x, y, model(x, training=True), weight)
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))

    return step


def _batches(rows: Any, size: int) -> Iterator[Any]:
    if not isinstance(rows, tf.data.Dataset):
        rows = tf.data.Dataset.from_tensor_slices(tuple(rows))
        rows = rows.shuffle(rows.cardinality(), seed=0).batch(size)
    return iter(rows.repeat())
