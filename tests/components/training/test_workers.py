"""Training on two workers, on loopback, and on two devices of one machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fscd.pipeline import Result
from tests import logs, support


def test_two_workers_learn_what_one_does(tmp_path):
    # With all fields the table has more rows than a batch has ids, and with the selected ones
    # fewer, so both of its update rules run.
    train = {"batch_size": 128, "max_epochs": 4}
    settings = logs.planted_settings(tmp_path, train=train)
    config = support.write_config(settings, tmp_path / "config.yaml")
    cluster = {"worker": [f"127.0.0.1:{port}" for port in support.free_ports(2)]}
    workers = [
        subprocess.Popen(
            [support.FSCD, "run", config, "--output", tmp_path / "two"],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": index}}
                )
            },
        )
        for index in range(2)
    ]
    try:
        assert [worker.wait(400) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    one, two = support.run(settings, tmp_path / "one"), Result.load(tmp_path / "two")
    assert set(two.selected) == logs.PLANTED_TRUTH
    first_rounds = [
        json.loads(Path(support.step_folder(run, "Trainer"), "gates.json").read_text())["history"][
            0
        ]
        for run in (one, two)
    ]
    for key in ("train_loss", "validation_loss", "keep_probabilities"):
        assert first_rounds[1][key] == pytest.approx(first_rounds[0][key], abs=2e-3)
    assert two.metrics.pre_ranker.auc == pytest.approx(one.metrics.pre_ranker.auc, abs=2e-3)


TWO_DEVICES = """
import numpy as np, tensorflow as tf
[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from tests.models.test_training import *

def losses(strategy, batch_size):
    with strategy.scope():
        settings = Training(batch_size=batch_size, max_epochs=1)
        history = fit(gated_model(), held_out_lessons(), [feed(10)], settings, 0, gating=Gating())
    return [[entry.train_loss, entry.validation_loss] for entry in history[:2]]

mirrored = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
for batch_size in (4, 32):
    one = losses(tf.distribute.get_strategy(), batch_size)
    two = losses(mirrored, batch_size)
    np.testing.assert_allclose(two, one, atol=1e-3)
"""


def test_two_devices_take_the_steps_that_one_does():
    done = subprocess.run(
        [sys.executable, "-c", TWO_DEVICES], cwd=support.ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
