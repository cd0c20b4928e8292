"""Evaluator: measures the exported model on raw test rows, beside the other models."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fscd.components.evaluation import evidence, predictions, speed
from fscd.components.evaluation.contestants import MAX_ROWS, Contestants, Outputs
from fscd.components.evaluation.evidence import Lists, Measures
from fscd.components.io import parts, progress, store, weights
from fscd.components.io.batches import Prepared, Rows
from fscd.models import metrics
from fscd.schemas.artifacts import SAVED_MODEL, SOURCE, Examples, ModelSpec
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.labels import Goal
from fscd.schemas.results import Evaluation, Quality, Recall

Figures = dict[str, dict[str, Any]]
"""By model, some keys of its `Quality`."""


def run(
    model: str,
    examples: str,
    encoded: str,
    out: str,
    network: str,
    funnel: Funnel,
    expects_two_tower: bool = False,
    baselines: str | None = None,
) -> None:
    prepared, data = Prepared(encoded), store.load(Examples, examples).data
    goal = store.load(ModelSpec, f"{model}/{SAVED_MODEL}/{SOURCE}").goal
    contestants = Contestants(model, examples, prepared, baselines, network)
    test = prepared.statistics.splits["test"]
    progress.say("scoring the test rows")
    lists: Rows = "lists" if data.candidates and data.path else "log"
    result = Evaluation(
        pre_ranker=None,
        goal=goal,
        timed_candidates=funnel.timed,
        test_rows=contestants.raw("log", "test").size,
        test_positives=0,
        trained_on_test=contestants.measured is not contestants.served,
    )
    ours = [
        {"": own["pre_ranker"], **more} for own, more in map(contestants.scores, {"log", lists})
    ]
    if all(np.isfinite(x).all() for own in ours for each in own.values() for x in each.values()):
        measured: dict[str, Measures] = defaultdict(dict)
        found: Figures = defaultdict(dict)
        result = _on_labels(
            result, contestants, goal, funnel.sizes(test.usual_list)[1], measured, found, out
        )
        result = _on_lists(result, contestants, lists, funnel, measured, found, out)
        result = result.but(
            recall=result.recall and result.recall.but(shown_rows_only=not data.candidates)
        )
        progress.say("timing")
        for name, own in _sizes_and_times(contestants, model, lists, funnel.timed):
            found[name] |= own
        result = _with_models(result, measured, found)
    notes = _notes(result, bool(data.ranker_score), expects_two_tower, test.rows)
    store.save(result.but(notes=list(notes)), out)


def _on_labels(
    result: Evaluation,
    contestants: Contestants,
    goal: Goal,
    shown: int,
    measured: dict[str, Measures],
    found: Figures,
    out: str,
) -> Evaluation:
    """Measures each label on the rows that have it. The main one's figures stand for the model."""
    scores, for_checks = contestants.scores("log")
    for number, target in enumerate(goal.labels):
        column, output = parts.label_column(target.name), goal.output_of(target.name)
        truth = contestants.truth("log", "test", contestants.columns("log", "test")[column])
        truth = truth.take(~np.isnan(truth.label))
        own = _of_label(scores | for_checks, output, truth.row)
        predictions.write(out, predictions.of_label(number), truth, own)
        for name in scores:
            measures = evidence.measure(own[name], truth, shown if target.kind == "grade" else None)
            is_mean = name in ("pre_ranker", *contestants.baselines) or "logloss" in measures
            fit = evidence.fit_of(own[name], truth) if is_mean else {}
            if goal.labels[1:]:
                each = Quality.model_validate(evidence.figures(measures) | fit)
                found[name].setdefault("labels", {})[target.name] = each
            if not number:
                measured[name] |= measures
                found[name] |= fit
        if not number:
            constant = np.full(len(truth.label), target.mean)
            loss = metrics.logloss(truth.label, constant, truth.weight) if truth.is_binary else None
            result = result.but(test_positives=int(truth.classes.sum()), base_rate_logloss=loss)
        if result.trained_on_test:
            truth = contestants.truth(
                "log", "validation", contestants.columns("log", "validation")[column]
            )
            truth = truth.take(~np.isnan(truth.label))
            newest = {
                "pre_ranker": contestants.measured.call_on(contestants.raw("log", "validation"))
            }
            name = predictions.of_label(number, "validation")
            predictions.write(out, name, truth, _of_label(newest, output, truth.row))
    return result


