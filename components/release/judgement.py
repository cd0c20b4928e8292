"""Puts a run's model through every check that applies to it."""

from collections.abc import Iterator

import numpy as np

from fscd.components.evaluation import predictions
from fscd.components.evaluation.evidence import Truth
from fscd.components.io import store
from fscd.components.release import bundles, checks
from fscd.components.release.comparison import Challenger, against_live
from fscd.components.release.registry import Version
from fscd.components.release.summary import summarize
from fscd.schemas.artifacts import EXTRA, SAVED_MODEL, Examples, Inputs, Statistics, TableRates
from fscd.schemas.config.deployment import Serving
from fscd.schemas.results import Blessing, Check, Evaluation


def judge(
    model: str, evaluation: str, examples: str, encoded: str, serving: Serving, live: Version | None
) -> Blessing:
    """Checks the model alone, and against the `live` version if there is one."""
    measured, statistics = store.load(Evaluation, evaluation), store.load(Statistics, encoded)
    found, compared_with = [checks.finite(measured)], live and live.release.content
    if not measured.pre_ranker:
        return Blessing(checks=found, compared_with=compared_with)

    names = [field.name for field in store.load(Inputs, f"{model}/{SAVED_MODEL}/{EXTRA}").fields]
    described, (truth, scores) = store.load(Examples, examples), predictions.read(evaluation)
    data = summarize(described, statistics, measured, names)
    found += [
        checks.test_size(measured, data, described.data.split, serving),
        checks.beats_the_base_rate(measured),
        checks.order(truth, scores["pre_ranker"]),
        checks.calibration(truth, scores["pre_ranker"], serving),
    ]
    # Training rows are no measure of unseen values, since the keys come from them.
    past = {name: statistics.fields[name].rates for name in names}
    usual = {n: own["train"].but(unseen=own["validation"].unseen) for n, own in past.items()}
    if predictions.UNKNOWN_ITEM in scores:
        found.append(checks.together("catalogue", dict(_catalogue(model, truth, scores, serving))))
    if predictions.SERVED in scores:
        parts = dict(_newest_rows(evaluation, truth, scores, serving))
        for split in ("validation", "test"):
            rates = {name: own[split] for name, own in past.items()}
            parts[f"in the {split} split, "], _ = checks.rates(
                rates, usual, data.rows[split], "rows", serving
            )
        found.append(checks.together("newest rows", parts))

    if live and live.release.model == bundles.model_id(f"{model}/{SAVED_MODEL}"):
        found = [
            _excused(check) if check.name in live.release.overruled else check for check in found
        ]
    elif live:
        before = live.metrics().data
        found += [
            checks.row_count(data, before, serving),
            *checks.rates(
                data.rates, usual | before.rates, data.rows["test"], "test rows", serving
            ),
            against_live(
                Challenger(measured.pre_ranker, data, examples, evaluation), live, serving
            ),
        ]
    return Blessing(checks=found, compared_with=compared_with)


def _excused(check: Check) -> Check:
    return check.but(passed=None, detail=f"{check.detail}. This was overruled when it was pushed")


def _catalogue(
    model: str, truth: Truth, scores: dict[str, np.ndarray], serving: Serving
) -> Iterator[tuple[str, Check]]:
    """The table must have the log's items, and values that serve as well as the log's own."""
    known = ~scores[predictions.UNKNOWN_ITEM]
    lacks = f"it lacks the item of {1 - known.mean():.1%} of test rows"
    margin = f"(serving.rate_margin is {serving.rate_margin:g})"
    covers = bool(1 - known.mean() <= serving.rate_margin)
    yield "", Check(name="", passed=covers, detail=f"{lacks} {margin}")
    if known.any():
        table = store.load(TableRates, model)
        missing, unseen = checks.rates(table.in_table, table.in_log, table.rows, "rows", serving)
        yield "beside the log, ", missing
        yield "in the table's values, ", unseen
        ours, logged = scores["pre_ranker"][known], scores[predictions.FROM_THE_LOG][known]
        yield (
            "with the table's values, ",
            checks.no_worse(
                "", truth.take(known), ours, logged, serving.auc_margin, "with the log's"
            ),
        )


def _newest_rows(
    evaluation: str, truth: Truth, scores: dict[str, np.ndarray], serving: Serving
) -> Iterator[tuple[str, Check]]:
    """`through_newest` trains on the validation rows too, so they and its result are checked."""
    validation, earlier = predictions.read(evaluation, "validation")
    yield "on the validation rows, ", checks.calibration(validation, earlier["pre_ranker"], serving)
    served, measured = scores[predictions.SERVED], scores["pre_ranker"]
    yield "after training on them, ", checks.calibration(truth, served, serving)
    yield "and then ", checks.no_worse("", truth, served, measured, serving.auc_margin, "before")
