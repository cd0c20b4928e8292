"""Kills, interrupts, full disks and second runs, through the real command and both runners."""

import contextlib
import json
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from fscd.components.io import beam, shuffle, store
from fscd.components.release import bundles
from fscd.components.release.registry import Registry
from fscd.pipeline import Result
from fscd.pipeline.api import default_runner
from fscd.pipeline.cache import workspace
from fscd.schemas.artifacts import EXTRA
from fscd.schemas.errors import InputError
from fscd.schemas.results import Release
from tests import logs, support


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """Settings, and an output folder whose model is live in a serving folder."""
    folder = tmp_path_factory.mktemp("faults")
    serving = {"path": str(folder / "live"), "auc_margin": 0.1, "keep": 2}
    settings = logs.planted_settings(folder, rows=4000, serving=serving)
    support.run(settings, folder / "out")
    return settings, folder


def start(settings, folder, runner=None, **options):
    config = support.write_config(settings, folder / "config.yaml")
    command = [
        support.FSCD,
        "run",
        config,
        "--output",
        folder / "out",
        "--runner",
        runner or default_runner(),
    ]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def assert_nothing_is_lost(folder):
    """Every version that a server can see is whole, and so is the model that the results name."""
    result = Result.load(folder / "out")
    seen = [*folder.glob("live/*/[0-9]*"), result.saved_model]
    assert Registry(str(folder / "live"), "pre_ranker").live()
    for version in map(str, seen):
        if store.exists(f"{version}/saved_model.pb"):
            assert bundles.model_id(version) == store.load(Release, f"{version}/{EXTRA}").model
    assert store.exists(f"{result.saved_model}/saved_model.pb")
    kept = json.loads(store.read(f"{result.saved_model}/{EXTRA}/metrics.json"))
    assert kept["pre_ranker"]["auc"] == result.metrics.pre_ranker.auc


def wait_until_free(folder):
    for _ in range(100):
        try:
            return workspace.Workspace(str(folder / "out")).refuse_if_busy()
        except InputError:
            time.sleep(0.1)
    pytest.fail("a step outlived its run")


def test_twenty_kills_at_random_moments_lose_nothing(live):
    settings, folder = live
    chance, seed, finished = random.Random(0), 1, set()
    for kill in range(20):
        process = start(settings | {"seed": seed}, folder, "kfp" if kill % 4 == 3 else None)
        # Timing from a step's end spreads the kills over the steps, on a machine of any speed.
        for line in process.stdout:
            step = line.split()[1] if line.startswith("✓") else None
            if step and "reused" not in line:
                assert (seed, step) not in finished or step in ("Validator", "Pusher")
                finished.add((seed, step))
                if step == "Validator" or chance.random() < 0.6:
                    break
        time.sleep(chance.uniform(0, 0.7))
        process.kill()
        process.communicate()
        wait_until_free(folder)
        assert_nothing_is_lost(folder)
        seed += Result.load(folder / "out").metrics.settings["seed"] == seed
    assert {"Trainer", "Selector", "FineTuner", "Evaluator", "Validator"} <= {
        step for _, step in finished
    }
    assert start(settings | {"seed": seed + 1}, folder).wait() == 0
    if default_runner() == "tfx":
        assert_the_metadata_is_true(folder)


def assert_the_metadata_is_true(folder):
    """After many runs, ML Metadata calls live only what is there."""
    import ml_metadata

    connection = ml_metadata.proto.ConnectionConfig()
    connection.sqlite.filename_uri = str(folder / "out/fscd-work/tfx/metadata.db")
    records = ml_metadata.MetadataStore(connection)
    assert all(store.files(own.uri) for own in records.get_artifacts() if own.state == own.LIVE)
    blessings = records.get_artifacts_by_type("ModelBlessing")
    assert len({own.uri for own in blessings}) == len(blessings)
    assert {own.state for own in blessings} == {blessings[0].LIVE, blessings[0].DELETED}
    newest = max(records.get_artifacts_by_type("PushedModel"), key=lambda own: own.id)
    assert newest.uri == Registry(str(folder / "live"), "pre_ranker").live().folder


def test_a_failure_at_any_write_of_the_pusher_loses_nothing(live, monkeypatch):
    settings, folder = live
    jobs = support.steps(settings | {"seed": 50}, folder / "out", "Validator")
    [job] = (folder / "out/fscd-work/jobs").glob("Pusher-*")
    monkeypatch.setattr("fscd.components.report.page.render", lambda *_: "")
    allowed = left = 0

    def failing(write):
        def counted(*arguments):
            nonlocal left
            if (left := left - 1) < 0:
                raise OSError("No space left on device")
            return write(*arguments)

        return counted

    monkeypatch.setattr(store, "write", failing(store.write))
    monkeypatch.setattr(store, "copy", failing(store.copy))
    while True:
        left = allowed = allowed + 1
        try:
            support.execute(str(job))
            break
        except OSError:
            assert_nothing_is_lost(folder)
    assert allowed > 15
    assert Registry(str(folder / "live"), "pre_ranker").live().release.model == bundles.model_id(
        f"{jobs['FineTuner'].out}/Format-Serving"
    )


def test_a_second_run_is_refused_and_ctrl_c_ends_the_first(live):
    settings, folder = live
    # A shell's background jobs ignore SIGINT, and would pass that on.
    first = start(
        settings | {"seed": 60},
        folder,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    next(line for line in first.stdout if line.startswith("✓"))
    _, refusal = start(settings, folder).communicate()
    assert "Another run, or a step of one, is still using" in refusal
    first.send_signal(signal.SIGINT)
    assert (first.communicate()[1], first.returncode) == (
        "fscd: interrupted. The next run goes on from here.\n",
        130,
    )
    assert_nothing_is_lost(folder)


def test_a_step_that_outlived_its_run_keeps_others_out(live):
    settings, folder = live
    with (
        workspace.step_lock(str(folder / "out/fscd-work"), "Trainer"),
        pytest.raises(InputError, match="Another run"),
    ):
        support.run(settings, folder / "out")


def test_a_disk_that_takes_no_more_gives_a_message(live):
    settings, folder = live
    process = start(
        settings | {"seed": 70},
        folder,
        "kfp",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**17, 2**17)),
    )
    error = process.communicate()[1]
    assert (process.returncode, "Traceback" in error) == (1, False)
    assert "Trainer failed" in error and "File too large" in error
    assert_nothing_is_lost(folder)


def test_bundles_that_run_twice_and_die_half_way_change_nothing(tmp_path, monkeypatch):
    """After each bundle, a second attempt starts every file that it wrote, and is killed."""
    pq.write_table(logs.planted(rows=600), log := tmp_path / "log.parquet")
    monkeypatch.setattr(shuffle, "RANGE_CELLS", 2**12)
    once = support.prepare(log, tmp_path / "once")
    writer, guarded, attempts = store.writer, beam._guarded, []

    @contextlib.contextmanager
    def then_cut_short(uri):
        with writer(uri) as file:
            yield file
        attempts.append(attempt := writer(uri))  # It is never left, as after a kill.
        attempt.__enter__().write(b"half")

    def twice(*arguments):
        guarded(*arguments)
        return guarded(*arguments)

    monkeypatch.setattr(store, "writer", then_cut_short)
    monkeypatch.setattr(beam, "_guarded", twice)
    again = support.prepare(log, tmp_path / "twice")
    assert attempts and support.encoded_rows(again) == support.encoded_rows(once)
    workspace.seal(again, "token", {})
    assert not list(Path(again).rglob(".fscd-*"))
