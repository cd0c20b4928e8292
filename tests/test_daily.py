"""Launch, daily retraining and rollback."""

import shutil

import numpy as np
import pyarrow as pa
import pytest

from fscd.components import releases, validator
from fscd.components.io import registry, store
from fscd.components.io.registry import Registry
from fscd.components.io.weights import load_model
from fscd.schemas.artifacts import SOURCE, Examples, Rates
from fscd.schemas.deployment import Serving
from fscd.schemas.errors import InputError, RejectedError
from fscd.schemas.results import DataSummary
from tests import logs, support


def settings_for(folder, **more):
    data = {"path": str(folder / "log"), "label": "click", "split": {"column": "date"}}
    return {
        "data": data,
        "select": {"top_k": 3},
        "baselines": {"ranker": False, "two_tower": False},
    } | more


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    """A full run on five days."""
    folder = tmp_path_factory.mktemp("reviewed")
    for day in range(1, 6):
        logs.write_day(folder / "log", day)
    return support.run(settings_for(folder), folder / "out")


@pytest.fixture
def launched(reviewed, tmp_path):
    """The log, a serving folder with the reviewed model, and the daily job's settings."""
    shutil.copytree(f"{reviewed.output}/../log", tmp_path / "log")
    releases.push(reviewed.output, str(tmp_path / "live"))
    frozen = {"from": f"{reviewed.output}/selection.json"}
    return settings_for(tmp_path, select=frozen, serving={"path": str(tmp_path / "live")})


def served(folder):
    """What TF Serving would load for the name `pre_ranker`: the highest number."""
    newest = max((folder / "live/pre_ranker").iterdir(), key=lambda path: int(path.name))
    return int(newest.name), registry.model_id(str(newest))


def test_five_days_with_drift_a_broken_column_and_a_rollback(reviewed, launched, tmp_path):
    daily = launched | {"fine_tune": {"from_live": True, "through_newest": True}}
    assert served(tmp_path) == (1, registry.model_id(reviewed.saved_model))

    def run_day(number, table=None):
        logs.write_day(tmp_path / "log", number, table)
        return support.run(daily, tmp_path / "daily")

    monday = run_day(6)
    monday_model = registry.model_id(monday.saved_model)
    assert served(tmp_path) == (2, monday_model)
    assert monday.selected == reviewed.selected
    assert set(monday.metrics.seconds) == {
        "ExampleGen",
        "Transform",
        "Selector",
        "FineTuner",
        "Evaluator",
        "Validator",
        "Pusher",
    }
    assert "noise" not in store.load(Examples, support.step_folder(monday, "ExampleGen")).columns
    assert monday.metrics.measured == "the model before it trained on the newest rows"
    assert (
        monday.metrics.checks[-1].passed
        and "on 3,000 rows new to both" in monday.metrics.checks[-1].detail
    )
    again = support.run(daily, tmp_path / "daily")
    assert (again.metrics.status, again.metrics.seconds["FineTuner"]) == (
        "unchanged",
        monday.metrics.seconds["FineTuner"],
    )

    broken = (
        logs.day(7).drop_columns("quality").append_column("quality", pa.nulls(3000, pa.float64()))
    )
    with pytest.raises(
        RejectedError, match=r"missing rates: 'quality' is missing in 100.0% of test rows"
    ):
        run_day(7, broken)
    assert served(tmp_path) == (2, monday_model)
    assert registry.model_id(registry.find_model(str(tmp_path / "daily"))) == monday_model

    logs.write_day(tmp_path / "log", 7)
    wednesday = run_day(8)
    assert served(tmp_path) == (3, registry.model_id(wednesday.saved_model))
    assert "The log changed, from 18,000 rows to 24,000." in wednesday.metrics.changes
    assert (
        "pre_ranker/4 is live, as a copy of version 2"
        in support.fscd("rollback", tmp_path / "live").stdout
    )
    assert served(tmp_path) == (4, monday_model)

    thursday = run_day(9)
    assert (thursday.metrics.status, served(tmp_path)) == ("held", (4, monday_model))
    support.fscd("push", tmp_path / "daily", "--to", tmp_path / "live")
    assert served(tmp_path) == (5, registry.model_id(thursday.saved_model))

    friday = run_day(10)
    assert served(tmp_path) == (6, registry.model_id(friday.saved_model))
    assert friday.metrics.pre_ranker.auc > 0.75
    assert not list((tmp_path / "daily").glob("held/*"))
    assert len(list((tmp_path / "daily").glob("fscd-work/steps/ExampleGen/*"))) == 3
    assert [version.number for version in Registry(str(tmp_path / "live")).versions()] == [
        2,
        3,
        4,
        5,
        6,
    ]


