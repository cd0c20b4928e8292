"""Validator: decides whether the model may go live. It is never cached."""

import math
from collections.abc import Iterator

import numpy as np

from fscd.components.io import predictions, registry, store
from fscd.components.io.examples import TIME, read_split
from fscd.components.io.registry import Registry, Version
from fscd.components.summary import summarize
from fscd.models import metrics
from fscd.schemas.artifacts import EXTRA, SAVED_MODEL, Examples, Inputs, Rates, Statistics
from fscd.schemas.deployment import Serving
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Blessing, Check, DataSummary, Evaluation

_MIN_EXPECTED = 30  # A share of fewer rows than this is too noisy to judge.


def run(
    model: str, evaluation: str, examples: str, encoded: str, out: str, serving: Serving
) -> None:
    """Checks the model alone, and against the live version in `serving.path` if there is one."""
    measured, statistics = store.load(Evaluation, evaluation), store.load(Statistics, encoded)
    names = [field.name for field in store.load(Inputs, f"{model}/{SAVED_MODEL}/{EXTRA}").fields]
    data = summarize(store.load(Examples, examples), statistics, measured, names)
    checks = list(_alone(measured))
    live = Registry(serving.path).live() if serving.path else None
    if (
        live
        and measured.pre_ranker
        and live.release.model != registry.model_id(f"{model}/{SAVED_MODEL}")
    ):
        scored, before = predictions.read(evaluation), live.metrics().data
        # A field that the live version lacks is held to its own past. Training rows are no measure
        # of unseen values, since the keys come from them.
        past = {name: statistics.fields[name].rates for name in names}
        usual = {n: r["train"].but(unseen=r["validation"].unseen) for n, r in past.items()}
        usual |= before.rates
        checks += [
            _calibration(scored, serving),
            _row_count(data, before, serving),
            *_rates(data, usual, serving),
            _against_live(live, scored, examples, data, serving),
        ]
    store.save(Blessing(checks=checks), out)


def _alone(measured: Evaluation) -> Iterator[Check]:
    quality = measured.pre_ranker
    detail = "every score is finite" if quality else "some scores are NaN or infinite"
    yield Check(name="finite scores", passed=quality is not None, detail=detail)
    if quality and quality.logloss is not None:
        clicks, others = measured.test_positives, measured.test_rows - measured.test_positives
        chance = 0.5 + 2 * math.sqrt((clicks + others + 1) / (12 * clicks * others))
        yield Check(
            name="beats the base rate",
            passed=quality.logloss < measured.base_rate_logloss and quality.auc > chance,
            detail=f"log loss is {quality.logloss:.4f} against the base rate's "
            f"{measured.base_rate_logloss:.4f}, and AUC {quality.auc:.4f} "
            f"where chance reaches {chance:.4f} with {clicks:,} test clicks",
        )


def _calibration(scored: dict[str, np.ndarray], serving: Serving) -> Check:
    clicks = scored["label"] * scored["weight"]
    predicted, real = scored["pre_ranker"] @ scored["weight"], clicks.sum()
    allowed = serving.calibration_margin * real + 2 * np.linalg.norm(clicks)
    return Check(
        name="calibration",
        passed=bool(abs(predicted - real) <= allowed),
        detail=f"it predicts {predicted / real:.2f} times the real clicks "
        f"(serving.calibration_margin is {serving.calibration_margin:g})",
    )


def _row_count(data: DataSummary, before: DataSummary, serving: Serving) -> Check:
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


def _rates(data: DataSummary, usual: dict[str, Rates], serving: Serving) -> Iterator[Check]:
    for kind in ("missing", "unseen"):
        faults = []
        for name, rates in data.rates.items():
            new, old = getattr(rates, kind), getattr(usual[name], kind)
            # A sparse field can lose all its values while its rate barely moves.
            vanished = 1 - new < (1 - old) / 10 and (1 - old) * data.rows["test"] >= _MIN_EXPECTED
            if new - old > serving.rate_margin or (vanished and serving.rate_margin < 1):
                faults.append(f"{name!r} is {kind} in {new:.1%} of test rows, up from {old:.1%}")
        detail = "; ".join(faults[:10]) or f"no field's {kind} rate rose"
        margin = f"(serving.rate_margin is {serving.rate_margin:g})"
        yield Check(name=f"{kind} rates", passed=not faults, detail=f"{detail} {margin}")


def _against_live(
    live: Version, scored: dict[str, np.ndarray], examples: str, data: DataSummary, serving: Serving
) -> Check:
    name, before, size = "against the live model", live.metrics().data, len(scored["label"])

    def skipped(why: str) -> Check:
        return Check(name=name, passed=None, detail=f"not compared with {live}, since {why}")

    needed = {field.name for field in live.inputs().fields}
    if absent := needed - set(store.load(Examples, examples).columns):
        return skipped(f"the log lacks its inputs {listing(sorted(absent))}")
    if data.split_key != before.split_key:
        return skipped("the log is split differently, so it may have trained on the test rows")
    fresh = np.full(size, not before.trained_on_test)
    if before.trained_until is not None:
        times = [part[TIME].to_numpy() for part in read_split(examples, "test", [TIME], size)]
        fresh = np.concatenate(times) > before.trained_until
    label, weight = scored["label"][fresh], scored["weight"][fresh]
    if len(set(label)) < 2:
        return skipped("it trained on the test rows")

    from fscd.components.inference import Served  # TensorFlow is slow to import, and rarely needed.

    try:
        old = metrics.auc(
            label, Served(live.folder).score_split(examples, "test", size)[fresh], weight
        )
    except InputError as error:
        return skipped(f"it can't read the log: {error}")
    new = metrics.auc(label, scored["pre_ranker"][fresh], weight)
    detail = f"AUC is {new:.4f} against {old:.4f} for {live}, on {len(label):,} rows new to both"
    if needed != set(data.rates):
        return Check(
            name=name, passed=None, detail=f"{detail}. The fields differ, so this only informs"
        )
    margin = f"(serving.auc_margin is {serving.auc_margin:g})"
    return Check(name=name, passed=new >= old - serving.auc_margin, detail=f"{detail} {margin}")
