"""The top of the report: a plain recommendation, and what it rests on."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from fscd.schemas.errors import listing
from fscd.schemas.results import Interval, Metrics
from fscd.schemas.selection import Selection

METRICS = {"recall": "Recall", "ndcg": "NDCG", "gauc": "GAUC", "auc": "AUC", "logloss": "Log loss"}

_LARGE_LOSS = 0.01


class Verdict(NamedTuple):
    tone: Literal["go", "review", "stop"]
    advice: str
    doubts: list[str]
    """What to look into before a launch."""
    unchecked: list[str]


def direction(gap: Interval, metric: str) -> Literal["gain", "loss", "even"]:
    """Whether the pre-ranker is better or worse, beyond chance."""
    if gap.low <= 0 <= gap.high:
        return "even"
    return "gain" if (gap.value > 0) != (metric == "logloss") else "loss"


def lead_metric(gaps: Mapping[str, Interval], metrics: Metrics) -> str | None:
    """The figure that a comparison comes down to. Recall leads only where there are lists."""
    order = ["recall"] * bool(metrics.goal.passed) + ["gauc", "auc"]
    return next((metric for metric in order if metric in gaps), None)


def verdict(metrics: Metrics, selection: Selection, review: Mapping[str, str]) -> Verdict:
    doubts = list(_doubts(metrics, selection, review))
    unchecked = list(_unchecked(metrics, selection))
    if not metrics.blessed:
        failed = [f"{c.name}: {c.detail}." for c in metrics.checks if c.passed is False]
        return Verdict("stop", "Do not launch", failed + doubts, unchecked)
    if doubts:
        return Verdict("review", "Review before launch", doubts, unchecked)
    return Verdict("go", "Ready for an online test", doubts, unchecked)


def _doubts(metrics: Metrics, selection: Selection, review: Mapping[str, str]) -> Iterator[str]:
    for name in filter(review.__contains__, selection.selected):
        yield f"{name} may not be known before the click: {review[name]}."
    for key, gaps in metrics.differences.items():
        # A model that serves the ranker is measured by recall, and isn't meant to match it.
        metric = None if key == "ranker" and metrics.goal.passed else lead_metric(gaps, metrics)
        for own in dict.fromkeys([metric, "auc"] if metric and metric != "recall" else [metric]):
            if own and direction(gaps[own], own) == "loss" and -gaps[own].value > _LARGE_LOSS:
                title = metrics.models[key][0]
                yield f"Its {METRICS[own]} is {-gaps[own].value:.3f} below that of: {title}."


def _unchecked(metrics: Metrics, selection: Selection) -> Iterator[str]:
    yield "Nothing was measured online, or on your servers."
    if not metrics.recall:
        yield "Recall was not measured, since there are no lists with a ranker's score."
    elif metrics.recall.shown_rows_only:
        yield "Recall was measured on shown rows only, and not on all that a pre-ranker sees."
    if selection.costs.basis != "measured":
        told = (
            "declared sides and compute types"
            if selection.costs.basis == "declared"
            else "nothing that you declared"
        )
        yield f"Costs were not measured. They come from the paper's formula, and from {told}."
    if metrics.data.split_by == "hash":
        yield "The test rows are not later than the training rows, so drift was not tested."
    if not any(check.name == "against the live model" for check in metrics.checks):
        yield "It was not compared with another live model."
    if open_checks := [check.name for check in metrics.checks if check.passed is None]:
        yield f"These checks gave no verdict: {listing(open_checks)}."
