"""Puts a run's model through every check that applies to it."""

from collections.abc import Iterator

from fscd.components.evaluation import predictions
from fscd.components.io import store
from fscd.components.release import bundles, checks
from fscd.components.release.comparison import Challenger, against_live
from fscd.components.release.registry import Version
from fscd.components.release.summary import summarize
from fscd.components.release.yardsticks import Yardstick, lists_of, yardsticks
from fscd.schemas.artifacts import (
    EXTRA,
    SAVED_MODEL,
    SOURCE,
    Examples,
    Inputs,
    Statistics,
    TableRates,
)
from fscd.schemas.config.data import TimeSplit
from fscd.schemas.config.deployment import Serving
from fscd.schemas.encoding import Encoding
from fscd.schemas.results import Blessing, Check, DataSummary, Evaluation, logged_key
from fscd.schemas.selection import Selection

_NO_LONG_LIST = "no test list is longer than funnel.passed, so nothing can be measured"


def judge(
    model: str,
    evaluation: str,
    selection: str,
    examples: str,
    encoded: str,
    serving: Serving,
    live: Version | None,
) -> Blessing:
    """Checks the model alone, and against the `live` version if there is one."""
    measured, statistics = store.load(Evaluation, evaluation), store.load(Statistics, encoded)
    found, compared_with = [checks.finite(measured)], live and live.release.content
    if not measured.pre_ranker:
        return Blessing(checks=found, compared_with=compared_with)

    names = store.load(Encoding, f"{model}/{SAVED_MODEL}/{SOURCE}").names
    described = store.load(Examples, examples)
    sticks = list(yardsticks(evaluation, measured, serving))
    data = summarize(described, statistics, measured, names)
    if not sticks:
        found.append(Check(name="recall", passed=False, detail=_NO_LONG_LIST))
        return Blessing(checks=found, compared_with=compared_with)
    found += _alone(sticks, measured, data, described.data.split, serving)
    if (chosen := store.load(Selection, selection)).latency_ms:
        inputs = store.load(Inputs, f"{model}/{SAVED_MODEL}/{EXTRA}")
        fetch_ms = chosen.costs.fetch_ms(inputs.fetched)
        found.append(
            checks.latency(
                measured.pre_ranker, fetch_ms, chosen.costs.time_scale, chosen.latency_ms
            )
        )
    # Training rows are no measure of unseen values, since the keys come from them.
    past = {name: statistics.fields[name].rates for name in names}
    usual = {n: own["train"].but(unseen=own["validation"].unseen) for n, own in past.items()}
    if predictions.UNKNOWN_ITEM in sticks[0].scores:
        found.append(checks.together("catalogue", dict(_catalogue(model, sticks[0], serving))))
    if measured.trained_on_test:
        parts = dict(_newest_rows(evaluation, sticks, serving))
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
            against_live(Challenger(measured, data, examples, evaluation), live, serving),
        ]
    return Blessing(checks=found, compared_with=compared_with)


def _excused(check: Check) -> Check:
    return check.but(passed=None, detail=f"{check.detail}. This was overruled when it was pushed")


def _alone(
    sticks: list[Yardstick],
    measured: Evaluation,
    data: DataSummary,
    split: TimeSplit | None,
    serving: Serving,
) -> Iterator[Check]:
    """With several labels, a check's name ends in its label's."""
    means = {label.name: label.mean for label in measured.goal.labels}
    for stick in sticks:
        truth, score = stick.truth, stick.scores["pre_ranker"]
        if stick.label is None:
            yield checks.recall(lists_of(truth, measured), score)
            continue
        size = checks.test_size(truth, data, split, serving)
        on_order = [
            checks.beats_the_base_rate(truth, score, means[stick.label]),
            checks.order(truth, score),
        ]
        # A rare second label shouldn't stop a model just because the test split has little of it.
        informs = not stick.decides or not (size.passed or stick is sticks[0])
        own = [
            check.but(passed=check.passed or None) if informs else check
            for check in [size, *on_order]
        ]
        for check in [*own, checks.calibration(truth, score, serving)]:
            yield check.but(name=f"{check.name}: {stick.label}") if len(means) > 1 else check
    if serving.beat:
        key = logged_key(serving.beat)
        for stick in [own for own in sticks if key in own.scores][:1]:
            yield checks.beats(
                serving.beat, stick.ruler, stick.scores["pre_ranker"], stick.scores[key]
            )


def _catalogue(model: str, stick: Yardstick, serving: Serving) -> Iterator[tuple[str, Check]]:
    """The table must have the log's items, and values that serve as well as the log's own."""
    known = ~stick.scores[predictions.UNKNOWN_ITEM]
    lacks = f"it lacks the item of {1 - known.mean():.1%} of test rows"
    margin = f"(serving.rate_margin is {serving.rate_margin:g})"
    covers = bool(1 - known.mean() <= serving.rate_margin)
    yield "", Check(name="", passed=covers, detail=f"{lacks} {margin}")
    if known.any():
        table, stick = store.load(TableRates, model), stick.take(known)
        missing, unseen = checks.rates(table.in_table, table.in_log, table.rows, "rows", serving)
        yield "beside the log, ", missing
        yield "in the table's values, ", unseen
        logged = stick.scores[predictions.FROM_THE_LOG]
        yield "with the table's values, ", stick.no_worse("pre_ranker", logged, "with the log's")


def _newest_rows(
    evaluation: str, sticks: list[Yardstick], serving: Serving
) -> Iterator[tuple[str, Check]]:
    """`through_newest` trains on the validation rows too, so they and its result are checked."""
    labelled = [stick for stick in sticks if stick.label]
    for number, stick in enumerate(labelled):
        about = f"for {stick.label} " * (len(labelled) > 1)
        truth, scores = predictions.read(evaluation, predictions.of_label(number, "validation"))
        yield (
            f"{about}on the validation rows, ",
            checks.calibration(truth, scores["pre_ranker"], serving),
        )
        served = stick.scores[predictions.SERVED]
        yield f"{about}after training on them, ", checks.calibration(stick.truth, served, serving)
    yield (
        "and then ",
        sticks[0].no_worse(predictions.SERVED, sticks[0].scores["pre_ranker"], "before"),
    )
