"""Launch, daily retraining and rollback."""

import getpass
import shlex
import shutil

import numpy as np
import pyarrow as pa
import pytest

from fscd.components.io import store
from fscd.components.io.weights import load_model
from fscd.components.release import bundles, registry, releases
from fscd.components.release.registry import Registry
from fscd.pipeline import Result
from fscd.schemas.artifacts import SOURCE, Examples
from fscd.schemas.errors import InputError, RejectedError
from tests import logs, support


def settings_for(folder, **more):
    data = {"path": str(folder / "log"), "label": "click", "split": {"column": "date"}}
    return {
        "data": data,
        "select": {"top_k": 3},
        "model": {"width": 4, "hidden": [32, 16]},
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
    return int(newest.name), bundles.model_id(str(newest))


def test_five_days_with_drift_a_broken_column_and_a_rollback(reviewed, launched, tmp_path):
    daily = launched | {"fine_tune": {"from_live": True, "through_newest": True}}
    assert served(tmp_path) == (1, bundles.model_id(reviewed.saved_model))

    def run_day(number, table=None):
        logs.write_day(tmp_path / "log", number, table)
        return support.run(daily, tmp_path / "daily")

    monday = run_day(6)
    monday_model = bundles.model_id(monday.saved_model)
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
    assert bundles.model_id(registry.find_model(str(tmp_path / "daily"))) == monday_model

    logs.write_day(tmp_path / "log", 7)
    wednesday = run_day(8)
    assert served(tmp_path) == (3, bundles.model_id(wednesday.saved_model))
    assert "The log changed, from 18,000 rows to 24,000." in wednesday.metrics.changes
    assert (
        "pre_ranker/4 is live, as a copy of version 2"
        in support.fscd("rollback", tmp_path / "live").stdout
    )
    assert served(tmp_path) == (4, monday_model)

    thursday = run_day(9)
    assert (thursday.metrics.status, served(tmp_path)) == ("held", (4, monday_model))
    support.fscd("push", tmp_path / "daily", "--to", tmp_path / "live")
    assert served(tmp_path) == (5, bundles.model_id(thursday.saved_model))

    friday = run_day(10)
    assert served(tmp_path) == (6, bundles.model_id(friday.saved_model))
    assert friday.metrics.pre_ranker.auc > 0.75
    assert not list((tmp_path / "daily").glob("held/*"))
    assert len(list((tmp_path / "daily").glob("fscd-work/steps/ExampleGen/*"))) == 3
    assert [
        version.number for version in Registry(str(tmp_path / "live"), "pre_ranker").versions()
    ] == [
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
    tables = [(m.encoding.fields[0].keys, m.arrays()["embedding/ad_id"][2:]) for m in (old, new)]
    rows = [dict(zip(*table, strict=True)) for table in tables]
    assert old.encoding.fields[0].keys != new.encoding.fields[0].keys
    assert all(rows[1][key] == pytest.approx(row, abs=1e-5) for key, row in rows[0].items())


def test_a_worse_model_and_a_short_day_are_rejected(launched, tmp_path):
    logs.write_day(tmp_path / "log", 6, logs.day(6)[:1400])
    with pytest.raises(RejectedError) as rejection:
        support.run(launched | {"encoding": {"buckets": 2, "max_keys": 5}}, tmp_path / "daily")
    assert "against the live model: AUC is" in str(rejection.value)
    assert "1,400 rows on the newest day against 3,000" in str(rejection.value)
    assert "unseen rates: 'ad_id' is unseen" in str(rejection.value)
    assert served(tmp_path)[0] == 1


def test_other_inputs_get_another_name_and_may_trade_some_quality_for_cost(launched, tmp_path):
    result = support.run(launched | {"select": {"top_k": 2}}, tmp_path / "cheaper")
    assert result.metrics.live.startswith("pre_ranker-") and result.metrics.live.endswith("/2")
    assert served(tmp_path)[0] == 1
    assert (tmp_path / "live/models.config").read_text().count("base_path") == 2
    assert (
        "Move its callers back to pre_ranker." in support.fscd("rollback", tmp_path / "live").stdout
    )


def test_a_collapse_is_rejected_on_other_fields_too_until_someone_overrules_it(launched, tmp_path):
    weak = launched | {"select": {"top_k": 1, "keep": ["place"]}}
    before = support.snapshot(tmp_path / "live")
    with pytest.raises(RejectedError, match="against the live model: AUC is") as rejection:
        support.run(weak, tmp_path / "weak")
    assert support.snapshot(tmp_path / "live") == before

    words = shlex.split(str(rejection.value).rpartition("all the same: fscd ")[2])
    assert "against the live model" in support.command(*words[:4], status=3)
    assert "go together" in support.command(*words[:-2], status=2)
    assert support.snapshot(tmp_path / "live") == before
    support.command(*words[:-1], "the feature store is down")
    [record] = Registry(str(tmp_path / "live"), "pre_ranker").live().release.overrulings
    assert (record.reason, record.user) == ("the feature store is down", getpass.getuser())
    assert [check.name for check in record.checks] == ["against the live model"]
    assert support.run(weak, tmp_path / "weak").metrics.status == "unchanged"


@pytest.mark.parametrize("work_folder", ["kept", "deleted"])
def test_push_compares_with_the_live_model(work_folder, launched, tmp_path):
    support.run(settings_for(tmp_path, select={"top_k": 1, "keep": ["place"]}), tmp_path / "weak")
    if work_folder == "deleted":
        shutil.rmtree(tmp_path / "weak/fscd-work")
    said = support.command("push", tmp_path / "weak", "--to", tmp_path / "live", status=3)
    assert {"kept": "rows new to both", "deleted": "each on its own test rows"}[work_folder] in said
    assert [path.name for path in (tmp_path / "live").glob("pre_ranker*")] == ["pre_ranker"]


def test_two_runs_at_once_are_checked_against_each_other(launched, tmp_path):
    shared = {"serving": {"path": str(tmp_path / "shared")}}
    selections = {"good": launched["select"], "weak": {"top_k": 1, "keep": ["place"]}}
    selections["fair"] = {"top_k": 2}
    for name, select in selections.items():
        support.steps(launched | shared | {"select": select}, tmp_path / name, "Validator")

    def push(name):
        [job] = (tmp_path / name / "fscd-work/jobs").glob("Pusher-*")
        support.execute(str(job))
        return Result.load(tmp_path / name).metrics

    assert push("good").live == "pre_ranker/1"
    with pytest.raises(RejectedError, match="against the live model"):
        push("weak")
    assert push("fair").live.endswith("/2")


def without_clicks(table, share):
    lost = np.random.default_rng(0).random(len(table)) < share
    return table.drop_columns("click").append_column("click", [table["click"].to_numpy() * ~lost])


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (without_clicks(logs.day(6), 0.9), "on the validation rows, it predicts"),
        (
            logs.day(6).set_column(1, "quality", pa.nulls(3000, pa.float64())),
            "in the validation split, 'quality' is missing in 100.0%",
        ),
    ],
    ids=["lost clicks", "lost column"],
)
def test_a_day_that_was_rejected_is_not_trained_on_the_next_night(table, cause, launched, tmp_path):
    logs.write_day(tmp_path / "log", 6, table)
    logs.write_day(tmp_path / "log", 7)
    with pytest.raises(RejectedError, match=f"newest rows: .*{cause}"):
        support.run(launched | {"fine_tune": {"through_newest": True}}, tmp_path / "daily")
    assert served(tmp_path)[0] == 1


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (without_clicks(logs.day(6), 0.6), "calibration: it predicts 2"),
        (logs.day(6)[:50], "test size: 50 test rows"),
    ],
    ids=["lost clicks", "short day"],
)
def test_a_first_version_is_checked_too(table, cause, launched, tmp_path):
    logs.write_day(tmp_path / "log", 6, table)
    with pytest.raises(RejectedError, match=cause):
        support.run(launched | {"serving": {}}, tmp_path / "first")
    assert not (tmp_path / "first/serving").exists()


def test_a_good_auc_with_no_order_within_requests_is_rejected(tmp_path):
    for number in range(1, 6):
        random, request = np.random.default_rng(number), np.arange(4000) // 8
        mood, price = random.normal(size=500)[request], random.normal(size=4000)
        logit = 2 * mood + (0.4 if number < 5 else -0.4) * price
        columns = {"request": request + 500 * number, "mood": mood, "price": price}
        table = pa.table(columns | {"click": logs.clicks(random, logit)})
        logs.write_day(tmp_path / "log", number, table)
    settings = settings_for(tmp_path, select={"top_k": 2})
    settings["data"]["request"] = "request"
    with pytest.raises(RejectedError, match=r"pushed.\n  order within a request: .* is 0.4"):
        support.run(settings, tmp_path / "out")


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
    Registry(str(tmp_path), "pre_ranker").prune(keep=2)
    assert [version.number for version in Registry(str(tmp_path), "pre_ranker").versions()] == [
        10,
        11,
    ]
    assert store.files(first.folder) == ["assets.extra/approval.txt"]
    assert {(tmp_path / name).read_text() for name in theirs} == {"theirs"}
