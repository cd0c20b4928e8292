"""A serving folder is shared with others, and a model's folder may come from anyone."""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

from fscd.components.io import store
from fscd.schemas.errors import InputError, RejectedError
from tests import logs, support


@pytest.fixture
def model(shop, tmp_path):
    """A copy of a model, beside a serving folder in which the original is live."""
    support.command("push", shop.output, "--to", tmp_path / "srv")
    return Path(shutil.copytree(shop.saved_model, tmp_path / "model"))


def versions(folder):
    return sorted(str(p.parent.relative_to(folder)) for p in folder.glob("*/*/saved_model.pb"))


def test_each_name_stands_alone(model, tmp_path):
    srv, release = tmp_path / "srv", model / "assets.extra/release.json"
    for name, content in [("search", "a"), ("search", "b"), ("feed", "c")]:
        support.edit_json(release, name=name, refresh=content)
        support.command("push", model, "--to", srv)
    assert "search/3 is live, as a copy of version 1" in support.command("rollback", srv / "search")
    assert versions(srv) == ["feed/1", "pre_ranker/1", "search/1", "search/2", "search/3"]
    assert "holds several models" in support.command("rollback", srv, status=2)

    # Neither the hold on `search` nor the size of the others' logs concerns a new name.
    serving = {"path": str(srv), "name": "ads"}
    result = support.run(
        logs.planted_settings(tmp_path, rows=3000, serving=serving), tmp_path / "o"
    )
    assert (result.metrics.status, result.metrics.live) == ("pushed", "ads/1")


def test_the_server_config_keeps_a_teams_own_model(shop, tmp_path):
    store.write(f"{tmp_path}/two_tower/12/saved_model.pb", "theirs")
    support.command("push", shop.output, "--to", tmp_path)
    config = text_format.Parse((tmp_path / "models.config").read_text(), ModelServerConfig())
    assert {own.name: own.base_path for own in config.model_config_list.config} == {
        name: f"{tmp_path}/{name}" for name in ("pre_ranker", "two_tower")
    }


def test_push_prunes(model, tmp_path):
    for content in "abc":
        support.edit_json(model / "assets.extra/release.json", refresh=content, keep=2)
        support.command("push", model, "--to", tmp_path / "srv")
    assert versions(tmp_path / "srv") == ["pre_ranker/3", "pre_ranker/4"]


@pytest.mark.parametrize("name", ["report.html", "selection.json", "metrics.json"])
def test_a_users_own_file_in_the_output_folder_is_not_overwritten(name, tmp_path):
    store.write(f"{tmp_path}/out/{name}", '{"mine": 1}')
    with pytest.raises(InputError, match=f"{name} is not a result of a run"):
        support.run(logs.planted_settings(tmp_path, rows=2000), tmp_path / "out")
    assert support.snapshot(tmp_path / "out") == {tmp_path / "out" / name: b'{"mine": 1}'}


def test_a_model_that_a_server_cant_read_is_pointed_out(shop, tmp_path):
    assert "Only its owner" not in support.command("push", shop.output, "--to", tmp_path / "open")
    usual = os.umask(0o077)
    try:
        assert "Only its owner" in support.command("push", shop.output, "--to", tmp_path / "shut")
        result = support.run(logs.planted_settings(tmp_path, rows=2000), tmp_path / "out")
    finally:
        os.umask(usual)
    assert "Only its owner" in result.metrics.notes[-1]


@pytest.mark.parametrize("name", ["run [1]", "a\\b"])
def test_a_path_from_which_tensorflow_cant_load_is_refused(name, model, tmp_path):
    said = support.command("push", model, "--to", tmp_path / name, status=2)
    assert "TensorFlow can't load a model from" in said
    settings = logs.planted_settings(tmp_path, rows=2000)
    for output, serving in [(name, {}), ("out", {"path": str(tmp_path / name)})]:
        with pytest.raises(InputError, match="TensorFlow can't load a model from"):
            support.run(settings | {"serving": serving}, tmp_path / output)
    assert not (tmp_path / name).exists()


def with_price(change):
    items = logs.items()
    return items.set_column(1, "price", change(items["price"]))


BROKEN_TABLES = {
    "in cents": (with_price(lambda price: pc.multiply(price, 100)), "'price' is unseen in 97"),
    "empty column": (with_price(lambda _: pa.nulls(40, pa.float64())), "'price' is missing in 100"),
    "one item": (logs.items()[:1], "include 1 of the live catalogue's 40"),
    "other ids": (logs.items().set_column(0, "item_id", [np.arange(40)]), "include 0 of the"),
    "shifted rows": (
        logs.items().set_column(0, "item_id", [np.roll(logs.items()["item_id"], 1)]),
        "item scores: the items' scores correlate",
    ),
}


