"""Metrics and intervals, against scikit-learn and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from fscd.components.evaluation.evidence import Truth, compare, measure
from fscd.models import metrics
from fscd.models.estimate import units


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_auc_gauc_and_log_loss_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    label, score = random.integers(0, 2, 200), random.integers(1, 10, 200) / 10
    weight, group = random.uniform(0.5, 3, 200), random.integers(0, 40, 200).astype(np.uint64)
    assert metrics.auc(label, score, weight) == pytest.approx(
        roc_auc_score(label, score, sample_weight=weight)
    )
    assert metrics.logloss(label, score, weight) == pytest.approx(
        log_loss(label, score, sample_weight=weight)
    )
    groups = [rows for g in range(1, 40) if len(set(label[rows := group == g])) == 2]
    each = [roc_auc_score(label[rows], score[rows], sample_weight=weight[rows]) for rows in groups]
    expected = np.average(each, weights=[weight[rows].sum() for rows in groups])
    assert metrics.gauc(label, score, weight, units(group)).value == pytest.approx(expected)


def test_recall_counts_only_groups_larger_than_k_and_breaks_ties_at_random():
    groups = np.array([1, 1, 1, 1, 2, 2, 3, 3, 3], np.uint64)
    scores = {
        "ranker": np.array([4, 3, 2, 1, 1, 2, 3, 2, 1.0]),
        "pre_ranker": np.array([4, 1, 3, 2, 2, 1, 2, 3, 1.0]),
        "two_tower": np.ones(9),
    }
    quality, _, recall = compare(scores, Truth(np.arange(9) % 2, np.ones(9), groups, groups), k=2)
    assert (recall.groups, recall.random) == (2, pytest.approx((2 / 4 + 2 / 3) / 2))
    assert quality["pre_ranker"].recall == pytest.approx((1 / 2 + 1) / 2)
    assert quality["two_tower"].recall == pytest.approx(recall.random)
    assert quality["ranker"].logloss is None  # Its scores are not probabilities.


def test_intervals_are_paired_and_count_a_group_once():
    random = np.random.default_rng(0)
    ours = random.uniform(0.1, 0.9, 2000)
    label, theirs = (
        (random.random(2000) < ours) * 1,
        np.clip(ours + random.normal(0, 0.05, 2000), 0.01, 0.99),
    )
    gaps = metrics.cross_entropy(label, ours) - metrics.cross_entropy(label, theirs)
    # Ten copies of each row in one group tell no more than the row alone.
    groups = np.arange(1, 2001, dtype=np.uint64).repeat(10)
    truth = Truth(label.repeat(10), np.ones(20_000), groups, groups)
    _, differences, _ = compare(
        {"pre_ranker": ours.repeat(10), "ranker": theirs.repeat(10)}, truth, 5
    )
    found = differences["ranker"]["logloss"]
    assert found.value == pytest.approx(gaps.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * gaps.std() / np.sqrt(2000), rel=0.01)


@pytest.mark.parametrize("metric", ["auc", "gauc", "logloss"])
def test_the_stated_error_of_a_difference_is_its_spread_over_new_samples(metric):
    def gap(seed):
        random, group = np.random.default_rng(seed), np.arange(1, 101, dtype=np.uint64).repeat(6)
        shared, own = random.normal(size=(2, 100))[:, group - 1], random.normal(size=(2, 600))
        label = (random.logistic(size=600) < 2 * shared[0] + own[0]) * 1
        truth = Truth(label, random.uniform(1, 3, 600), group, group)
        one, other = (
            measure(metrics.sigmoid(logit), truth)[metric]
            for logit in (shared[0] + own[0], shared.sum(axis=0) + own.sum(axis=0))
        )
        return one - other

    gaps = [gap(seed) for seed in range(400)]
    values = np.array([own.value for own in gaps])
    assert np.mean([own.error for own in gaps]) == pytest.approx(values.std(), rel=0.1)
    covered = [low < values.mean() < high for low, high in (own.interval() for own in gaps)]
    assert 0.92 < np.mean(covered) < 0.98
