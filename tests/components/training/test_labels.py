"""Several labels of every kind, with one selection and one served score."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf

from fscd.schemas.errors import RejectedError
from tests import logs, support

LABELS = {
    "click": 1,
    "purchase": 20,
    "watch time": {"kind": "amount", "weight": 0.01},
    "stars": {"kind": "grade", "weight": 0},
}


def feed_log(rows=40_000, seed=0):
    """Each label has a field of its own. A purchase is rare, and is missing without a click."""
    random = np.random.default_rng(seed)
    names = ["appeal", "price", "length", "craft", "noise_0", "noise_1"]
    x = dict(zip(names, random.normal(size=(6, rows)), strict=True))
    click = logs.clicks(random, -0.5 + x["appeal"])
    labels = {
        "click": click,
        "purchase": pa.array(logs.clicks(random, -3.5 - 1.2 * x["price"]), mask=click == 0),
        "watch time": random.exponential(20 * np.exp(0.6 * x["length"]))
        * (random.random(rows) < 0.6),
        "stars": random.binomial(4, 1 / (1 + np.exp(-x["craft"]))),
    }
    return pa.table(x | labels | {"day": np.arange(rows) * 8 // rows})


def settings_for(table, folder):
    pq.write_table(table, folder / "log.parquet")
    data = {"path": str(folder / "log.parquet"), "label": LABELS, "split": {"column": "day"}}
    model = {"width": 4, "hidden": [32]}
    return {"data": data, "select": {"top_k": 4}, "model": model, "baselines": {"ranker": False}}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    return support.run(settings_for(feed_log(), folder), folder / "out")


def test_a_field_that_matters_only_for_a_rare_label_is_kept(result):
    assert set(result.selected) == {"appeal", "price", "length", "craft"}


def test_each_label_gets_its_true_mean_and_the_score_is_their_weighted_sum(result, tmp_path):
    rows = feed_log(300, seed=1).select(result.selected)
    pq.write_table(rows, tmp_path / "rows.parquet")
    support.command("score", result.output, tmp_path / "rows.parquet", "-o", tmp_path / "s.parquet")
    scores, x = pq.read_table(tmp_path / "s.parquet").to_pandas(), rows.to_pandas()
    truth = {
        "score_click": 1 / (1 + np.exp(0.5 - x.appeal)),
        "score_purchase": 1 / (1 + np.exp(3.5 + 1.2 * x.price)),
        "score_watch_time": 12 * np.exp(0.6 * x.length),
        "score_stars": 4 / (1 + np.exp(-x.craft)),
    }
    assert list(scores) == ["score", *truth]
    for name, expected in truth.items():
        assert np.mean(np.abs(scores[name] - expected)) < 0.3 * expected.mean(), name
    weighted = scores.score_click + 20 * scores.score_purchase + 0.01 * scores.score_watch_time
    assert scores.score.to_numpy() == pytest.approx(weighted, rel=1e-5)

    serve = tf.saved_model.load(result.saved_model).signatures["serving_default"]
    for name, found in serve(examples=tf.constant(support.to_examples(rows))).items():
        assert found.numpy() == pytest.approx(scores[name], rel=1e-4)


def test_each_label_has_fitting_metrics(result):
    each = result.metrics.pre_ranker.labels
    assert [(own.logloss is None, own.rmse is None) for own in each.values()] == [
        (False, True)
    ] * 2 + [(True, False)] * 2
    assert [own.calibration for own in each.values()] == pytest.approx([1] * 4, abs=0.25)


def test_the_validator_watches_each_label(tmp_path):
    table = feed_log(16_000)
    in_minutes = table["watch time"].to_numpy() / np.where(table["day"].to_numpy() == 7, 60, 1)
    table = table.drop_columns("watch time").append_column("watch time", [in_minutes])
    with pytest.raises(RejectedError, match="calibration: watch time: it predicts"):
        support.run(settings_for(table, tmp_path), tmp_path / "out")
