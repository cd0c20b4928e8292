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
from fscd.schemas.config.learning import Gating

_LEAST_EVIDENCE = 10_000  # N times the base rate's entropy, in nats.
_CHANCE_EVIDENCE = 3000


def _cross_entropy(y_true: tf.Tensor, y_pred: tf.Tensor, sample_weight: tf.Tensor) -> tf.Tensor:
    per_row = tf.nn.sigmoid_cross_entropy_with_logits(y_true, y_pred)
    return tf.reduce_mean(per_row * sample_weight)


def ranking_task() -> tfrs.tasks.Ranking:
    """The mean cross-entropy of logits, under weights whose mean is 1."""
    return tfrs.tasks.Ranking(loss=_cross_entropy)


def decay(strength: float, rows: int, base_rate: float) -> float:
    """λ/N. With few clicks it is capped, or it would pull every weight to zero before any grew."""
    return strength / max(rows, _LEAST_EVIDENCE / entropy(base_rate))


def l2(weights: Sequence[tf.Variable], decay: float) -> tf.Tensor:
    """`decay · ‖w‖²` over the matrices. Biases go free, so that scores stay calibrated."""
    return 2 * decay * sum(tf.nn.l2_loss(w) for w in weights if w.shape.rank > 1)


def cost_weight(gating: Gating, train: Split) -> float:
    """The weight of Σ α·z. It scales with the entropy, so that it also suits rare clicks.

    On a small log it has a floor, which keeps out the fields that help only by chance.
    """
    if gating.cost_weight == "paper":
        return 1 / train.rows
    return gating.cost_weight * max(entropy(train.base_rate), _CHANCE_EVIDENCE / train.rows)
