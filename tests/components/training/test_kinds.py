"""Sequences, vectors and weighted lists, from the log to every signature."""

import textwrap

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from fscd.components.evaluation import predictions
from fscd.schemas.errors import InputError
from tests import logs, support

FIELDS = {
    "video_id": {"kind": "categorical", "side": "item"},
    "history": {"kind": "sequence", "side": "user", "keys": "video_id"},
    "searches": {"kind": "sequence", "side": "user", "keys": "video_id", "compute": "complex"},
    "taste": {"kind": "vector", "side": "user"},
    "content": {"kind": "vector", "side": "item", "width": 4},
    "topics": {"kind": "multi", "side": "item"},
}
ITEMS, SHOWN = 3000, 6


def videos():
    random = np.random.default_rng(0)
    shares = random.uniform(0.05, 0.95, ITEMS).round(2)
    return pa.table(
        {
            "video_id": [f"v{number}" for number in range(ITEMS)],
            "content": random.normal(size=(ITEMS, 8)).astype("f").tolist(),
            "topics": [f"sport:{share}|news:{1 - share:.2f}" for share in shares],
            "sport": shares,
        }
    )


def log(requests=4000):
    """A click is likelier on a video that was just watched, and on one that suits the user."""
    random, request = np.random.default_rng(1), np.arange(requests * SHOWN) // SHOWN
    history, searches = random.integers(0, ITEMS, (2, requests, 12))
    place = random.integers(0, 12, len(request))
    again = random.random(len(request)) < 0.3
    shown = videos().take(
        np.where(again, history[request, place], random.integers(0, ITEMS, len(request)))
    )
    taste = random.normal(size=(requests, 8)).astype("f")[request]
    match = np.sum(taste * np.array(shown["content"].to_pylist()), axis=1) / 8**0.5
    logit = (
        -1 + again * np.where(place >= 8, 2.5, -1) + match + 3 * (shown["sport"].to_numpy() - 0.5)
    )
    lists = {
        name: [[f"v{number}" for number in own[r]] for r in request]
        for name, own in [("history", history), ("searches", searches)]
    }
    columns = {"request": request, "click": logs.clicks(random, logit), "taste": taste.tolist()}
    return pa.table(
        columns
        | lists
        | dict(zip(shown.column_names, shown.columns, strict=True))
        | {"truth": logit}
    )


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    pq.write_table(log(), folder / "log.parquet")
    pq.write_table(videos(), folder / "videos.parquet")
    data = {"path": str(folder / "log.parquet"), "label": "click", "request": "request"}
    return {
        "data": data | {"scores": {"truth": "truth"}},
        "fields": FIELDS,
        "select": {"top_k": 4},
        "model": {"hidden": [32]},
        "baselines": {"ranker": False},
        "catalogue": {"path": str(folder / "videos.parquet"), "id": "video_id"},
    }


@pytest.fixture(scope="module")
def result(settings, tmp_path_factory):
    return support.run(settings, tmp_path_factory.mktemp("out"))


def test_a_match_its_recency_a_product_and_weights_are_learned_and_a_useless_sequence_goes(result):
    assert set(result.selected) == {"history", "taste", "content", "topics"}
    truth, scores = predictions.read(support.step_folder(result, "Evaluator"))
    ours, best = (
        roc_auc_score(truth.label, scores[name]) for name in ("pre_ranker", "logged.truth")
    )
    assert ours > best - 0.02 > result.metrics.two_tower.auc
    costs = result.selection.costs.own
    assert costs["history"] > costs["topics"] > costs["taste"]


