"""Metrics and intervals, against scikit-learn and closed forms."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import log_loss, ndcg_score, roc_auc_score

from fscd.components.evaluation.evidence import Lists, Truth, differences, measure
from fscd.models import metrics
from fscd.models.estimate import units
from fscd.schemas.config.funnel import Funnel


@settings(max_examples=30)
@given(st.integers(0, 10**6))
def test_auc_gauc_and_log_loss_with_ties_and_weights(seed):
    random = np.random.default_rng(seed)
    label, score = random.integers(0, 2, 200), random.integers(1, 10, 200) / 10
    weight, group = random.uniform(0.5, 3, 200), random.integers(0, 40, 200).astype(np.uint64)
    assert metrics.auc(label, score, weight).value == pytest.approx(
        roc_auc_score(label, score, sample_weight=weight)
    )
    assert metrics.logloss(label, score, weight) == pytest.approx(
        log_loss(label, score, sample_weight=weight)
    )
    groups = [rows for g in range(1, 40) if len(set(label[rows := group == g])) == 2]
    each = [roc_auc_score(label[rows], score[rows], sample_weight=weight[rows]) for rows in groups]
    expected = np.average(each, weights=[weight[rows].sum() for rows in groups])
    assert metrics.gauc(label, score, weight, units(group)).value == pytest.approx(expected)


def truth_of(label, groups, weight=None):
    groups, size = np.asarray(groups, np.uint64), len(label)
    return Truth(
        np.asarray(label, float),
        np.ones(size) if weight is None else weight,
        groups,
        groups,
        np.arange(size),
    )


def test_recall_counts_only_lists_longer_than_passed_and_breaks_ties_at_random():
    ranker = truth_of([4, 3, 2, 1, 1, 2, 3, 2, 1], [1, 1, 1, 1, 2, 2, 3, 3, 3])
    lists = Lists(ranker, Funnel(passed=2, shown=2), usual_list=3)
    assert (lists.count, lists.random) == (2, pytest.approx((2 / 4 + 2 / 3) / 2))
    ours = np.array([4, 1, 3, 2, 2, 1, 2, 3, 1.0])
    assert lists.measure(ours)["recall"].value == pytest.approx((1 / 2 + 1) / 2)
    assert lists.measure(np.ones(9))["recall"].value == pytest.approx(lists.random)


def test_a_sampled_list_has_its_funnel_scaled_down():
    ranker, ours = np.random.default_rng(0).normal(size=(2, 20, 100))
    ours += ranker
    funnel = Funnel(candidates=1000, passed=200, shown=50)
    lists = Lists(truth_of(ranker.ravel(), np.arange(1, 21).repeat(100)), funnel, 100)

    def recall(passed):
        tops = zip(np.argsort(-ranker)[:, :5], np.argsort(-ours)[:, :passed], strict=True)
        return np.mean([len(set(best) & set(kept)) / 5 for best, kept in tops])

    assert lists.measure(ours.ravel())["recall"].value == pytest.approx(recall(20))
    assert lists.curve(ours.ravel())[400] == pytest.approx(recall(40))


def test_ndcg_with_ties_is_scikit_learns():
    random = np.random.default_rng(0)
    grade, score = random.integers(0, 4, (30, 20)), random.integers(0, 6, (30, 20)) * 1.0
    groups = np.arange(1, 31).repeat(20)
    found = measure(score.ravel(), truth_of(grade.ravel(), groups), shown=5)["grade_ndcg"]
    assert found.value == pytest.approx(ndcg_score(2**grade - 1, score, k=5))

    ranker = random.normal(size=(30, 20))
    gain = np.maximum(0, 3 - np.argsort(np.argsort(-ranker)))
    lists = Lists(truth_of(ranker.ravel(), groups), Funnel(passed=8, shown=3), 20)
    assert lists.measure(score.ravel())["ndcg"].value == pytest.approx(ndcg_score(gain, score, k=8))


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
    truth, scores = truth_of(label.repeat(10), groups), {"pre_ranker": ours, "ranker": theirs}
    measured = {name: measure(own.repeat(10), truth) for name, own in scores.items()}
    found = differences(measured)["ranker"]["logloss"]
    assert found.value == pytest.approx(gaps.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * gaps.std() / np.sqrt(2000), rel=0.01)


@pytest.mark.parametrize("metric", ["auc", "gauc", "logloss"])
def test_the_stated_error_of_a_difference_is_its_spread_over_new_samples(metric):
    def gap(seed):
        random, group = np.random.default_rng(seed), np.arange(1, 101, dtype=np.uint64).repeat(6)
        shared, own = random.normal(size=(2, 100))[:, group - 1], random.normal(size=(2, 600))
        label = (random.logistic(size=600) < 2 * shared[0] + own[0]) * 1
        truth = truth_of(label, group, random.uniform(1, 3, 600))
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
