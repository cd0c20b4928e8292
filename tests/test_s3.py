"""A whole run on a real S3 server, which the test starts on loopback."""

import json
import os
import subprocess
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from fscd.components.io import locks, registry, store
from fscd.pipeline import Result
from fscd.schemas.errors import InputError
from tests import logs, support


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    weed, folder = support.program("weed"), tmp_path_factory.mktemp("s3")
    keys = {"accessKey": "dummy", "secretKey": "dummy"}
    identity = {
        "name": "test",
        "credentials": [keys],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = [
        f"{service}.port{kind}"
        for service in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, support.free_ports(8), strict=True))
    command = [
        weed,
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3",
        f"-s3.config={folder}/s3.json",
    ]
    command += [
        "-master.volumeSizeLimitMB=64",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-volume.max=50",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            client = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
            for _ in range(60):
                try:
                    client.create_dir("bucket/log")
                    break
                except OSError:
                    time.sleep(0.5)
            yield client
        finally:
            server.kill()


def test_data_output_and_serving_all_on_s3(s3, tmp_path):
    log = logs.planted(rows=5000)
    pq.write_table(log[:2500], "bucket/log/a.parquet", filesystem=s3)
    pq.write_table(log[2500:], "bucket/log/b.parquet", filesystem=s3)
    settings = logs.planted_settings(tmp_path, serving={"path": "s3://bucket/live"})
    settings["data"]["path"] = "s3://bucket/log/*.parquet"
    config = support.write_config(settings, tmp_path / "config.yaml")
    support.fscd("run", config, "--output", "s3://bucket/out", cwd=tmp_path)
    result = Result.load("s3://bucket/out")
    assert set(result.selected) == logs.PLANTED_TRUTH
    assert sorted(os.listdir(tmp_path)) == ["config.yaml", "planted.parquet"]

    version = "s3://bucket/live/pre_ranker/1"
    written = {
        name: entry.mtime_ns
        for name, entry in store.entries(version, recursive=True).items()
        if entry.is_file
    }
    assert written["saved_model.pb"] == max(written.values())
    assert b"specific { versions: 1 }" in store.read("s3://bucket/live/models.config")
    assert support.run(settings, "s3://bucket/out").metrics.status == "unchanged"

    support.fscd("score", "s3://bucket/live", "s3://bucket/log", "-o", "s3://bucket/scores.parquet")
    scores = pq.read_table(pa.BufferReader(store.read("s3://bucket/scores.parquet")))[
        "score"
    ].to_numpy()
    clicked = log["click"].to_numpy() == 1
    assert scores[clicked].mean() > 1.5 * scores[~clicked].mean()

    # A push that was cut short before its graph is not a version.
    store.copy_all(version, "s3://bucket/live/pre_ranker/2", set(written) - {"saved_model.pb"})
    assert registry.find_model("s3://bucket/live") == version
    registry.Registry("s3://bucket/live").prune(keep=5)
    assert not store.files("s3://bucket/live/pre_ranker/2")


def test_a_lease_keeps_a_second_run_out(s3):
    with (
        locks.held("s3://bucket/lock", ""),
        pytest.raises(InputError, match="busy"),
        locks.held("s3://bucket/lock", "busy"),
    ):
        pass
    assert not store.exists("s3://bucket/lock")
