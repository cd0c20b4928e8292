"""Learning and judging on the ranker's whole lists."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from fscd.components.evaluation import predictions
from fscd.components.io import store
from fscd.pipeline import load_config
from fscd.pipeline.cli import console, simulate
from fscd.schemas.errors import RejectedError
from fscd.schemas.selection import Selection
from tests import logs, support

RULES_OUT = {"ad_in_stock", "user_ad_distance"}


@pytest.fixture(scope="module")
def funnel(tmp_path_factory):
    """A small simulated funnel, whose lists also hold an older model's scores."""
    folder = tmp_path_factory.mktemp("funnel")
    simulated = simulate.funnel(requests=1200, logged=500, candidates=80, others=5, hidden=0)
    noise = np.random.default_rng(0).normal(size=len(simulated.lists))
    lists = simulated.lists.append_column("old", [simulated.lists["ad_quality"].to_numpy() + noise])
    config = load_config(simulate.write(simulated._replace(lists=lists), str(folder)))
    settings = config.model_dump(exclude_unset=True, by_alias=True)
    settings["data"]["scores"] = {"two_tower": "old"}
    return settings | {
        "funnel": {"candidates": 80, "passed": 16, "shown": 10},
        "select": {"top_k": 10},
        "model": {"width": 8, "hidden": [128]},
        "serving": {"beat": "two_tower"},
    }


@pytest.fixture(scope="module")
def result(funnel, tmp_path_factory):
    return support.run(funnel, tmp_path_factory.mktemp("out"))


def quick(funnel, **data):
    return funnel | {
        "data": funnel["data"] | data,
        "baselines": {"two_tower": False},
        "serving": {},
    }


def test_lists_keep_the_fields_that_rule_candidates_out_and_clicks_dont(funnel, result, tmp_path):
    assert set(result.selected) == set(simulate.SIGNAL)
    jobs = support.steps(quick(funnel) | {"train": {"objective": "labels"}}, tmp_path, "Evaluator")
    on_clicks = json.loads(store.read(f"{jobs['Evaluator'].out}/evaluation.json"))["recall"][
        "value"
    ]
    assert RULES_OUT.isdisjoint(store.load(Selection, jobs["Selector"].out).selected)
    ours, two_tower = result.metrics.recall.value, result.metrics.two_tower.recall
    assert 1 - ours < min(1 - on_clicks, 1 - two_tower) / 2


def test_recall_leads_and_is_that_of_the_exported_model(result, capsys):
    truth, scores = predictions.read(support.step_folder(result, "Evaluator"), predictions.LISTS)
    assert scores["pre_ranker"] == pytest.approx(
        support.trained_scores(result, "lists")["score"], abs=1e-5
    )
    ranker, ours = (np.argsort(-own.reshape(-1, 80)) for own in (truth.label, scores["pre_ranker"]))
    hits = [
        len(set(one[:10]) & set(other[:16])) / 10 for one, other in zip(ranker, ours, strict=True)
    ]
    recall = result.metrics.recall
    assert (recall.value, recall.lists) == (pytest.approx(np.mean(hits)), len(hits))
    assert recall.value - recall.low == pytest.approx(2 * np.std(hits) / len(hits) ** 0.5, rel=0.05)
    assert list(json.loads(store.read(f"{result.output}/metrics.json")))[:3] == [
        "version",
        "recall",
        "ndcg",
    ]
    curve = list(result.metrics.pre_ranker.recall_curve.values())
    assert curve == sorted(curve) and curve[0] < curve[-1]
    console.show(result)
    assert capsys.readouterr().out.startswith(f"\nRecall {recall.value:.1%}")


def test_the_score_is_still_a_calibrated_click_probability(result):
    quality = result.metrics.pre_ranker
    assert quality.calibration == pytest.approx(1, abs=0.2)
    assert quality.logloss < 0.93 * result.metrics.base_rate_logloss


def test_a_logged_model_has_its_own_name_and_can_be_the_bar(funnel, result, tmp_path):
    found = result.metrics
    assert found.logged["two_tower"].recall < found.two_tower.recall
    assert found.differences["logged.two_tower"]["recall"].low > 0.3
    assert "old" not in [field.name for field in result.selection.fields]
    assert next(check for check in found.checks if check.name == "beats two_tower").passed
    unbeatable = quick(funnel, scores={"best": "ranker_score"}) | {"serving": {"beat": "best"}}
    with pytest.raises(RejectedError, match="beats best: recall is"):
        support.run(unbeatable, tmp_path)


def test_lists_alone_with_a_score_on_any_scale_teach_the_same_order(funnel, result, tmp_path):
    lists = pq.read_table(funnel["data"]["candidates"])
    scaled = 7 * np.log(lists["ranker_score"].to_numpy()) + 3
    pq.write_table(lists.append_column("scaled", [scaled]), tmp_path / "lists.parquet")
    alone = quick(funnel, path=None, label=None, candidates=f"{tmp_path}/lists.parquet")
    runs = [
        support.run(alone | {"data": alone["data"] | {"ranker_score": name}}, tmp_path / name)
        for name in ("ranker_score", "scaled")
    ]
    assert set(runs[0].selected) == set(runs[1].selected) >= RULES_OUT
    assert runs[0].metrics.recall.value == pytest.approx(runs[1].metrics.recall.value, abs=0.01)
    assert runs[0].metrics.pre_ranker.auc is None


