"""The checks' allowance for chance, on simulated scores."""

import numpy as np
import pytest

from fscd.components.evaluation.evidence import Truth
from fscd.components.release import checks
from fscd.models.metrics import sigmoid
from fscd.schemas.artifacts import Rates
from fscd.schemas.config.deployment import Serving
from tests import logs


def day(seed, requests):
    """A test day, and the logits behind its clicks. A request's 8 rows share an unknown shift."""
    random, request = np.random.default_rng(seed), np.arange(8 * requests, dtype=np.uint64) // 8
    logit = -1 + random.normal(size=requests)[request] / 2 + random.normal(size=len(request))
    label = logs.clicks(random, logit + random.normal(size=requests)[request] / 2)
    return Truth(label, np.ones(len(label)), request + 1, request + 1, request), logit, random


def failed(seed, requests, noise, shift=0):
    """The checks that a model with this much noise fails, against a live one with 0.4."""
    truth, logit, random = day(seed, requests)
    new, live = (sigmoid(logit + random.normal(0, own, len(logit))) for own in (noise, 0.4))
    found = [
        checks.order(truth, new),
        checks.calibration(truth, sigmoid(np.log(new / (1 - new)) + shift), Serving()),
        checks.no_worse("live", checks.on_labels(truth), new, live, Serving().auc_margin, ""),
    ]
    return {check.name for check in found if check.passed is False}


@pytest.mark.parametrize("requests", [15, 50, 200])
def test_at_most_two_percent_of_healthy_retrains_fail_on_a_small_day(requests):
    assert sum(bool(failed(seed, requests, noise=0.4)) for seed in range(200)) <= 4


def test_a_small_day_still_shows_a_large_fault():
    assert all("live" in failed(seed, 200, noise=2) for seed in range(20))
    assert all("calibration" in failed(seed, 200, 0.4, shift=1) for seed in range(20))
    assert all("calibration" in failed(seed, 200, 0.4, shift=-1) for seed in range(20))


def test_a_sparse_field_that_loses_all_its_values_is_caught():
    found, usual = ({"f": Rates(missing=rate, unseen=0)} for rate in (1, 0.95))
    missing, unseen = checks.rates(found, usual, 5000, "rows", Serving())
    assert (missing.passed, unseen.passed) == (False, True)
