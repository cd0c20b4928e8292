"""Evaluator: measures the exported model on raw test rows, beside the baselines."""

import numpy as np

from fscd.components import evidence
from fscd.components.inference import Served
from fscd.components.io import batches, predictions, progress, store
from fscd.components.io.batches import Batches
from fscd.components.io.weights import load_model
from fscd.models import metrics
from fscd.models.ranker import Ranker
from fscd.models.rows import parts_for
from fscd.models.timing import scoring_ms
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
    recall_k: int = 5,
    expects_two_tower: bool = False,
    baselines: str | None = None,
) -> None:
    splits = store.load(Statistics, encoded).splits
    test = Batches(encoded, Encoding(fields=[]), "test")
    label, weight, users, requests, logged = (
        test.column(name, MAX_ROWS)
        for name in (
            batches.LABEL,
            batches.WEIGHT,
            batches.USER,
            batches.REQUEST,
            batches.RANKER_SCORE,
        )
    )
    assert label is not None
    weight = np.ones(len(label)) if weight is None else weight
    truth = evidence.Truth(
        label, weight, requests if users is None else users, users if requests is None else requests
    )

    progress.say("scoring the test rows")
    trained_on = store.exists(f"{model}/{MEASURED_MODEL}")
    served = Served(f"{model}/{SAVED_MODEL}").score_split(examples, "test", MAX_ROWS)
    scores = {"pre_ranker": served}
    if trained_on:
        scores["pre_ranker"] = Served(f"{model}/{MEASURED_MODEL}").score_split(
            examples, "test", MAX_ROWS
        )
    facts = {"pre_ranker": _facts(load_model(f"{model}/{SAVED_MODEL}/{SOURCE}"), encoded)}
    notes = []
    for name in ("ranker", "two_tower"):
        if baselines and store.exists(f"{baselines}/{name}"):
            baseline = load_model(f"{baselines}/{name}")
            scores[name], facts[name] = _scores(baseline, encoded), _facts(baseline, encoded)
    if logged is not None:
        scores["ranker"] = logged
        notes.append("The ranker's figures are those of its logged score.")
    if expects_two_tower and "two_tower" not in scores:
        notes.append("There is no two-tower model, since it needs both user and item fields.")
    if splits["test"].rows > MAX_ROWS:
        notes.append(f"Figures are for a sample of {MAX_ROWS:,} test rows.")
    predictions.write(out, {"label": label, "weight": weight, **scores})

    progress.say("resampling")
    finite = np.isfinite(served).all() and np.isfinite(scores["pre_ranker"]).all()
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
