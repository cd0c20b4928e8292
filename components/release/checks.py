"""What a model must pass to go live. A figure fails only when it is off by more than chance."""

import math
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from fscd.components.evaluation.evidence import Lists, Measures, Truth, measure
from fscd.models import metrics
from fscd.models.estimate import Estimate, units
from fscd.schemas.artifacts import Rates
from fscd.schemas.config.data import TimeSplit
from fscd.schemas.config.deployment import Serving
from fscd.schemas.results import FINITE, Check, DataSummary, Evaluation, Quality

LEVEL, SIGMAS = 0.995, 2.8
"""A sound model fails one comparison at most once in 400, and there are about eight."""

_MIN_EXPECTED = 30  # A share of fewer rows than this is too noisy to judge.
_MIN_ROWS, _MIN_OF_A_CLASS, _PLENTY_OF_A_CLASS = 100, 10, 100
_USEFUL_GAUC = 0.55
_MIN_LISTS = 5
_TITLES = {"recall": "recall", "gauc": "GAUC", "auc": "AUC"}

Ruler = Callable[[np.ndarray], Measures]
"""Measures any scores of some fixed rows: against a label, or against the ranker's order."""


def finite(measured: Evaluation) -> Check:
    passed = measured.pre_ranker is not None
    detail = "every score is finite" if passed else "some scores are NaN or infinite"
    return Check(name=FINITE, passed=passed, detail=detail)


def test_size(truth: Truth, data: DataSummary, split: TimeSplit | None, serving: Serving) -> Check:
    """On too few rows anything is within chance, so the other checks would all pass."""
    rows, clicks = len(truth.label), int(truth.classes.sum())
    rarer, detail = min(clicks, rows - clicks), f"{rows:,} test rows have {clicks:,} clicks"
    passed = rarer >= _MIN_OF_A_CLASS
    if split:
        usual = data.rows["validation"] * split.test_days / split.validation_days
        is_cut_short = rarer < _PLENTY_OF_A_CLASS and rows < serving.min_row_ratio * usual
        passed = passed and rows >= _MIN_ROWS and not is_cut_short
        detail += f", where the validation days suggest {usual:,.0f} rows" * is_cut_short
    detail += ". That is too few to judge by: test on more days, or on whole ones" * (not passed)
    return Check(name="test size", passed=passed, detail=detail)


def beats_the_base_rate(truth: Truth, score: np.ndarray, mean: float) -> Check:
    """`mean` is the label's in the training split."""
    clicks, others = int(truth.classes.sum()), int((1 - truth.classes).sum())
    chance = 0.5 + 2 * math.sqrt((clicks + others + 1) / (12 * max(1, clicks * others)))
    auc = metrics.auc(truth.classes, score, truth.weight).value
    name = "log loss" if truth.is_binary else "squared error"
    loss = metrics.cross_entropy if truth.is_binary else lambda y, own: (y - own) ** 2
    ours, constant = (
        Estimate.of_mean(loss(truth.label, own), truth.weight, units(truth.request))
        for own in (score, np.full(len(score), mean))
    )
    return Check(
        name="beats the base rate",
        passed=bool((ours - constant).interval()[0] < 0 and auc > chance),
        detail=f"{name} is {ours.value:.4f} against the base rate's {constant.value:.4f}, and AUC "
        f"{auc:.4f} where chance reaches {chance:.4f} with {clicks:,} test clicks",
    )


def recall(lists: Lists, score: np.ndarray) -> Check:
    found, (passed, shown) = lists.measure(score)["recall"], (lists.passed, lists.shown)
    detail = f"{found.value:.1%} of the ranker's top {shown} are in the top {passed}"
    if lists.count < _MIN_LISTS:
        return Check(
            name="recall",
            passed=False,
            detail=f"{detail}, but {lists.count} test lists are too few to judge by",
        )
    random = f"a random order passes {lists.random:.1%}"
    return Check(
        name="recall", passed=found.interval()[0] > lists.random, detail=f"{detail}, and {random}"
    )


def beats(title: str, ruler: Ruler, score: np.ndarray, other: np.ndarray) -> Check:
    """The bar is higher than for the live model: the gain must be beyond chance."""
    ours, theirs = ruler(score), ruler(other)
    metric = next(own for own in _TITLES if own in ours)
    low, high = (ours[metric] - theirs[metric]).interval()
    return Check(
        name=f"beats {title}",
        passed=low > 0,
        detail=f"{_TITLES[metric]} is {ours[metric].value:.4f} against {theirs[metric].value:.4f}, "
        f"a gain of {low:+.4f} to {high:+.4f} (serving.beat)",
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
    rate = np.average(truth.label, weights=truth.weight) or 1e-12
    excess = Estimate.of_mean(score - truth.label, truth.weight, units(truth.request))
    (low, high), margin = excess.interval(LEVEL), serving.calibration_margin
    return Check(
        name=name,
        passed=bool(low <= margin * rate and high >= -margin * rate),
        detail=f"it predicts {1 + excess.value / rate:.2f} times the real clicks "
        f"(serving.calibration_margin is {margin:g})",
    )


def on_labels(truth: Truth) -> Ruler:
    return lambda score: measure(score, truth.by_request())


def no_worse(
    name: str, ruler: Ruler, score: np.ndarray, other: np.ndarray, margin: float, whose: str
) -> Check:
    """Compares two models' scores of the same rows."""
    ours, theirs = ruler(score), ruler(other)
    passed, told = True, []
    for metric in (metric for metric in ("recall", "auc", "gauc") if metric in ours):
        gap = ours[metric] - theirs[metric]
        if len(gap.influence) >= (_MIN_LISTS if metric == "recall" else _MIN_OF_A_CLASS):
            passed &= gap.interval(LEVEL)[1] >= -margin
            told.append(
                f"{_TITLES[metric]} is {ours[metric].value:.4f} against {theirs[metric].value:.4f}"
            )
    detail = f"{' and '.join(told)} {whose} (it may be {margin:.3g} lower, beyond chance)"
    return Check(name=name, passed=passed if told else None, detail=detail)


def latency(quality: Quality, fetch_ms: float, scale: float, budget: float) -> Check:
    """A busy machine can double a time, so only a scoring time that is far too long fails."""
    scoring = scale * (quality.scoring_ms or 0)
    detail = f"fetching takes {fetch_ms:.2f} ms and scoring {scoring:.2f}, of {budget:g} allowed"
    is_doubtful = fetch_ms + scoring / 2 <= budget < fetch_ms + scoring
    return Check(
        name="latency", passed=None if is_doubtful else fetch_ms + scoring <= budget, detail=detail
    )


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