def _of_label(
    scores: Mapping[str, Outputs], output: str, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """A model with a single score, such as a logged one, offers that for every label."""
    return {name: own.get(output, own["score"])[rows] for name, own in scores.items()}


def _on_lists(
    result: Evaluation,
    contestants: Contestants,
    rows: Rows,
    funnel: Funnel,
    measured: dict[str, Measures],
    found: Figures,
    out: str,
) -> Evaluation:
    scores, for_checks = contestants.scores(rows)
    if "ranker" not in scores:
        return result
    truth = contestants.truth(rows, "test", scores["ranker"]["score"])
    statistics = contestants.prepared.statistics
    lists = Lists(truth, funnel, (statistics.lists or statistics.splits)["train"].usual_list)
    if not lists.count:
        return result
    own = _of_label(scores | for_checks, "score", truth.row)
    predictions.write(out, predictions.LISTS, truth, own)
    for name in scores.keys() - {"ranker"}:
        measured[name] |= lists.measure(own[name])
        found[name]["recall_curve"] = lists.curve(own[name])
    recall, ndcg = (evidence.interval(measured["pre_ranker"][key]) for key in ("recall", "ndcg"))
    recall = Recall(
        value=recall.value,
        low=max(0, recall.low),
        high=min(1, recall.high),
        passed=lists.passed,
        shown=lists.shown,
        candidates=funnel.candidates,
        lists=lists.count,
        random=lists.random,
        shown_rows_only=True,
    )
    return result.but(recall=recall, ndcg=ndcg)


def _sizes_and_times(
    contestants: Contestants, model: str, rows: Rows, candidates: int
) -> Iterator[tuple[str, dict[str, Any]]]:
    raw = contestants.raw(rows, "test")
    models = {name: weights.weights_of(own) for name, own in contestants.baselines.items()}
    for name, own in {
        "pre_ranker": weights.read(f"{model}/{SAVED_MODEL}/{SOURCE}"),
        **models,
    }.items():
        median, tail = (
            speed.of_baseline(own, raw, candidates)
            if name in models
            else speed.of_export(contestants.served, raw, candidates)
        )
        arrays = [array for array in own.arrays.values() if array.ndim]
        yield (
            name,
            {
                "fields": len(own.encoding.fields),
                "parameters": sum(array.size for array in arrays),
                "size_bytes": sum(array.nbytes for array in arrays),
                "scoring_ms": median,
                "scoring_p99_ms": tail,
            },
        )


def _with_models(result: Evaluation, measured: dict[str, Measures], found: Figures) -> Evaluation:
    quality = {
        name: Quality.model_validate(evidence.figures(measured[name]) | own)
        for name, own in found.items()
        if own or measured[name]
    }
    return result.but(
        pre_ranker=quality.pop("pre_ranker"),
        ranker=quality.pop("ranker", None),
        two_tower=quality.pop("two_tower", None),
        logged={key.partition(".")[2]: own for key, own in quality.items()},
        differences={name: own for name, own in evidence.differences(measured).items() if own},
    )


def _notes(
    result: Evaluation, has_ranker_score: bool, expects_two_tower: bool, rows: int
) -> Iterator[str]:
    if has_ranker_score and result.ranker:
        yield "The ranker's figures are those of its logged score."
    if result.recall and result.recall.shown_rows_only:
        yield (
            "Recall is measured on shown rows only, which says little of what a pre-ranker passes "
            "on. Give the ranker's whole lists as data.candidates."
        )
    if expects_two_tower and result.pre_ranker and not result.two_tower:
        yield "There is no two-tower model, since it needs both user and item fields."
    if rows > MAX_ROWS:
        yield f"Figures are for a sample of {result.test_rows:,} test rows."
