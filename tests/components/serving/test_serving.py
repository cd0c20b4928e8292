"""The export, as servers and callers meet it."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from google.protobuf import text_format
from sklearn.metrics import log_loss, roc_auc_score
from tensorflow_serving.apis import prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.apis.predict_pb2 import PredictResponse
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from fscd.components.io import store
from fscd.components.io.weights import load_model
from fscd.components.release import releases
from fscd.components.serving import scoring
from fscd.schemas.artifacts import EXTRA, SOURCE, Inputs
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError
from tests import logs, support

FRESH_PROCESS = """
import pickle, sys
import tensorflow as tf
import c_loader

folder, requests = pickle.load(sys.stdin.buffer)
model, session = tf.saved_model.load(folder), c_loader.Session(folder)
scores = {}
for name, inputs in requests.items():
    tensors = {key: tf.constant(value) for key, value in inputs.items()}
    scores[name] = model.signatures[name](**tensors)["score"].numpy().ravel()
    scores[name + " in C++"] = session.prepare(name, inputs)()
assert not any(module.startswith("fscd") for module in sys.modules)
pickle.dump(scores, sys.stdout.buffer)
"""


def raw_test_rows(result):
    return support.read(
        support.step_folder(result, "ExampleGen"), "test", [*logs.SHOP_FIELDS, "click"]
    )


def trained_scores(result):
    return support.trained_scores(result)["score"]


def requests_for(rows):
    """A request for each signature, written by hand from the rules in docs/serving.md."""
    table = rows.to_pydict()

    def column(name, missing, dtype):
        return np.array([missing if v is None else v for v in table[name]], dtype).reshape(-1, 8)

    def padded(name, missing, dtype):
        return np.array([[*(v or []), *[missing] * 4][:4] for v in table[name]], dtype).reshape(
            -1, 8, 4
        )

    def utf8(texts):
        return np.char.encode(texts).astype(object)

    live = {
        "age": column("age", np.nan, np.float32)[:, 0],
        "country": utf8(column("country", "", str))[:, 0],
        "history": padded("history", -(2**63), np.int64)[:, 0],
        "item_id": utf8(column("item_id", "", str)),
        "bid": column("bid", np.nan, np.float32),
        "query_match": column("query.match", -(2**63), np.int64),
    }
    stored = {"price": column("price", np.nan, np.float32), "tags": utf8(padded("tags", "", str))}
    examples = {"examples": np.array(support.to_examples(rows), object)}
    return {"serving_default": examples, "rank": live | stored, "rank_catalogue": live}


def call(folder, signature, inputs):
    model = tf.saved_model.load(str(folder))
    outputs = model.signatures[signature](**{k: tf.constant(v) for k, v in inputs.items()})
    return {name: tensor.numpy() for name, tensor in outputs.items()}


def test_every_signature_agrees_with_the_trained_model_in_a_fresh_process_and_in_cpp(shop):
    given = pickle.dumps((shop.saved_model, requests_for(raw_test_rows(shop))))
    done = subprocess.run(
        [sys.executable, "-c", FRESH_PROCESS],
        input=given,
        capture_output=True,
        cwd=support.ROOT / "tests",
    )
    assert done.returncode == 0, done.stderr.decode()
    scores, expected = pickle.loads(done.stdout), trained_scores(shop)
    assert len(scores) == 6
    for name, found in scores.items():
        assert found == pytest.approx(expected, abs=1e-5), name
    label = raw_test_rows(shop)["click"]
    assert roc_auc_score(label, scores["serving_default"]) == pytest.approx(
        shop.metrics.pre_ranker.auc, abs=1e-5
    )
    assert log_loss(label, scores["rank"]) == pytest.approx(
        shop.metrics.pre_ranker.logloss, abs=1e-5
    )


def test_dcn_serves_what_it_learned(tmp_path):
    settings = logs.shop_settings(tmp_path, model={"network": "dcn"}, train={"max_epochs": 2})
    result = support.run(settings, tmp_path / "out")
    assert result.metrics.pre_ranker.auc > 0.7
    for name, inputs in requests_for(raw_test_rows(result)).items():
        assert call(result.saved_model, name, inputs)["score"].ravel() == pytest.approx(
            trained_scores(result), abs=1e-5
        )


def test_the_export_holds_only_the_selected_fields(shop):
    inputs = store.load(Inputs, f"{shop.saved_model}/{EXTRA}")
    assert {f.name: f.wire for f in inputs.fields} == {
        **dict.fromkeys(["age", "price", "bid"], "float"),
        **dict.fromkeys(["country", "item_id", "tags"], "bytes"),
        **dict.fromkeys(["history", "query.match"], "int64"),
    }
    assert set(load_model(f"{shop.saved_model}/{SOURCE}").encoding.names) == set(shop.selected)


@pytest.mark.parametrize(
    ("name", "kind"),
    [("age", "float_list"), ("country", "bytes_list"), ("query.match", "int64_list")],
)
def test_absent_and_empty_features_are_missing(shop, name, kind):
    empty = tf.train.Example()
    getattr(empty.features.feature[name], kind).SetInParent()
    empty.features.feature["tags"].SetInParent()
    [nan] = support.to_examples(pa.table({"age": [float("nan")], "other": ["ignored"]}))
    [absent] = call(shop.saved_model, "serving_default", {"examples": [b""]})["score"]
    assert 0 < absent < 1
    for examples in ([nan, b""], [nan, empty.SerializeToString()]):
        scores = call(shop.saved_model, "serving_default", {"examples": examples})["score"]
        assert scores == pytest.approx(absent)


def test_an_unknown_item_is_flagged_alone_and_scored_with_missing_fields(shop):
    requests = requests_for(raw_test_rows(shop)[:8])
    known = call(shop.saved_model, "rank_catalogue", requests["rank_catalogue"])
    requests["rank"]["item_id"][0, 2] = b"new"
    requests["rank"]["price"][0, 2], requests["rank"]["tags"][0, 2] = np.nan, b""
    found = call(shop.saved_model, "rank_catalogue", requests["rank_catalogue"])
    assert found["unknown_item"].tolist() == [[index == 2 for index in range(8)]]
    assert found["score"] == pytest.approx(
        call(shop.saved_model, "rank", requests["rank"])["score"], abs=1e-5
    )
    assert np.delete(found["score"], 2) == pytest.approx(np.delete(known["score"], 2))


def test_a_catalogue_is_refreshed_without_the_log_and_can_be_rolled_back(shop, tmp_path):
    releases.push(shop.output, str(tmp_path / "live"))
    (tmp_path / "items.csv").write_text("item_id;tags;price\nnew;p|q;3.5\n")
    flags = ["--overrule", "items kept", "--reason", "a new season"]
    support.fscd("refresh", tmp_path / "live", tmp_path / "items.csv", *flags)
    requests = requests_for(raw_test_rows(shop)[:8])
    requests["rank"]["item_id"][0, 0], requests["rank"]["price"][0, 0] = b"new", 3.5
    requests["rank"]["tags"][0, 0] = [b"p", b"q", b"", b""]
    found = call(tmp_path / "live/pre_ranker/2", "rank_catalogue", requests["rank_catalogue"])
    assert found["unknown_item"].tolist() == [[False] + [True] * 7]
    assert found["score"][0, 0] == pytest.approx(
        call(shop.saved_model, "rank", requests["rank"])["score"][0, 0], abs=1e-5
    )

    (tmp_path / "items.csv").write_text("item_id,tags,price\nx,p,1\nx,p,2\n")
    with pytest.raises(InputError, match="several rows for 'x'"):
        releases.refresh(str(tmp_path / "live"), str(tmp_path / "items.csv"))
    assert releases.rollback(str(tmp_path / "live"))[1].release.restores == 1


def test_a_catalogue_field_that_varies_in_the_log_is_named(shop, tmp_path):
    from fscd.components.serving import catalogue
    from fscd.schemas.config.deployment import Catalogue

    pq.write_table(logs.items().append_column("bid", [np.ones(40)]), tmp_path / "items.parquet")
    folders = [support.step_folder(shop, step) for step in ("FineTuner", "ExampleGen")]
    catalogue.run(
        *folders,
        str(tmp_path),
        Catalogue(path=str(tmp_path / "items.parquet"), id="item_id"),
        "mlp",
    )
    [note] = store.load(Inputs, f"{tmp_path}/Format-Serving/{EXTRA}").notes
    assert note.startswith("'bid' varies per item")


def test_warm_up_requests_run_and_hold_only_missing_values(shop):
    names = set()
    for record in tf.data.TFRecordDataset(f"{shop.saved_model}/{EXTRA}/tf_serving_warmup_requests"):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.make_ndarray(proto) for name, proto in request.inputs.items()}
        assert {str(value) for array in inputs.values() for value in array.flat} <= {
            "b''",
            "nan",
            str(-(2**63)),
        }
        assert {len(array) for array in inputs.values()} == {1}, "it must fit any server's batches"
        assert np.isfinite(
            call(shop.saved_model, request.model_spec.signature_name, inputs)["score"]
        ).all()
        names.add(request.model_spec.signature_name)
    assert names == {"serving_default", "rank", "rank_catalogue"}


def test_the_server_config_is_one_that_the_server_parses(shop):
    parsed = text_format.Parse(
        Path(shop.output, "serving/models.config").read_text(), ModelServerConfig()
    )
    [model] = parsed.model_config_list.config
    assert (model.name, model.base_path) == ("pre_ranker", str(Path(shop.saved_model).parent))


def test_the_requests_in_the_manual_are_answered(shop, monkeypatch):
    page, model = (
        (support.ROOT / "docs/serving.md").read_text(),
        tf.saved_model.load(shop.saved_model),
    )
    answers = []
    for body in re.findall(r"-d '(.*?)'", page, re.DOTALL):
        request = json.loads(body)
        signature = model.signatures[request["signature_name"]]
        specs = signature.structured_input_signature[1]
        tensors = {
            name: tf.constant(value, specs[name].dtype) for name, value in request["inputs"].items()
        }
        answers.append(signature(**tensors)["score"].numpy())
    assert [answer.shape for answer in answers] == [(1, 2), (1, 2)]

    class Stub:
        def __init__(self, channel):
            pass

        def Predict(self, request, timeout):
            assert request.model_spec.name == "pre_ranker"
            tensors = {
                name: tf.constant(tf.make_ndarray(proto)) for name, proto in request.inputs.items()
            }
            outputs = model.signatures[request.model_spec.signature_name](**tensors)
            return PredictResponse(outputs={n: tf.make_tensor_proto(t) for n, t in outputs.items()})

    monkeypatch.setattr(prediction_service_pb2_grpc, "PredictionServiceStub", Stub)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert names["scores"] == pytest.approx(answers[0])


def as_csv(rows, path):
    joined = {
        n: [v and "|".join(map(str, v)) for v in rows[n].to_pylist()] for n in ("history", "tags")
    }
    pyarrow.csv.write_csv(pa.table(rows.to_pydict() | joined), path)


@pytest.mark.parametrize("write", [as_csv, pq.write_table, support.write_tfrecord])
def test_scoring_keeps_the_input_order_in_any_format(shop, write, tmp_path):
    rows = raw_test_rows(shop).drop_columns(["click", "noise"])
    (tmp_path / "rows").mkdir()
    write(rows[:100], tmp_path / "rows/a")
    write(rows[100:], tmp_path / "rows/b")
    scoring.score(shop.output, str(tmp_path / "rows"), str(tmp_path / "scores.parquet"), Dialect())
    assert pq.read_table(tmp_path / "scores.parquet")["score"].to_numpy() == pytest.approx(
        trained_scores(shop), abs=1e-5
    )

    write(rows.drop_columns("bid"), tmp_path / "short")
    with pytest.raises(InputError, match="'bid'"):
        scoring.score(
            shop.output, str(tmp_path / "short"), str(tmp_path / "scores.parquet"), Dialect()
        )
    assert pq.read_metadata(tmp_path / "scores.parquet").num_rows == len(rows)


def test_the_score_command(shop, tmp_path):
    as_csv(raw_test_rows(shop), tmp_path / "rows.csv")
    model = shutil.copytree(shop.saved_model, tmp_path / "moved")
    done = support.fscd("score", model, "rows.csv", "-o", "scores.csv", cwd=tmp_path)
    assert done.stderr == ""
    assert pyarrow.csv.read_csv(tmp_path / "scores.csv")["score"].to_numpy() == pytest.approx(
        trained_scores(shop), abs=1e-5
    )
    assert (
        "one of the inputs"
        in support.fscd("score", model, "rows.csv", "-o", "rows.csv", cwd=tmp_path, status=2).stderr
    )


def test_field_names_may_be_any_text(tmp_path):
    names = {
        "cheap": "Größe (cm)",
        "dear": "class",
        "left": "A",
        "right": "a",
        "twin": "unknown",
        "noise_0": "a/b",
    }
    table = (
        logs.planted(rows=4000).select([*names, "click"]).rename_columns([*names.values(), "click"])
    )
    pq.write_table(table, tmp_path / "log.parquet")
    settings = {
        "data": {"path": str(tmp_path / "log.parquet"), "label": "click"},
        "select": {"top_k": 6, "method": "gates"},
    }
    settings["fields"] = {name: {"kind": "categorical"} for name in names.values()} | {"class": {}}
    result = support.run(settings | {"baselines": {"ranker": False}}, tmp_path / "out")
    assert set(result.selected) == set(names.values())
    scores = call(result.saved_model, "serving_default", {"examples": support.to_examples(table)})[
        "score"
    ]
    assert roc_auc_score(table["click"], scores) > 0.75
    tensors = {f.tensor for f in store.load(Inputs, f"{result.saved_model}/{EXTRA}").fields}
    assert (
        set(
            tf.saved_model.load(result.saved_model).signatures["rank"].structured_input_signature[1]
        )
        == tensors
    )
    assert "Costs are assumed" in " ".join(result.metrics.notes)
    assert "no two-tower model" in " ".join(result.metrics.notes)