@pytest.mark.parametrize("case", BROKEN_TABLES)
def test_refresh_stops_a_broken_table(case, model, tmp_path):
    (table, cause), before = BROKEN_TABLES[case], support.snapshot(tmp_path / "srv")
    pq.write_table(table, tmp_path / "t.parquet")
    assert cause in support.command("refresh", tmp_path / "srv", tmp_path / "t.parquet", status=3)
    assert support.snapshot(tmp_path / "srv") == before


def test_a_run_measures_the_catalogue_that_it_pushes(tmp_path):
    settings = logs.shop_settings(tmp_path, baselines={"ranker": False, "two_tower": False})
    for case, cause in [("in cents", ".*'price' is unseen in 9"), ("one item", "it lacks the")]:
        pq.write_table(BROKEN_TABLES[case][0], tmp_path / "items.parquet")
        with pytest.raises(RejectedError, match=f"catalogue: {cause}"):
            support.run(settings, tmp_path / "out")
    assert not (tmp_path / "out/serving").exists()


def test_a_stored_list_of_files_cant_reach_outside(model, tmp_path):
    srv, victim = tmp_path / "srv", tmp_path / "victim"
    pq.write_table(logs.items(), tmp_path / "items.parquet")
    store.write(f"{victim}/x", "mine")
    # A version that was cut short is removed by the next clean-up.
    stale = shutil.copytree(model / "assets.extra", srv / "pre_ranker/0/assets.extra")
    (stale / "link").symlink_to(victim)
    for file, status in [("../../../victim/x", 2), (f"{victim}/x", 2), ("assets.extra/link/x", 0)]:
        support.edit_json(stale / "release.json", files=[file])
        support.command("refresh", srv, tmp_path / "items.parquet", status=status)
        assert (victim / "x").exists()


def test_push_writes_and_reads_nothing_outside(model, tmp_path):
    (tmp_path / "secret").write_text("mine")
    (model / "variables/extra").symlink_to(tmp_path / "secret")
    assert "is a link out of" in support.command("push", model, "--to", tmp_path / "a/b", status=2)
    (model / "variables/extra").unlink()
    support.edit_json(model / "assets.extra/release.json", name="../x")
    assert "name" in support.command("push", model, "--to", tmp_path / "a/b", status=2)
    assert not (tmp_path / "a").exists()


NETWORK = """
import pathlib, tf_keras as k
pathlib.Path(__file__).with_suffix(".ran").touch()
def build():
    dense = [k.layers.Dense(units, "relu") for units in (128, 64)]
    return k.Sequential([k.layers.Flatten(), *dense, k.layers.Dense(1)])
"""


def test_only_code_that_the_user_names_is_run(tmp_path):
    for name in ("theirs", "mine"):
        (tmp_path / f"{name}.py").write_text(NETWORK)
    settings = logs.shop_settings(tmp_path, baselines={"ranker": False, "two_tower": False})
    settings["serving"] = {"path": str(tmp_path / "srv")}
    support.run(settings | {"model": {"network": f"{tmp_path}/theirs.py:build"}}, tmp_path / "a")
    (tmp_path / "theirs.ran").unlink()
    daily = {"select": {"from": f"{tmp_path}/a/selection.json"}, "fine_tune": {"from_live": True}}
    support.steps(settings | daily, tmp_path / "b", "FineTuner")
    refresh = ["refresh", tmp_path / "srv", tmp_path / "items.parquet"]
    assert "--network" in support.command(*refresh, status=2)
    support.command(*refresh, "--network", f"{tmp_path}/mine.py:build")
    assert [path.name for path in tmp_path.glob("*.ran")] == ["mine.ran"]


@pytest.mark.parametrize("op", ["WriteFile", "SaveV2", "ReadFile"])
def test_a_graph_that_touches_files_is_not_run(op, model, tmp_path):
    inner, made = tf.saved_model.load(str(model)), str(tmp_path / "made")
    rank = inner.signatures["rank"]
    touch = {
        "WriteFile": lambda: tf.io.write_file(made, "x"),
        "SaveV2": lambda: tf.raw_ops.SaveV2(
            prefix=made, tensor_names=["x"], shape_and_slices=[""], tensors=[tf.ones(1)]
        ),
        "ReadFile": lambda: tf.io.read_file(f"{model}/fingerprint.pb"),
    }[op]

    @tf.function(autograph=False)
    def signature(**tensors):
        with tf.control_dependencies([touch()]):
            return rank(**tensors)

    traced = signature.get_concrete_function(**rank.structured_input_signature[1])
    tf.saved_model.save(inner, str(model), {"rank": traced})
    pq.write_table(logs.shop(requests=5), tmp_path / "rows.parquet")
    scoring = ["score", model, tmp_path / "rows.parquet", "-o", tmp_path / "scores.csv"]
    assert f"its graph has {op!r}" in support.command(*scoring, status=2)
    assert not list(tmp_path.glob("made*"))
