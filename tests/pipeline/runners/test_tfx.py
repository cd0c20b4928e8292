"""Our components beside stock ones."""

import subprocess
import sys

import pytest

from tests import logs, support


def test_the_example_pipeline(tmp_path):
    metadata = pytest.importorskip("ml_metadata")
    from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList

    (tmp_path / "csv").mkdir()
    log = logs.planted(rows=4000).drop_columns("twin")
    log.to_pandas().to_csv(tmp_path / "csv/log.csv", index=False)
    command = [
        sys.executable,
        support.ROOT / "examples/own_tfx_pipeline.py",
        tmp_path / "csv",
        "click",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]

    [version] = (tmp_path / "serving").iterdir()
    assert all(
        name in (version / "assets.extra/inputs.json").read_text() for name in logs.PLANTED_TRUTH
    )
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
        "FscdExampleGen",
        "FscdTrainer",
        "FscdFineTuner",
        "FscdValidator",
    } <= ancestors
