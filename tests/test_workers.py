"""Training on two workers, on loopback."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from fscd.pipeline import Result
from tests import logs, support


def test_two_workers_learn_what_one_does(tmp_path):
    # The table is larger than a batch's ids with all fields, and smaller with the selected ones,
    # so both of its update rules run.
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
