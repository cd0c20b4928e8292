"""The paper's loss, for N training rows:

    mean cross-entropy + (λ/N)(‖w‖² + ‖v‖²) + weight · Σ α·z

The gate adds the last term. `TableAdagrad` applies the gradient of ‖v‖², the embeddings' part,
so that no step has to read the whole table.
"""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_recommenders as tfrs

from fscd.models.metrics import entropy
from fscd.schemas.artifacts import Split
from fscd.schemas.learning import Gating


def _cross_entropy(y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor) -> tf.Tensor:
    per_row = tf.nn.sigmoid_cross_entropy_with_logits(y_true, y_pred)
    return tf.reduce_mean(per_row * sample_weight)


def ranking_task() -> tfrs.tasks.Ranking:
    """The mean cross-entropy of logits, under weights whose mean is 1."""
    return tfrs.tasks.Ranking(loss=_cross_entropy)


def l2(weights: Sequence[tf.Variable], decay: float) -> tf.Tensor:
    """`decay · ‖w‖²` over the matrices. Biases go free, so that scores stay calibrated."""
    return 2 * decay * sum(tf.nn.l2_loss(w) for w in weights if w.shape.rank > 1)


def cost_weight(gating: Gating, train: Split) -> float:
    """The weight of Σ α·z. It scales with the entropy, so that it also suits rare clicks."""
    if gating.cost_weight == "paper":
        return 1 / train.rows
    return gating.cost_weight * entropy(train.base_rate)