def test_our_own_ranker_stands_in_for_a_missing_score(funnel, tmp_path):
    found = support.run(quick(funnel, ranker_score=None), tmp_path).metrics
    assert found.ranker.fields == len(funnel["fields"])
    assert found.recall.value > 0.85 and not found.recall.shown_rows_only


def test_a_daily_model_that_recalls_less_than_the_live_one_is_rejected(funnel, result, tmp_path):
    support.command("push", result.output, "--to", tmp_path / "live")
    daily = quick(funnel) | {
        "select": {"from": f"{result.output}/selection.json"},
        "serving": {"path": str(tmp_path / "live")},
    }
    with pytest.raises(RejectedError, match="against the live model: recall is"):
        support.run(daily | {"encoding": {"buckets": 2, "min_count": 10**6}}, tmp_path / "out")
    newest = {"fine_tune": {"from_live": True, "through_newest": True}}
    assert support.run(daily | newest, tmp_path / "out").metrics.live == "pre_ranker/2"


def test_a_log_with_a_score_serves_as_the_lists_and_says_so(funnel, tmp_path):
    settings = quick(funnel, candidates=None, scores={}) | {"funnel": {"passed": 3, "shown": 2}}
    found = support.run(settings, tmp_path).metrics
    assert found.recall.shown_rows_only and found.goal.passed
    assert any("shown rows only" in note for note in found.notes)


def test_without_lists_a_field_that_only_shifts_a_request_gets_less_credit(tmp_path):
    random, request = np.random.default_rng(0), np.arange(16_000) // 8
    mood, (price, fit) = random.normal(size=2000)[request], random.normal(size=(2, 16_000))
    columns = {"request": request, "mood": mood, "price": price, "fit": fit}
    click = logs.clicks(random, -2 + mood + price + 0.6 * fit)
    pq.write_table(pa.table(columns | {"click": click}), tmp_path / "log.parquet")
    settings = {
        "data": {"path": str(tmp_path / "log.parquet"), "label": "click", "request": "request"},
        "select": {"top_k": 2},
        "baselines": {"ranker": False, "two_tower": False},
    }

    def selected(objective):
        jobs = support.steps(
            settings | {"train": {"objective": objective}}, tmp_path / "o", "Selector"
        )
        return set(store.load(Selection, jobs["Selector"].out).selected)

    assert (selected("order"), selected("labels")) == ({"price", "fit"}, {"price", "mood"})


def test_numbers_are_interpolated_but_zero_and_missing_stay_distinct(tmp_path):
    random = np.random.default_rng(0)
    x = np.where(random.random(30_000) < 0.3, 0, random.uniform(-1, 1, 30_000))
    x[random.random(30_000) < 0.1] = np.nan
    logit = np.where(np.isnan(x), -2, np.where(x == 0, 2, 2 * x))
    pq.write_table(
        pa.table({"x": x, "click": logs.clicks(random, logit)}), tmp_path / "log.parquet"
    )
    settings = {"data": {"path": str(tmp_path / "log.parquet"), "label": "click"}, "fields": ["x"]}
    settings |= {"select": {"top_k": 1}, "encoding": {"buckets": 8}, "baselines": {"ranker": False}}
    rank = tf.saved_model.load(support.run(settings, tmp_path / "out").saved_model).signatures[
        "rank"
    ]
    probes = [np.nan, 0, -0.05, 0.05, *np.linspace(0.3, 0.8, 20)]
    scores = rank(x=tf.constant([probes], tf.float32))["score"].numpy()[0]
    expected = 1 / (1 + np.exp(-np.array([-2, 2, *(2 * np.array(probes[2:]))])))
    assert scores == pytest.approx(expected, abs=0.06)
    assert (np.diff(scores[4:]) > 0).all()


def test_an_id_that_lasts_a_day_is_not_kept(tmp_path):
    for day in range(1, 9):
        random = np.random.default_rng(day)
        today, price = random.integers(0, 30, 2500), random.normal(size=2500)
        click = logs.clicks(random, 1.5 * random.normal(size=30)[today] + 0.5 * price)
        table = pa.table({"slot": [f"{day}-{n}" for n in today], "price": price, "click": click})
        logs.write_day(tmp_path / "log", day, table)
    settings = {
        "data": {"path": str(tmp_path / "log"), "label": "click", "split": {"column": "date"}},
        "fields": ["slot", "price"],
        "select": {"top_k": 1, "method": "gates"},
        "baselines": {"ranker": False},
    }
    found = store.load(
        Selection, support.steps(settings, tmp_path / "out", "Selector")["Selector"].out
    )
    assert {field.name: field.keep_probability > 0.5 for field in found.fields} == {
        "price": True,
        "slot": False,
    }
