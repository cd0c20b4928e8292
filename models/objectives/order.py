"""Losses on the order within a request. Neither changes when a whole request is shifted."""

import os

import tensorflow as tf

from fscd.models.grid import Grid

X = dict(kv.split("=") for kv in os.environ.get("X", "").split(",") if kv)


def imitation(
    logit: tf.Tensor, score: tf.Tensor, rank: tf.Tensor, grid: Grid, share: float
) -> tf.Tensor:
    kind = X.get("loss", "top")
    if X.get("target") == "rank":
        score = -tf.math.ndtri(rank)
    if kind == "softmax":
        t = float(X.get("t", 1))
        p = tf.exp(score * t)
        p = p / grid.sum(p) * grid.sum(tf.ones_like(p))
        z = tf.clip_by_value(logit * t, -30, 30)
        return (
            p
            * (
                tf.math.log(p + 1e-12)
                - z
                + tf.math.log(grid.sum(tf.exp(z)) / grid.sum(tf.ones_like(p)))
            )
            / t**2
        )
    boost = float(X.get("boost", 0))
    weight = 1 + boost * tf.exp(-rank / (share * float(X.get("reach", 1))))
    error = logit - score
    error -= tf.stop_gradient(grid.sum(weight * error) / grid.sum(weight))
    if kind == "hinge":
        is_top = rank < share / 3
        weight = tf.where(is_top & (error < 0), float(X.get("miss", 4)) * weight, weight)
    if kind == "huber":
        return weight * (tf.sqrt(tf.square(error) + 0.09) - 0.3) * 0.9
    return weight * tf.square(error) / 2 / (1 + boost * share * float(X.get("reach", 1)))


def within_request(label: tf.Tensor, mean: tf.Tensor, present: tf.Tensor, grid: Grid) -> tf.Tensor:
    """The cross-entropy of where a request's label fell, given how much of it there was.

    It is least at the same calibrated means as the label's own loss (Bai et al., CIKM 2023).
    """
    mean = tf.maximum(mean, 1e-12)
    return -label * tf.math.log(mean / tf.maximum(grid.sum(mean * present), mean))