def test_every_signature_and_the_score_command_agree_with_training(result, tmp_path):
    rows = support.read(support.step_folder(result, "ExampleGen"), "test", list(FIELDS))
    expected, model = (
        support.trained_scores(result)["score"],
        tf.saved_model.load(result.saved_model),
    )
    by_request = {
        name: np.array(rows[name].to_pylist())
        for name in ("video_id", "history", "taste", "content", "topics")
    }
    by_request = {name: own.reshape(-1, SHOWN, *own.shape[1:]) for name, own in by_request.items()}
    live = {
        "video_id": tf.constant(by_request["video_id"]),
        "history": tf.constant(
            np.pad(by_request["history"][:, 0], [(0, 0), (2, 1)], constant_values="")
        ),
        "taste": tf.constant(by_request["taste"][:, 0], tf.float32),
    }
    stored = {
        "content": tf.constant(by_request["content"], tf.float32),
        "topics": tf.constant(by_request["topics"][..., None]),
    }
    requests = {
        "serving_default": {"examples": tf.constant(support.to_examples(rows))},
        "rank": live | stored,
        "rank_catalogue": live,
    }
    for name, request in requests.items():
        found = model.signatures[name](**request)["score"].numpy().ravel()
        assert found == pytest.approx(expected, abs=1e-4), name
    pq.write_table(rows, tmp_path / "rows.parquet")
    support.command("score", result.output, tmp_path / "rows.parquet", "-o", tmp_path / "s.parquet")
    assert pq.read_table(tmp_path / "s.parquet")["score"].to_numpy() == pytest.approx(
        expected, abs=1e-4
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match="taste"):
        short = support.to_examples(pa.table({"taste": [[0.5] * 7]}))
        model.signatures["serving_default"](examples=tf.constant(short))


def test_the_daily_job_and_a_refresh_keep_them(settings, result, tmp_path):
    support.command("push", result.output, "--to", tmp_path / "live")
    daily = settings | {
        "select": {"from": f"{result.output}/selection.json"},
        "fine_tune": {"from_live": True},
        "serving": {"path": str(tmp_path / "live")},
    }
    again = support.run(daily, tmp_path / "daily")
    assert (again.metrics.live, again.selection.network) == (
        "pre_ranker/2",
        result.selection.network,
    )
    assert not any("afresh" in note for note in again.metrics.notes)
    assert "pre_ranker/3" in support.command(
        "refresh", tmp_path / "live", settings["catalogue"]["path"]
    )


NETWORK = """
    import tensorflow as tf, tf_keras as keras
    from beside import UNITS

    class Own(keras.layers.Layer):
        def __init__(self, fields, outputs):
            super().__init__()
            self.sides = {field.name: field.side for field in fields}
            hidden = keras.layers.Dense(UNITS, "relu")
            self.layers = keras.Sequential([hidden, keras.layers.Dense(OUTPUTS)])

        def call(self, embeddings):
            assert self.sides.get("topics", "item") == "item"
            assert "history" not in embeddings or embeddings["history"].shape[1:] == (12, 8)
            pooled = [own[:, 0] if own.shape.rank == 3 else own for own in embeddings.values()]
            return self.layers(tf.concat(pooled, axis=1))

    def build(fields, outputs):
        return Own(fields, outputs)
"""


def test_an_own_network_gets_fields_by_name_and_a_wrong_one_is_refused_early(settings, tmp_path):
    (tmp_path / "beside.py").write_text("UNITS = 16")
    own = settings | {"model": {"network": f"{tmp_path}/own.py:build"}, "train": {"max_epochs": 3}}
    own |= {
        "select": {"top_k": 2, "keep": ["history", "topics"]},
        "baselines": {"ranker": False, "two_tower": False},
    }
    (tmp_path / "own.py").write_text(textwrap.dedent(NETWORK).replace("OUTPUTS", "3"))
    with pytest.raises(InputError, match=r"into logits \[batch, 1\], but gave \(2, 3\)"):
        support.run(own, tmp_path / "out")
    assert not (tmp_path / "out/fscd-work/steps/Trainer").exists()
    (tmp_path / "own.py").write_text(textwrap.dedent(NETWORK).replace("OUTPUTS", "outputs"))
    assert support.run(own, tmp_path / "out").metrics.pre_ranker.auc > 0.6
