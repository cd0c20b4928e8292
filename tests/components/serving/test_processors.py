"""Empty sides, with oneDNN on and off. Under oneDNN a product over nothing aborts the process."""

import os
import subprocess
import sys

import pytest

from tests import support

SCRIPT = """
import pathlib, sys
import numpy as np, pyarrow.parquet as pq, tensorflow as tf
from fscd.schemas.errors import RejectedError
from tests import logs, support

folder = pathlib.Path(sys.argv[1])
# No sides and no requests, so the user's side is empty.
settings = logs.planted_settings(folder, rows=3000, fields=None, baselines={})
assert support.run(settings, folder / "plain").metrics.status == "pushed"

# No signal, so every gate closes.
noise = {"fields": ["noise_0", "noise_1"], "gate": {"cost_weight": 1}, "train": {"patience": 9}}
try:
    support.run(settings | noise, folder / "noise")
    raise AssertionError("a model of noise was pushed")
except RejectedError:
    pass

# Every field is in the catalogue, and a request may have no candidates.
only_items = {"fields": {"price": {"side": "item"}}, "select": {"top_k": 1}, "baselines": {}}
result = support.run(logs.shop_settings(folder, **only_items), folder / "items")
model = tf.saved_model.load(result.saved_model)
for shape in [(1, 0), (0, 0), (0, 3)]:
    assert model.signatures["rank"](price=tf.zeros(shape))["score"].shape == shape
    assert model.signatures["rank_catalogue"](item_id=tf.fill(shape, ""))["score"].shape == shape
"""


@pytest.mark.parametrize("onednn", ["1", "0"])
def test_a_run_ends_well_with_any_side_empty(onednn, tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT, tmp_path],
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": onednn},
        cwd=support.ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
