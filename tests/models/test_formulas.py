"""The cost, the prior, the gate and the loss, against the paper's formulas worked by hand."""

import math

import numpy as np
import pytest
import tensorflow as tf

from fscd.models import Gate, field_cost, loss
from fscd.models.model import Model
from fscd.models.training.adagrad import TableAdagrad
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.config.learning import Architecture, Gating
from fscd.schemas.cost import Costs, Pricing, price, prior
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from tests.support import random_batch

FIELDS = [Encoded(name=name, kind="categorical", wire="bytes", keys=["x", "y"]) for name in "abc"]


@pytest.mark.parametrize(
    ("side", "compute", "online"),
    [
        ("user", "simple", 0.4),
        ("user", "complex", 1),
        ("item", "simple", 1.5),
        ("cross", "complex", 3),
        ("item", 7, 7),
    ],
)
def test_cost(side, compute, online):
    assert field_cost(side, compute, width=16, keys=2_000_000) == pytest.approx(online + 0.16 + 0.2)


def test_the_penalty_weight_that_the_prior_gives_is_the_cost():
    theta = prior(1.58)
    assert theta == pytest.approx(1 - 1 / (1 + math.exp(-1.58)))
    assert math.log(1 - theta) - math.log(theta) == pytest.approx(1.58)
    assert prior(50) == pytest.approx(math.exp(-50))


def test_gate_draw():
    gate = Gate({"a": 1, "b": 1})
    gate.logits.assign([math.log(0.7 / 0.3), math.log(0.2 / 0.8)])
    # With t = 0.1, z = odds^10 / (1 + odds^10), where odds = δu / ((1 − δ)(1 − u)).
    odds = np.array([0.7 * 0.32 / (0.3 * 0.68), 0.2 * 0.78 / (0.8 * 0.22)])
    assert gate.draw(tf.constant([[0.32, 0.78]]))[0].numpy() == pytest.approx(
        odds**10 / (1 + odds**10), 1e-4
    )


def test_a_gate_is_open_with_its_keep_probability_and_drawn_for_each_row():
    gate = Gate({"a": 1, "b": 1})
    gate.logits.assign([math.log(0.7 / 0.3), math.log(0.2 / 0.8)])
    z = gate(tf.ones([40_000, 2, 1]), training=True).numpy()[:, :, 0]
    assert (z > 0.5).mean(axis=0) == pytest.approx([0.7, 0.2], abs=0.01)
    assert gate(tf.ones([1, 2, 1])).numpy().ravel() == pytest.approx([0.7, 0.2])


def test_penalties():
    z, costs = tf.constant([[1.0, 0, 0], [1, 1, 1], [0, 0, 0], [0, 1, 0]]), {"a": 1, "b": 2, "c": 6}
    assert Gate(costs, 0.1).penalty(z).numpy() == pytest.approx(0.1 * (1 + 9 + 0 + 2) / 4)
    assert Gate(costs, 0.1, method="dropout").penalty(z).numpy() == pytest.approx(0.1 * 3 * 5 / 4)
    grouped = Gate(costs, 0.1, groups={"g": {"cost": 10, "fields": ["a", "b"]}})
    assert grouped.penalty(z).numpy() == pytest.approx(0.1 * (11 + 19 + 0 + 12) / 4, 1e-5)


def test_loss():
    gate = Gate({"a": 0.5, "b": 1.5, "c": 3}, cost_weight=1 / 200)
    gate.logits.assign([1, 0, -2])
    model = Model(
        Encoding(fields=FIELDS),
        ModelSpec(architecture=Architecture(width=2, hidden=[3])),
        gate=gate,
    )
    rows = random_batch(model)._replace(weight=np.tile(np.float32([0.5, 1.5]), 32))
    random = np.random.default_rng(0)
    arrays = {
        name: random.normal(size=own.shape).astype("f") for name, own in model.arrays().items()
    }
    model.assign(arrays)

    z, ids = 1 / (1 + np.exp([-1, 0, 2])), rows.per_row["0/ids"] % 4
    first = sum(
        z[j] * arrays[f"embedding/{name}"][ids[:, j]] @ arrays[f"first/{name}"]
        for j, name in enumerate("abc")
    )
    *head, bias = arrays["head/label"]
    p = 1 / (1 + np.exp(-(np.maximum(first + arrays["hidden/0/bias"], 0) @ head + bias)))
    label = rows.labels["label"]
    entropy = -np.mean(rows.weight * (label * np.log(p) + (1 - label) * np.log(1 - p)))
    assert model.compute_loss(rows).numpy() == pytest.approx(entropy, 1e-5)
    gate.logits.assign([99, 99, -99])
    model.compute_loss(rows, training=True)
    assert sum(model.losses).numpy() == pytest.approx((0.5 + 1.5) / 200, 1e-5)
    squares = sum(np.sum(arrays[f"first/{name}"] ** 2) for name in "abc") + np.sum(np.square(head))
    assert loss.l2(model.dense_weights, 5 / 200).numpy() == pytest.approx(5 / 200 * squares, 1e-5)
    assert model.objective.baseline == pytest.approx(math.log(2))
    assert loss.decay(5, 100_000, 0.5) == 5 / 100_000
    assert loss.decay(5, 200, 0.5) == pytest.approx(5 * 0.5 / 10_000)
    assert loss.cost_weight(Gating(cost_weight="paper"), 200, 0.5) == 1 / 200


@pytest.mark.parametrize("dense", [True, False])
def test_the_table_takes_an_adagrad_step_on_the_summed_gradient_and_l2(dense):
    start = np.float32([[1, -2], [3, 4], [5, 6]])
    table = tf.Variable(start)
    optimizer = TableAdagrad(table, decay=0.01, ids_per_step=3 if dense else 2)
    optimizer.accumulator.assign(np.ones((3, 2)))
    values = tf.constant([[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]])
    optimizer.apply(
        tf.IndexedSlices(values, tf.constant([2, 0, 2]), table.shape), 0.1, tf.constant(4, tf.int64)
    )
    # A large table's keys pay for the four steps since they were seen, and others wait their turn.
    steps = np.array([[1], [1], [1]] if dense else [[4], [0], [4]])
    gradient = np.array([[0.3, 0.4], [0, 0], [0.6, 0.8]]) + steps * 2 * 0.01 * start
    assert table.numpy() == pytest.approx(start - 0.1 * gradient / np.sqrt(1 + gradient**2), 1e-5)


def test_a_group_is_paid_once_and_replaces_its_fields_compute_costs():
    pricing = Pricing(gamma=(1, 0.01, 0), groups={"g": {"cost": 2, "fields": ["a", "b"]}})
    costs = price(FIELDS, {}, pricing, width=10)
    assert [costs.of(names) for names in ("a", "ab", "c", "abc")] == [2.1, 2.2, 1.6, 3.8]


def test_costs_say_where_they_come_from():
    measured = {name: Declared(cost=2) for name in "abc"}
    bases = [
        price(FIELDS, said, Pricing(), 8).basis
        for said in ({}, {"a": Declared(side="item")}, measured)
    ]
    assert bases == ["assumed", "declared", "measured"]
    with pytest.raises(InputError, match="not 'b', 'c'"):
        price(FIELDS, {"a": Declared(cost=2)}, Pricing(), 8)


def test_rounding_doesnt_push_a_set_over_its_budget():
    assert Costs(own={"a": 0.1, "b": 0.2, "c": 1e-9}).fill("abc", None, 0.3) == ["a", "b"]
