"""What a model must pass to go live. A figure fails only when it is off by more than chance."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from fscd.components.evaluation.evidence import Truth, measure
from fscd.models.estimate import Estimate, units
from fscd.schemas.artifacts import Rates
from fscd.schemas.config.data import TimeSplit
from fscd.schemas.config.deployment import Serving
from fscd.schemas.results import FINITE, Check, DataSummary, Evaluation

LEVEL, SIGMAS = 0.995, 2.8
"""A sound model fails one comparison at most once in 400, and there are about eight."""

_MIN_EXPECTED = 30  # A share of fewer rows than this is too noisy to judge.
_MIN_ROWS, _MIN_OF_A_CLASS, _PLENTY_OF_A_CLASS = 100, 10, 100
_USEFUL_GAUC = 0.55
_ORDERS = {"auc": "AUC", "gauc": "GAUC"}


def finite(measured: Evaluation) -> Check:
    passed = measured.pre_ranker is not None
    detail = "every score is finite" if passed else "some scores are NaN or infinite"
    return Check(name=FINITE, passed=passed, detail=detail)


def test_size(
    measured: Evaluation, data: DataSummary, split: TimeSplit | None, serving: Serving
) -> Check:
    """On too few rows anything is within chance, so the other checks would all pass."""
    rows, clicks = measured.test_rows, measured.test_positives
    rarer, detail = min(clicks, rows - clicks), f"{rows:,} test rows have {clicks:,} clicks"
    passed = rarer >= _MIN_OF_A_CLASS
    if split:
        usual = data.rows["validation"] * split.test_days / split.validation_days
        is_cut_short = rarer < _PLENTY_OF_A_CLASS and rows < serving.min_row_ratio * usual
        passed = passed and rows >= _MIN_ROWS and not is_cut_short
        detail += f", where the validation days suggest {usual:,.0f} rows" * is_cut_short
    detail += ". That is too few to judge by: test on more days, or on whole ones" * (not passed)
    return Check(name="test size", passed=passed, detail=detail)


def beats_the_base_rate(measured: Evaluation) -> Check:
    quality = measured.pre_ranker
    assert quality and quality.logloss is not None
    clicks, others = measured.test_positives, measured.test_rows - measured.test_positives
    chance = 0.5 + 2 * math.sqrt((clicks + others + 1) / (12 * max(1, clicks * others)))
    most = measured.base_rate_logloss + quality.errors["logloss"]
    return Check(
        name="beats the base rate",
        passed=quality.logloss < most and quality.auc > chance,
        detail=f"log loss is {quality.logloss:.4f} against the base rate's "
        f"{measured.base_rate_logloss:.4f}, and AUC {quality.auc:.4f} "
        f"where chance reaches {chance:.4f} with {clicks:,} test clicks",
    )


def order(truth: Truth, score: np.ndarray) -> Check:
    """User fields can give a high AUC to a model that orders no request."""
    name, gauc = "order within a request", measure(score, truth.by_request()).get("gauc")
    if gauc is None or len(gauc.influence) < _MIN_OF_A_CLASS:
        why = "too few requests or users have both a click and a non-click"
        return Check(name=name, passed=None, detail=f"not checked, since {why}")
    low, high = gauc.interval()
    detail = f"the mean AUC of a request is {gauc.value:.4f} ({low:.4f} to {high:.4f})"
    if low <= 0.5 and high >= _USEFUL_GAUC:
        return Check(name=name, passed=None, detail=f"{detail}, which is too wide to tell")
    return Check(name=name, passed=low > 0.5, detail=f"{detail}, and a random order's is 0.5")


def calibration(
    truth: Truth, score: np.ndarray, serving: Serving, name: str = "calibration"
) -> Check:
    rate = np.average(truth.label, weights=truth.weight)
    excess = Estimate.of_mean(score - truth.label, truth.weight, units(truth.request))
    (low, high), margin = excess.interval(LEVEL), serving.calibration_margin
    return Check(
        name=name,
        passed=bool(low <= margin * rate and high >= -margin * rate),
        detail=f"it predicts {1 + excess.value / rate:.2f} times the real clicks "
        f"(serving.calibration_margin is {margin:g})",
    )


def no_worse(
    name: str, truth: Truth, score: np.ndarray, other: np.ndarray, margin: float, whose: str
) -> Check:
    """Compares two models' scores of the same rows, pooled and within requests."""
    ours, theirs = (measure(own, truth.by_request()) for own in (score, other))
    passed, told = True, []
    for metric in (metric for metric in _ORDERS if metric in ours):
        gap = ours[metric] - theirs[metric]
        if len(gap.influence) >= _MIN_OF_A_CLASS:
            passed &= gap.interval(LEVEL)[1] >= -margin
            told.append(
                f"{_ORDERS[metric]} is {ours[metric].value:.4f} against {theirs[metric].value:.4f}"
            )
    detail = f"{' and '.join(told)} {whose} (it may be {margin:.3g} lower, beyond chance)"
    return Check(name=name, passed=passed if told else None, detail=detail)


def row_count(data: DataSummary, before: DataSummary, serving: Serving) -> Check:
    counts = {"in all": (sum(data.rows.values()), sum(before.rows.values()))}
    if data.newest_day_rows and before.newest_day_rows and before.newest_day_rows >= _MIN_EXPECTED:
        counts["on the newest day"] = (data.newest_day_rows, before.newest_day_rows)
    told = ", and ".join(
        f"{new:,} rows {where} against {old:,}" for where, (new, old) in counts.items()
    )
    return Check(
        name="row count",
        passed=all(new >= serving.min_row_ratio * old for new, old in counts.values()),
        detail=f"{told} for the live version (serving.min_row_ratio is {serving.min_row_ratio:g})",
    )


def rates(
    found: Mapping[str, Rates], usual: Mapping[str, Rates], count: int, of: str, serving: Serving
) -> Iterator[Check]:
    """Holds each field's missing and unseen rates among `count` rows to its usual ones."""
    for kind in ("missing", "unseen"):
        faults = []
        for name in filter(usual.__contains__, found):
            new, old = getattr(found[name], kind), getattr(usual[name], kind)
            chance = SIGMAS * math.sqrt(new * (1 - new) / count)
            # A sparse field can lose all its values while its rate barely moves.
            vanished = 1 - new < (1 - old) / 10 and (1 - old) * count >= _MIN_EXPECTED
            if new - old > serving.rate_margin + chance or (vanished and serving.rate_margin < 1):
                faults.append(f"{name!r} is {kind} in {new:.1%} of {of}, up from {old:.1%}")
        detail = "; ".join(faults[:10]) or f"no field's {kind} rate rose"
        margin = f"(serving.rate_margin is {serving.rate_margin:g})"
        yield Check(name=f"{kind} rates", passed=not faults, detail=f"{detail} {margin}")


def together(name: str, parts: Mapping[str, Check]) -> Check:
    """One check from several, each under a few words that say what it looked at."""
    failed = {about: check for about, check in parts.items() if check.passed is False}
    detail = "; ".join(f"{about}{check.detail}" for about, check in (failed or parts).items())
    return Check(name=name, passed=not failed, detail=detail)
