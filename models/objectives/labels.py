"""One class for each kind of label: what its logit means, and its loss for each row."""

import math

import tensorflow as tf

from fscd.schemas.labels import LabelKind, Target


class Binary:
    """The logit is the log odds of a 1."""

    def __init__(self, target: Target) -> None:
        self.target = target

    @property
    def start(self) -> float:
        """The logit of always predicting the mean."""
        share = self.target.mean / self.target.unit
        return math.log(share / (1 - share))

    def mean(self, logit: tf.Tensor) -> tf.Tensor:
        """The label's expected value."""
        return self.target.unit * tf.sigmoid(logit)

    def loss(self, label: tf.Tensor, logit: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(label / self.target.unit, logit)

    @property
    def baseline(self) -> float:
        """The mean loss of always predicting the mean. Each loss here is linear in the label."""
        return float(self.loss(tf.constant(self.target.mean), tf.constant(self.start)))


class Grade(Binary):
    """A grade counts as that share of a 1 which it is of the highest grade."""


class Amount(Binary):
    """The logit is the log of the expected amount, in units of its mean.

    The loss is Tweedie's with power 1.5, which suits amounts that are often 0 and sometimes huge.
    Its minimum is at the mean, so scores stay calibrated.
    """

    @property
    def start(self) -> float:
        return 0.0

    def mean(self, logit: tf.Tensor) -> tf.Tensor:
        return self.target.mean * tf.exp(tf.minimum(logit, 20.0))

    def loss(self, label: tf.Tensor, logit: tf.Tensor) -> tf.Tensor:
        half = tf.clip_by_value(logit, -20.0, 20.0) / 2
        return (label / self.target.mean * tf.exp(-half) + tf.exp(half)) / 2 - 0.5


KINDS: dict[LabelKind, type[Binary]] = {"binary": Binary, "grade": Grade, "amount": Amount}
