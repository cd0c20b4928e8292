"""The paper's loss, for N training rows:

    mean loss of the rows + (λ/N)(‖w‖² + ‖v‖²) + weight · Σ α·z

The first term is the objective's: cross-entropy in the paper. The gate adds the last. Adagrad
applies the gradient of ‖v‖², the embeddings' part, so that no step has to read a whole table.

A `baseline` is the loss of a model that knows nothing, such as the base rate's entropy.
"""

from collections.abc import Sequence

import tensorflow as tf

from fscd.schemas.config.learning import Gating

_LEAST_EVIDENCE = 10_000  # N times the baseline, in nats.
_CHANCE_EVIDENCE = 3000


def decay(strength: float, rows: int, baseline: float) -> float:
    """λ/N. With few clicks it is capped, or it would pull every weight to zero before any grew."""
    return strength / max(rows, _LEAST_EVIDENCE / baseline)


def l2(weights: Sequence[tf.Variable], decay: float) -> tf.Tensor:
    """`decay · ‖w‖²` over the matrices. Biases go free, so that scores stay calibrated."""
    return 2 * decay * sum(tf.nn.l2_loss(w) for w in weights if w.shape.rank > 1)


def cost_weight(gating: Gating, rows: int, baseline: float) -> float:
    """The weight of Σ α·z. It scales with the baseline, so that it also suits rare clicks.

    On a small log it has a floor, which keeps out the fields that help only by chance.
    """
    if gating.cost_weight == "paper":
        return 1 / rows
    return gating.cost_weight * max(baseline, _CHANCE_EVIDENCE / rows)
