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
from fscd.models import metrics
from fscd.models.model import Model
from fscd.models.training.feed import Stream
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Lesson, Stepper
from fscd.schemas.artifacts import Gates, ModelSpec
from fscd.schemas.config.learning import Architecture, Gating, Training
from fscd.schemas.encoding import FIRST, Encoding
from fscd.schemas.labels import Goal

Scorings = list[list[float]]


def _gains(bench: Bench, seed: int, **more: object) -> list[float]:
    kinds = [index for index, f in enumerate(bench.encoding.fields) if f.kind == "categorical"]
    train, validation = (
        lightgbm.Dataset(
            bench.rows[split].ids,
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

    def switch(self, rows, leader, shared, training):
        return (self.chosen + tf.nn.softmax(self.logits - 1e9 * self.chosen))[None], tf.zeros([])

    def prepare(self, embeddings):
        return embeddings


class _Schedule(NamedTuple):
    """Attention learns after `wait` steps. After `first`, a field is fixed every `steps`."""

    wait: int
    first: int
    steps: int
    rate: float = 0.03
    l2: float = 5.0


def sequential_attention(bench: Bench, seed: int) -> Scorings:
    """The one-pass form of Yasuda et al., ICLR 2023. Its results vary much with its schedule."""
    schedules = [
        _Schedule(0, 60, 40),
        _Schedule(128, 128, 30),
        _Schedule(128, 128, 100),
        _Schedule(300, 300, 40),
    ]
    schedules += [_Schedule(128, 200, 40, rate=0.01, l2=1), _Schedule(0, 128, 40, rate=0.1, l2=0)]
    return [_attend(bench, seed, schedule) for schedule in schedules]


def _attend(bench: Bench, seed: int, schedule: _Schedule) -> list[float]:
    count, attention = len(bench.names), _Attention(len(bench.names))
    spec = ModelSpec(
        architecture=Architecture(), goal=Goal(labels=bench.prepared.statistics.targets)
    )
    # Under its small softmax weights, interpolated buckets learn too slowly. Plain ones suit it.
    fields = [
        field.but(kind="categorical", keys=[""] * (field.size - FIRST))
        for field in bench.encoding.fields
    ]
    model = Model(Encoding(fields=fields), spec, seed, attention)
    train = bench.prepared.feed(model, "log", "train")
    gating = Gating(learning_rate=schedule.rate, holdout=0)
    with mock.patch("fscd.models.training.stepper.WARM_UP_STEPS", schedule.wait):
        stepper = Stepper(
            model, Training(l2=schedule.l2), [Lesson(train)], sum(train.sizes), gating
        )
    stream, scores = Stream(train, seed), np.zeros(count)
    advance(stepper, [stream], schedule.first)
    for place in range(1, 25):
        advance(stepper, [stream], schedule.steps)
        scores[np.argmax(attention.logits - 1e9 * attention.chosen)] = 1 / place
        attention.chosen.assign((scores > 0).astype(np.float32))
        attention.logits.assign(np.zeros(count, np.float32))
    return scores.tolist()


PEERS = {
    "LightGBM gain": lightgbm_gain,
    "LightGBM CEGB": lightgbm_cegb,
    "Permutation": permutation,
    "our gate as Dropout-FR": dropout_fr,
    "our gate as DFS": dfs,
    "our gate with the paper's weight": paper_fscd,
    "Sequential Attention": sequential_attention,
}