def test_the_job_starts_from_the_live_weights(reviewed, launched, tmp_path):
    logs.write_day(tmp_path / "log", 6)
    frozen_still = {"learning_rate": 1e-9, "embedding_learning_rate": 1e-9}
    result = support.run(
        launched
        | {
            "fine_tune": {"from_live": True},
            "train": frozen_still,
            "serving": launched["serving"] | {"auc_margin": 0.02},
        },
        tmp_path / "daily",
    )
    old, new = (load_model(f"{run.saved_model}/{SOURCE}") for run in (reviewed, result))
    rows = [
        dict(zip(m.encoding.fields[0].keys, m.arrays()[0][2:], strict=False)) for m in (old, new)
    ]
    assert old.encoding.fields[0].keys != new.encoding.fields[0].keys
    assert all(rows[1][key] == pytest.approx(row, abs=1e-5) for key, row in rows[0].items())


def test_a_worse_model_and_a_short_day_are_rejected(launched, tmp_path):
    logs.write_day(tmp_path / "log", 6, logs.day(6)[:1000])
    with pytest.raises(RejectedError) as rejection:
        support.run(launched | {"encoding": {"buckets": 2, "max_keys": 5}}, tmp_path / "daily")
    assert "against the live model: AUC is" in str(rejection.value)
    assert "1,000 rows on the newest day against 3,000" in str(rejection.value)
    assert "unseen rates: 'ad_id' is unseen" in str(rejection.value)
    assert served(tmp_path)[0] == 1


def test_other_inputs_get_another_name_and_may_trade_quality_for_cost(launched, tmp_path):
    result = support.run(launched | {"select": {"top_k": 1}}, tmp_path / "cheaper")
    assert result.metrics.live.startswith("pre_ranker-") and result.metrics.live.endswith("/2")
    assert "The fields differ, so this only informs" in result.metrics.checks[-1].detail
    assert served(tmp_path)[0] == 1
    assert (tmp_path / "live/models.config").read_text().count("base_path") == 2
    assert (
        "Move its callers back to pre_ranker." in support.fscd("rollback", tmp_path / "live").stdout
    )


def test_calibration_allows_for_chance():
    def passes(rows, score):
        scored = {
            "label": np.arange(rows) % 10 == 0,
            "weight": np.ones(rows),
            "pre_ranker": np.full(rows, score),
        }
        return validator._calibration(scored, Serving()).passed

    assert [
        passes(100_000, 0.12),
        passes(100_000, 0.14),
        passes(100_000, 0.07),
        passes(100, 0.14),
    ] == [True, False, False, True]


def test_a_sparse_field_that_loses_all_its_values_is_caught():
    data = DataSummary(
        split_by="time",
        split_key="",
        rows={"test": 5000},
        base_rates={},
        rates={"f": Rates(missing=1, unseen=0)},
    )
    missing, unseen = validator._rates(data, {"f": Rates(missing=0.95, unseen=0)}, Serving())
    assert (missing.passed, unseen.passed) == (False, True)


def test_clean_up_and_pushes_leave_other_peoples_files_alone(reviewed, tmp_path):
    theirs = ["pre_ranker/7/saved_model.pb", "models.config", "notes.txt"]
    for name in theirs:
        store.write(f"{tmp_path}/{name}", "theirs")
    first = releases.push(reviewed.output, str(tmp_path))
    assert (first.name != "pre_ranker", first.number) == (True, 8)
    assert releases.push(reviewed.output, str(tmp_path)).number == 8
    with pytest.raises(InputError, match="has no earlier version"):
        releases.rollback(str(tmp_path))

    theirs.append(f"{first}/assets.extra/approval.txt")
    store.write(f"{tmp_path}/{theirs[-1]}", "theirs")
    for _ in range(3):
        releases.rollback(str(tmp_path), 8)
    Registry(str(tmp_path)).prune(keep=2)
    assert [version.number for version in Registry(str(tmp_path)).versions()] == [10, 11]
    assert store.files(first.folder) == ["assets.extra/approval.txt"]
    assert {(tmp_path / name).read_text() for name in theirs} == {"theirs"}
