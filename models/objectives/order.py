"""Losses on the order within a request. Neither changes when a whole request is shifted."""

import math

import tensorflow as tf

from fscd.models.grid import Grid

_TOP_WEIGHT = 10.0
_REACH = 2.0
"""The top's extra weight falls by e over this many times the share of a list that is passed on."""


def imitation(
    logit: tf.Tensor, score: tf.Tensor, rank: tf.Tensor, grid: Grid, passed: float
) -> tf.Tensor:
    """Half the squared error against the ranker's score, centred within each list.

    Rows near the top of the ranker's list weigh more, since only they must get through.

    Args:
        logit: The model's.
        score: The ranker's, on a normal scale.
        rank: The share of each row's list that the ranker puts higher.
        grid: The lists.
        passed: The share of a list that the pre-ranker passes on.
    """
    reach = _REACH * passed
    mean_weight = 1 + _TOP_WEIGHT * reach * (1 - math.exp(-1 / reach))
    weight = (1 + _TOP_WEIGHT * tf.exp(-rank / reach)) / mean_weight
    error = logit - score
    # The weighted errors then add up to 0, so the mean's own gradient would be 0 too.
    error -= tf.stop_gradient(grid.sum(weight * error) / grid.sum(weight))
    return weight * tf.square(error) / 2


def within_request(label: tf.Tensor, mean: tf.Tensor, present: tf.Tensor, grid: Grid) -> tf.Tensor:
    """The cross-entropy of where a request's label fell, given how much of it there was.

    It is least at the same calibrated means as the label's own loss (Bai et al., CIKM 2023).
    """
    mean = tf.maximum(mean, 1e-12)
    return -label * tf.math.log(mean / tf.maximum(grid.sum(mean * present), mean))
