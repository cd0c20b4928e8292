"""Our components beside stock ones."""

import json
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from fscd.components.evaluation import predictions
from fscd.components.io import store as files_io
from fscd.components.io.weights import runnable
from fscd.components.release import bundles
from fscd.components.serving.inference import Served
from fscd.components.serving.item_table import rebuild
from fscd.pipeline import Result, tfx_pipeline
from fscd.pipeline.cache.plan import code_fingerprint
from fscd.schemas.artifacts import SOURCE
from fscd.schemas.errors import InputError, listing
from fscd.schemas.results import Evaluation
from tests import logs, support

BUILD_TWICE = """
import sys
from own_tfx_pipeline import build, tfx

for pipeline in [build(*sys.argv[1:]), build(*sys.argv[1:])]:
    tfx.orchestration.LocalDagRunner().run(pipeline)
"""


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """The example's folder and its raw log. It is built twice, and then both builds run."""
    pytest.importorskip("tfx")
    folder = tmp_path_factory.mktemp("own")
    (folder / "csv").mkdir()
    log = logs.planted(rows=4000).drop_columns("twin").to_pandas()
    log["dear"] = 100 + 30 * log["dear"]
    for name in ("cheap", "noise_0"):
        log[name] = f"{name} " + log[name].astype(str)
    log.to_csv(folder / "csv/log.csv", index=False)
    command = [sys.executable, "-c", BUILD_TWICE, folder / "csv", "click", folder]
    done = subprocess.run(command, cwd=support.ROOT / "examples", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return folder, pa.Table.from_pandas(log)


def test_the_export_scores_raw_examples_as_they_were_measured(own, tmp_path):
    folder, log = own
    version = min((folder / "serving").iterdir())
    served = Served(str(version))
    [evaluation] = folder.glob("artifacts/FscdEvaluator/evaluation/*")
    measured = predictions.read(str(evaluation))[1]["pre_ranker"]
    kept = sorted(field.name for field in served.inputs.fields)
    raw = support.to_examples(log.select(kept))

    def assert_scores_as_measured(model):
        scores = model.signatures["serving_default"](examples=raw)["score"].numpy()
        assert np.abs(measured[:, None] - scores).min(axis=1).max() < 1e-6

    assert_scores_as_measured(served)
    assert f"takes raw tf.Examples with {listing(kept)}." in served.inputs.notes[0]
    assert len(served.front.tables) == 1  # The vocabulary of `noise_0` stays out.
    assert not files_io.files(f"{version}/assets")

    item_id = next(field for field in served.inputs.fields if field.name == "cheap")
    arguments = (
        runnable(f"{version}/{SOURCE}"),
        served.inputs.but(item_id=item_id.but(name="item", tensor="item")),
        {"item": pa.array([1, 2])},
        str(tmp_path),
    )
    with pytest.raises(InputError, match="Run your TFX pipeline again"):
        rebuild(*arguments)
    rebuild(*arguments, served.front)
    assert_scores_as_measured(Served(str(tmp_path)))


def test_the_example_pipeline(own):
    import ml_metadata as metadata
    from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

    tmp_path, _ = own
    version = min((tmp_path / "serving").iterdir())
    inputs = json.loads((version / "assets.extra/inputs.json").read_text())
    assert {field["name"] for field in inputs["fields"]} == logs.PLANTED_TRUTH
    files = list(tmp_path.glob("artifacts/StatisticsGen/statistics/*/Split-*/FeatureStats.pb"))
    found = [
        DatasetFeatureStatisticsList.FromString(file.read_bytes()).datasets[0] for file in files
    ]
    assert (len(found), sum(split.num_examples for split in found)) == (3, 4000)

    connection = metadata.proto.ConnectionConfig()
    connection.sqlite.filename_uri = str(tmp_path / "metadata.db")
    store = metadata.MetadataStore(connection)
    reads = (metadata.proto.Event.INPUT,)
    waiting, ancestors = (
        [artifact.id for artifact in store.get_artifacts_by_type("PushedModel")],
        set(),
    )
    while waiting:
        makers = [
            e.execution_id for e in store.get_events_by_artifact_ids(waiting) if e.type not in reads
        ]
        waiting = [
            e.artifact_id for e in store.get_events_by_execution_ids(makers) if e.type in reads
        ]
        ancestors |= {
            artifact.uri.split("/")[-3] for artifact in store.get_artifacts_by_id(waiting)
        }
    assert {
        "CsvExampleGen",
        "Transform",
        "FscdExampleGen",
        "FscdTrainer",
        "FscdFineTuner",
        "FscdValidator",
    } <= ancestors

    trainings = store.get_executions_by_type("fscd.pipeline.runners.tfx_dag.FineTuner")
    states = metadata.proto.Execution
    assert [run.last_known_state for run in trainings] == [states.COMPLETE, states.CACHED]
    told = {name: value.string_value for name, value in trainings[0].custom_properties.items()}
    assert json.loads(told["settings"])["seed"] == 0
    assert json.loads(told["fingerprints"])["code"] == code_fingerprint()
    [model] = store.get_artifacts_by_type("Model")
    assert model.custom_properties["model_id"].string_value == bundles.model_id(str(version))
    [evaluation] = store.get_artifacts_by_type("ModelEvaluation")
    assert evaluation.custom_properties["pre_ranker_auc"].double_value == pytest.approx(
        files_io.load(Evaluation, evaluation.uri).pre_ranker.auc, abs=1e-5
    )


def test_a_run_is_recorded_in_the_teams_own_store(tmp_path):
    tfx = pytest.importorskip("tfx.v1")
    import ml_metadata

    connection = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{tmp_path}/our.db")
    settings = logs.planted_settings(tmp_path, rows=2000, train={"max_epochs": 2})
    tfx.orchestration.LocalDagRunner().run(tfx_pipeline(settings, tmp_path / "out", connection))
    [pushed] = ml_metadata.MetadataStore(connection).get_artifacts_by_type("PushedModel")
    assert pushed.uri == Result.load(tmp_path / "out").saved_model
    assert not list(tmp_path.rglob("metadata.db"))
