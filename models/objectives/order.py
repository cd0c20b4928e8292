"""Losses on the order within a request. Neither changes when a whole request is shifted."""

import math

import tensorflow as tf

from fscd.models.grid import Grid

_STRETCH_PRIOR, _LEAST_STRETCH = 4.0, 0.25
_TOP_WEIGHT = 10.0
_REACH = 2.0
"""The top's extra weight falls by e over this many times the share of a list that is passed on."""


def imitation(
    logit: tf.Tensor, score: tf.Tensor, rank: tf.Tensor, grid: Grid, passed: float, stretches: bool
) -> tf.Tensor:
    """Half the squared error against the ranker's score, centred within each list.

    Rows near the top of the ranker's list weigh more, since only they must get through.

    Args:
        logit: The model's.
        score: The ranker's, on a normal scale.
        rank: The share of each row's list that the ranker puts higher.
        grid: The lists.
        passed: The share of a list that the pre-ranker passes on.
        stretches: Whether each list's logits may also be scaled to fit. A field then gets no credit
            for telling how far apart the ranker's scores are.
    """
    reach = _REACH * passed
    mean_weight = 1 + _TOP_WEIGHT * reach * (1 - math.exp(-1 / reach))
    weight = (1 + _TOP_WEIGHT * tf.exp(-rank / reach)) / mean_weight
    # Each list's shift and stretch are those with the least loss, so their gradients would be 0.
    logit, score = (
        x - tf.stop_gradient(grid.sum(weight * x) / grid.sum(weight)) for x in (logit, score)
    )
    if not stretches:
        return weight * tf.square(logit - score) / 2
    along, across = (grid.sum(weight * logit * x) + _STRETCH_PRIOR for x in (score, logit))
    stretch = tf.stop_gradient(tf.maximum(along / across, _LEAST_STRETCH))
    prior = _STRETCH_PRIOR * tf.square(stretch - 1) * weight / grid.sum(weight)
    return (weight * tf.square(stretch * logit - score) + prior) / 2


def within_request(label: tf.Tensor, mean: tf.Tensor, present: tf.Tensor, grid: Grid) -> tf.Tensor:
    """The cross-entropy of where a request's label fell, given how much of it there was.

    It is least at the same calibrated means as the label's own loss (Bai et al., CIKM 2023).
    """
    mean = tf.maximum(mean, 1e-12)
    return -label * tf.math.log(mean / tf.maximum(grid.sum(mean * present), mean))
