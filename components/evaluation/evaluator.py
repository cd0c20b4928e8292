"""Evaluator: measures the exported model on raw test rows, beside the baselines."""

import numpy as np

from fscd.components.evaluation import evidence, predictions
from fscd.components.io import batches, progress, store
from fscd.components.io.batches import Batches
from fscd.components.io.weights import load_model
from fscd.components.serving.inference import Served
from fscd.models import metrics
from fscd.models.batch import parts_for
from fscd.models.model import Ranker
from fscd.models.serving.timing import scoring_ms
from fscd.schemas.artifacts import MEASURED_MODEL, SAVED_MODEL, SOURCE, Statistics
from fscd.schemas.encoding import Encoding
from fscd.schemas.results import Evaluation

MAX_ROWS = 1_000_000
"""A larger test split is measured on a uniform sample of its requests."""


def run(
    model: str,
    examples: str,
    encoded: str,
    out: str,
    network: str,
    recall_k: int = 5,
    expects_two_tower: bool = False,
    baselines: str | None = None,
) -> None:
    splits, truth = store.load(Statistics, encoded).splits, _truth(encoded, "test")
    label, weight = truth.label, truth.weight
    logged = Batches(encoded, Encoding(fields=[]), "test").column(batches.RANKER_SCORE, MAX_ROWS)

    progress.say("scoring the test rows")
    trained_on = store.exists(f"{model}/{MEASURED_MODEL}")
    measured = Served(f"{model}/{MEASURED_MODEL if trained_on else SAVED_MODEL}")
    outputs = measured.call_on_split(examples, "test", MAX_ROWS)
    scores, for_checks = {"pre_ranker": outputs["score"]}, {}
    if measured.inputs.item_id:
        from_the_log = measured.call_on_split(examples, "test", MAX_ROWS, "rank")
        for_checks[predictions.FROM_THE_LOG] = from_the_log["score"]
        for_checks[predictions.UNKNOWN_ITEM] = outputs["unknown_item"]
    if trained_on:
        served = Served(f"{model}/{SAVED_MODEL}").call_on_split(examples, "test", MAX_ROWS)
        for_checks[predictions.SERVED] = served["score"]
        newest = measured.call_on_split(examples, "validation", MAX_ROWS)["score"]
        predictions.write(out, "validation", _truth(encoded, "validation"), {"pre_ranker": newest})
    facts = {"pre_ranker": _facts(load_model(f"{model}/{SAVED_MODEL}/{SOURCE}", network), encoded)}
    notes = []
    for name in ("ranker", "two_tower"):
        if baselines and store.exists(f"{baselines}/{name}"):
            baseline = load_model(f"{baselines}/{name}", network)
            scores[name], facts[name] = _scores(baseline, encoded), _facts(baseline, encoded)
    if logged is not None:
        scores["ranker"] = logged
        notes.append("The ranker's figures are those of its logged score.")
    if expects_two_tower and "two_tower" not in scores:
        notes.append("There is no two-tower model, since it needs both user and item fields.")
    if splits["test"].rows > MAX_ROWS:
        notes.append(f"Figures are for a sample of {MAX_ROWS:,} test rows.")
    predictions.write(out, "test", truth, scores | for_checks)

    finite = all(np.isfinite(own).all() for own in [scores["pre_ranker"], *for_checks.values()])
    quality, differences, recall = (
        evidence.compare(scores, truth, recall_k) if finite else ({}, {}, None)
    )
    quality = {name: own.but(**facts.get(name, {})) for name, own in quality.items()}
    base_rate = np.full(len(label), splits["train"].base_rate)
    evaluation = Evaluation(
        pre_ranker=quality.get("pre_ranker"),
        ranker=quality.get("ranker"),
        two_tower=quality.get("two_tower"),
        differences=differences,
        recall=recall,
        test_rows=len(label),
        test_positives=int(label.sum()),
        base_rate_logloss=metrics.logloss(label, base_rate, weight),
        measured="the model before it trained on the newest rows"
        if trained_on
        else "the served model",
        notes=notes,
    )
    store.save(evaluation, out)


def _truth(encoded: str, split: str) -> evidence.Truth:
    """Users and requests stand in for each other where the log has only one of them."""
    rows = Batches(encoded, Encoding(fields=[]), split)
    names = (batches.LABEL, batches.WEIGHT, batches.USER, batches.REQUEST)
    label, weight, *found = (rows.column(name, MAX_ROWS) for name in names)
    assert label is not None
    groups = [own for own in found if own is not None] or [np.zeros(len(label), np.uint64)]
    weight = np.ones(len(label)) if weight is None else weight
    return evidence.Truth(label, weight, user=groups[0], request=groups[-1])


def _scores(model: Ranker, encoded: str) -> np.ndarray:
    test = Batches(encoded, model.encoding, "test")
    logits = [model.logits(test.load(index)) for index in range(parts_for(test, MAX_ROWS))]
    return metrics.sigmoid(np.concatenate(logits)[:MAX_ROWS])


def _facts(model: Ranker, encoded: str) -> dict[str, float]:
    arrays = model.arrays()
    return {
        "fields": len(model.encoding.fields),
        "parameters": sum(array.size for array in arrays),
        "size_bytes": sum(array.nbytes for array in arrays),
        "scoring_ms": scoring_ms(model, Batches(encoded, model.encoding, "test").load(0)),
    }
