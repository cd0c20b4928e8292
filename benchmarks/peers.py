"""Other ways to select fields. Each gives one or more scorings of the fields, high for good."""

from typing import NamedTuple
from unittest import mock

import lightgbm
import numpy as np
import tensorflow as tf
import tf_keras as keras
from sklearn.metrics import log_loss

from benchmarks.common import NO_BASELINES, Run
from benchmarks.reference import Bench
from fscd.components.io.batches import Batches
from fscd.models import metrics
from fscd.models.batch import Stream, shuffled
from fscd.models.model import Ranker
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Stepper
from fscd.schemas.artifacts import Gates, ModelSpec
from fscd.schemas.config.learning import Architecture, Gating, Training

Scorings = list[list[float]]


def _gains(bench: Bench, seed: int, **more: object) -> list[float]:
    kinds = [index for index, f in enumerate(bench.encoding.fields) if f.kind == "categorical"]
    train, validation = (
        lightgbm.Dataset(
            bench.rows[split].ids - bench.encoding.offsets[:-1],
            bench.rows[split].label,
            categorical_feature=kinds,
        )
        for split in ("train", "validation")
    )
    settings = {"objective": "binary", "feature_fraction": 0.8, "seed": seed, "verbose": -1}
    stop = lightgbm.early_stopping(20, verbose=False)
    model = lightgbm.train(settings | more, train, 300, [validation], callbacks=[stop])
    return model.feature_importance("gain").tolist()


def lightgbm_gain(bench: Bench, seed: int) -> Scorings:
    return [_gains(bench, seed)]


def lightgbm_cegb(bench: Bench, seed: int) -> Scorings:
    """Cost-efficient gradient boosting: a field's first use pays its cost. Three trade-offs."""
    costs = list(bench.costs.own.values())
    return [
        _gains(bench, seed, cegb_tradeoff=tradeoff, cegb_penalty_feature_coupled=costs)
        for tradeoff in (20, 100, 400)
    ]


def permutation(bench: Bench, seed: int) -> Scorings:
    model, random = bench.fit(bench.names, seed), np.random.default_rng(seed)
    ids, label = bench.ids("validation", bench.names), bench.rows["validation"].label

    def loss(place: int | None) -> float:
        changed = ids.copy()
        if place is not None:
            changed[:, place] = random.permutation(ids[:, place])
        logits = model.predict(changed, batch_size=2048, verbose=0)[:, 0]
        return log_loss(label, metrics.sigmoid(logits))

    whole = loss(None)
    return [[loss(place) - whole for place in range(len(bench.names))]]


def _gates(bench: Bench, seed: int, **gate: object) -> list[float]:
    run = Run.of(bench.name, "Trainer", seed=seed, gate=gate, baselines=NO_BASELINES)
    gates = run.load(Gates, "Trainer")
    scores = np.array(gates.scores)
    return (scores if gate.get("method") == "dfs" else metrics.sigmoid(scores)).tolist()


def dropout_fr(bench: Bench, seed: int) -> Scorings:
    return [_gates(bench, seed, method="dropout", holdout=share) for share in (0, 0.25)]


def dfs(bench: Bench, seed: int) -> Scorings:
    return [
        _gates(bench, seed, method="dfs", learning_rate=0.01, holdout=share) for share in (0, 0.25)
    ]


def paper_fscd(bench: Bench, seed: int) -> Scorings:
    return [_gates(bench, seed, cost_weight="paper", holdout=0)]


class _Attention(keras.layers.Layer):
    """Chosen fields pass whole, and the rest share a softmax."""

    def __init__(self, fields: int) -> None:
        super().__init__()
        self.logits = self.add_weight("logits", [fields], initializer="zeros")
        self.chosen = self.add_weight("chosen", [fields], initializer="zeros", trainable=False)

    def call(self, embeddings: tf.Tensor, training: bool = False) -> tf.Tensor:
        return embeddings * (self.chosen + tf.nn.softmax(self.logits - 1e9 * self.chosen))[:, None]


class _Pace(NamedTuple):
    """Attention learns after `wait` steps. After `first`, a field is fixed every `steps`."""

    wait: int
    first: int
    steps: int
    rate: float = 0.03
    l2: float = 5.0


def sequential_attention(bench: Bench, seed: int) -> Scorings:
    """The one-pass form of Yasuda et al., ICLR 2023. Its results vary much with its pace."""
    paces = [_Pace(0, 60, 40), _Pace(128, 128, 30), _Pace(128, 128, 100), _Pace(300, 300, 40)]
    paces += [_Pace(128, 200, 40, rate=0.01, l2=1), _Pace(0, 128, 40, rate=0.1, l2=0)]
    return [_attend(bench, seed, pace) for pace in paces]


def _attend(bench: Bench, seed: int, pace: _Pace) -> list[float]:
    count, attention = len(bench.names), _Attention(len(bench.names))
    model = Ranker(bench.encoding, ModelSpec(architecture=Architecture()), seed, attention)
    train = Batches(bench.encoded, bench.encoding, "train")
    gating = Gating(learning_rate=pace.rate, holdout=0)
    with mock.patch("fscd.models.stepper.WARM_UP_STEPS", pace.wait):
        stepper = Stepper(model, Training(l2=pace.l2), sum(train.sizes), gating)
    stream, scores = Stream(shuffled(train, seed)), np.zeros(count)
    advance(stepper, [stream], pace.first)
    for place in range(1, 25):
        advance(stepper, [stream], pace.steps)
        scores[np.argmax(attention.logits - 1e9 * attention.chosen)] = 1 / place
        attention.chosen.assign((scores > 0).astype(np.float32))
        attention.logits.assign(np.zeros(count, np.float32))
    return scores.tolist()


PEERS = {
    "LightGBM gain": lightgbm_gain,
    "LightGBM CEGB": lightgbm_cegb,
    "Permutation": permutation,
    "Dropout-FR": dropout_fr,
    "DFS": dfs,
    "FSCD, weight 1/N": paper_fscd,
    "Sequential Attention": sequential_attention,
}
