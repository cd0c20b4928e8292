"""What is reused, and what is run again."""

import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from fscd.components.io import store
from fscd.pipeline import RunError, load_config, run
from fscd.pipeline.cache import plan
from fscd.pipeline.cache.workspace import intact_token
from fscd.schemas.errors import InputError
from fscd.schemas.job import Job
from tests import logs, support

TRAINED = ["Trainer", "Selector", "FineTuner", "Evaluator"]
PREPARED = ["ExampleGen", "Transform", "Preflight"]


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reruns")
    settings = logs.planted_settings(folder, rows=4000)
    return settings, folder / "out", support.steps(settings, folder / "out")


def to_run(settings, output):
    jobs = [
        store.load_file(Job, path)
        for path in plan.plan(load_config(settings), str(output)).values()
    ]
    return [job.step for job in jobs if intact_token(job.out) != job.token][:-2]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"serving": {"keep": 9}, "beam": ["--direct_num_workers=1"]}, []),
        ({"select": {"top_k": 3}}, ["Preflight", *TRAINED[1:]]),
        ({"seed": 1}, TRAINED),
        (
            {
                "fields": logs.PLANTED_FIELDS
                | {"dear": {"kind": "numeric", "side": "cross", "compute": 9}}
            },
            ["Preflight", *TRAINED],
        ),
        ({"encoding": {"buckets": 8}}, [*PREPARED[1:], *TRAINED]),
    ],
)
def test_a_setting_reruns_the_steps_that_depend_on_it(done, change, expected):
    assert to_run(done[0] | change, done[1]) == expected


def test_a_file_changed_in_place_reruns_everything_even_with_its_old_size_and_time(done):
    file = Path(done[0]["data"]["path"])
    content, stat = file.read_bytes(), file.stat()
    file.write_bytes(content[:100] + bytes([content[100] ^ 1]) + content[101:])
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert to_run(*done[:2]) == [*PREPARED, *TRAINED]
    file.write_bytes(content)
    assert to_run(*done[:2]) == []


def test_a_log_that_is_half_written_while_it_is_read_is_not_kept(tmp_path):
    settings = logs.planted_settings(tmp_path, rows=4000)
    file, job = (
        Path(settings["data"]["path"]),
        plan.plan(load_config(settings), str(tmp_path / "o")),
    )
    whole = file.read_bytes()
    pq.write_table(logs.planted(rows=4000)[:2000], file)
    with pytest.raises(InputError, match="changed while ExampleGen"):
        support.execute(job["ExampleGen"])
    file.write_bytes(whole)
    assert to_run(settings, tmp_path / "o")[0] == "ExampleGen"


def test_new_code_reruns_every_step(done, monkeypatch):
    fingerprint = store.fingerprint
    monkeypatch.setattr(
        store, "fingerprint", lambda uri: fingerprint(uri) + "!" * uri.endswith("/search.py")
    )
    monkeypatch.setattr(plan, "code_fingerprint", plan.code_fingerprint.__wrapped__)
    assert to_run(*done[:2]) == [*PREPARED, *TRAINED]


def test_an_unchanged_rerun_starts_no_runner(tmp_path, monkeypatch):
    settings = logs.planted_settings(tmp_path, rows=3000)
    support.run(settings, tmp_path / "out")

    def launch(*_):
        raise RunError("launched")

    monkeypatch.setattr("fscd.pipeline.runners.launch.launch", launch)
    assert run(settings, tmp_path / "out").metrics.status == "unchanged"
    for change in [{"serving": {"auc_margin": 0}}, {"seed": 1}]:
        with pytest.raises(RunError, match="launched"):
            run(settings | change, tmp_path / "out")
    shutil.rmtree(tmp_path / "out/serving")
    with pytest.raises(RunError, match="launched"):
        run(settings, tmp_path / "out")


def test_a_damaged_artifact_is_made_again(done):
    settings, output, jobs = done
    Path(jobs["Selector"].out, "selection.json").write_text("{}")
    assert to_run(settings, output) == TRAINED[1:]
    assert set(support.run(settings, output).selected) == logs.PLANTED_TRUTH


def test_after_runs_a_b_a_the_first_model_is_live(done):
    settings, output, _ = done
    first = support.run(settings, output).metrics.pre_ranker.auc
    support.run(settings | {"select": {"top_k": 3}}, output)
    assert "Trainer" not in to_run(settings, output)
    last = support.run(settings, output)
    assert (last.metrics.status, last.metrics.pre_ranker.auc) == ("pushed", first)
    assert "select.top_k went from 3 to 4." in last.metrics.changes
    assert support.run(settings, output).metrics.status == "unchanged"


def test_bad_input_leaves_earlier_results_as_they_were(done, tmp_path):
    settings, output, _ = done

    def results():
        return {
            path: path.read_bytes()
            for path in output.rglob("*")
            if path.is_file() and "fscd-work" not in path.parts
        }

    before = results()
    pq.write_table(
        logs.planted(rows=500).set_column(12, "click", [[0] * 500]), tmp_path / "bad.parquet"
    )
    with pytest.raises(InputError, match="only one class"):
        support.run(
            settings | {"data": {"path": str(tmp_path / "bad.parquet"), "label": "click"}}, output
        )
    assert results() == before
