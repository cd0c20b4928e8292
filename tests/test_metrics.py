"""Metrics and intervals, against scikit-learn and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, roc_auc_score

from fscd.components.evidence import Truth, compare
from fscd.models import metrics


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
    assert metrics.auc(label, score, weight, group) == pytest.approx(expected)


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


def test_intervals_are_paired_and_resample_whole_groups():
    random = np.random.default_rng(0)
    ours = random.uniform(0.1, 0.9, 2000)
    label, theirs = (
        (random.random(2000) < ours) * 1,
        np.clip(ours + random.normal(0, 0.05, 2000), 0.01, 0.99),
    )
    gaps = metrics.cross_entropy(label, ours) - metrics.cross_entropy(label, theirs)
    # Ten copies of each row in one group tell no more than the row alone.
    groups = np.arange(1, 2001, dtype=np.uint64).repeat(10)
    truth = Truth(label.repeat(10), np.ones(20_000), groups, None)
    _, differences, _ = compare(
        {"pre_ranker": ours.repeat(10), "ranker": theirs.repeat(10)}, truth, 5
    )
    found = differences["ranker"]["logloss"]
    assert found.value == pytest.approx(gaps.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * gaps.std() / np.sqrt(2000), rel=0.2)
