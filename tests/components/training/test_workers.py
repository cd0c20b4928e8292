"""Training on two workers, on loopback, and on two devices of one machine."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from fscd.pipeline import Result
from fscd.pipeline.runners import call, workers
from fscd.schemas.cluster import Cluster
from fscd.schemas.errors import RunError
from fscd.schemas.job import Job
from tests import logs, support


def test_two_workers_learn_what_one_does(tmp_path):
    # With all fields the table has more rows than a batch has ids, and with the selected ones
    # fewer, so both of its update rules run.
    train = {"batch_size": 128, "max_epochs": 4}
    settings = logs.planted_settings(tmp_path, train=train)
    config = support.write_config(settings, tmp_path / "config.yaml")
    cluster = {"worker": [f"127.0.0.1:{port}" for port in support.free_ports(2)]}
    processes = [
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
        assert [worker.wait(400) for worker in processes] == [0, 0]
    finally:
        for worker in processes:
            worker.kill()
    one, two = support.run(settings, tmp_path / "one"), Result.load(tmp_path / "two")
    assert set(two.selected) == logs.PLANTED_TRUTH
    assert two.metrics.pre_ranker.auc == pytest.approx(one.metrics.pre_ranker.auc, abs=5e-3)


def idle_job(work):
    return Job(
        step="Trainer",
        function=f"{__name__}:note_gpu_growth",
        settings={},
        work=str(work),
        out=str(work / "out"),
        inputs={},
        token="",
    )


def note_gpu_growth(out: str) -> None:
    Path(out).write_text(os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH", ""))


def test_a_step_takes_gpu_memory_only_as_it_needs_it(tmp_path, monkeypatch):
    monkeypatch.delenv("TF_FORCE_GPU_ALLOW_GROWTH", raising=False)
    call.call(idle_job(tmp_path))
    assert (tmp_path / "out").read_text() == "true"


def test_neither_a_worker_nor_the_chief_waits_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(workers, "_POLL_SECONDS", 0.01)
    chief, worker = Cluster(size=2), Cluster(size=2, rank=1)
    with pytest.raises(RunError, match="Worker 1 did not join"):
        workers.run_together(idle_job(tmp_path), chief)
    # The ticket that this left is not run, since its chief is gone.
    with pytest.raises(RunError, match="The chief gave no sign"):
        workers.serve(str(tmp_path), worker)
    with workers.leading(str(tmp_path), chief):
        assert not (tmp_path / "tickets/1").exists()
    workers.serve(str(tmp_path), worker)  # It starts after the chief has finished.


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
