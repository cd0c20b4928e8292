"""How often the Validator rejects a healthy daily retrain, when a day has only 400 rows.

Each trial simulates eight new days after those of the live model, retrains on them from nothing,
and puts the result through every check.
"""

import datetime
import tempfile
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl import app, flags

from benchmarks.common import NO_BASELINES, Run
from fscd.schemas.results import Blessing

TRIALS = flags.DEFINE_integer("trials", 200, "How many retrains.")

_DAYS, _REQUESTS, _SHOWN = 8, 50, 8


def write_log(path: str, first_day: int, seed: int) -> None:
    random, request = np.random.default_rng(seed), np.arange(_DAYS * _REQUESTS).repeat(_SHOWN)
    mood, unknown = random.normal(size=(2, _DAYS * _REQUESTS))[:, request]
    ad, quality = random.integers(0, 20, len(request)), random.normal(size=len(request))
    logit = -1 + 0.5 * mood + 0.3 * unknown + 0.7 * np.sin(ad) + 0.8 * quality
    start = datetime.date(2024, 1, 1) + datetime.timedelta(first_day)
    days = pa.array([start + datetime.timedelta(day) for day in range(_DAYS)])
    columns = {
        "request": request,
        "date": days.take(request // _REQUESTS),
        "mood": mood,
        "ad_id": ad,
    }
    click = random.logistic(size=len(request)) < logit
    pq.write_table(pa.table(columns | {"quality": quality, "click": click}), path)


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        data = {"path": f"{folder}/log.parquet", "label": "click", "request": "request"}
        settings = {
            "data": data | {"split": {"column": "date"}},
            "serving": {"path": f"{folder}/live"},
        }
        write_log(data["path"], 0, seed=0)
        first = Run.of(
            "retrains", "Pusher", select={"top_k": 3}, baselines=NO_BASELINES, **settings
        )
        frozen, rejected = {"from": f"{first.folders['Pusher']}/selection.json"}, []
        for trial in range(1, TRIALS.value + 1):
            write_log(data["path"], _DAYS, seed=trial)
            run = Run.of("retrains-daily", "Validator", select=frozen, seed=trial, **settings)
            checks = run.load(Blessing, "Validator").checks
            assert "rows new to both" in checks[-1].detail
            if failed := [check.name for check in checks if check.passed is False]:
                rejected.append(", ".join(failed))
    print(f"{len(rejected)} of {TRIALS.value} were rejected: {dict(Counter(rejected))}")


if __name__ == "__main__":
    app.run(main)
