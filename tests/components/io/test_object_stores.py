"""A whole run on a real S3 server and on an emulator of Google's store, both on loopback."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from pyarrow import fs

from fscd.components.io import locks, store
from fscd.components.io.readers import Reader
from fscd.components.io.sources import Source
from fscd.components.release import registry
from fscd.pipeline import Result
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError
from tests import logs, support


def eventually(attempt):
    for _ in range(60):
        with contextlib.suppress(OSError):
            return attempt()
        time.sleep(0.5)
    return attempt()


@contextlib.contextmanager
def serving(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            eventually(lambda: socket.create_connection(("127.0.0.1", port)).close())
            yield
        finally:
            server.kill()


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
    with serving(command, ports["s3.port"]), pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        client = fs.S3FileSystem(endpoint_override=endpoint, allow_bucket_creation=True)
        eventually(lambda: client.create_dir("bucket/log"))
        yield


@pytest.fixture(scope="module")
def gs(tmp_path_factory):
    [port], folder = support.free_ports(1), tmp_path_factory.mktemp("gs")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {"type": "service_account", "client_email": "dummy@example.com"}
    account |= {"private_key": key.decode(), "token_uri": "http://127.0.0.1:9"}
    (folder / "key.json").write_text(json.dumps(account))
    command = [sys.executable, "-m", "gcp_storage_emulator", "start", "--host=127.0.0.1"]
    command += [f"--port={port}", "--in-memory", "--default-bucket=bucket"]
    with serving(command, port), pytest.MonkeyPatch.context() as patch:
        patch.setenv("CLOUD_STORAGE_EMULATOR_ENDPOINT", f"http://127.0.0.1:{port}")
        patch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "key.json"))
        yield


@pytest.fixture(scope="module", params=["s3", "gs"])
def bucket(request):
    request.getfixturevalue(request.param)
    return f"{request.param}://bucket"


def test_data_output_and_serving_all_in_a_bucket(bucket, tmp_path):
    log = logs.planted(rows=5000)
    for name, rows in [("a", log[:2500]), ("later/b", log[2500:])]:
        with store.writer(f"{bucket}/log/{name}.parquet") as file:
            pq.write_table(rows, file)
    live, out = f"{bucket}/live", f"{bucket}/out"
    settings = logs.planted_settings(tmp_path, serving={"path": live})
    settings["data"]["path"] = f"{bucket}/log/**/*.parquet"
    config = support.write_config(settings, tmp_path / "config.yaml")
    support.fscd("run", config, "--output", out, cwd=tmp_path)
    result = Result.load(out)
    assert set(result.selected) == logs.PLANTED_TRUTH
    assert sum(result.metrics.data.rows.values()) == len(log)
    assert sorted(os.listdir(tmp_path)) == ["config.yaml", "planted.parquet"]

    version = f"{live}/pre_ranker/1"
    written = {name: store.info(f"{version}/{name}").mtime_ns for name in store.files(version)}
    assert written["saved_model.pb"] == max(written.values())
    assert b"specific { versions: 1 }" in b" ".join(store.read(f"{live}/models.config").split())
    assert support.run(settings, out).metrics.status == "unchanged"

    support.fscd("score", live, f"{bucket}/log", "-o", f"{bucket}/scores.parquet")
    scores = pq.read_table(store.reader(f"{bucket}/scores.parquet"))["score"].to_numpy()
    clicked = log["click"].to_numpy() == 1
    assert scores[clicked].mean() > 1.5 * scores[~clicked].mean()

    # This is how a server that can't read the bucket gets its models.
    support.fscd("push", live, "--to", tmp_path / "models")
    assert (tmp_path / "models/pre_ranker/1/saved_model.pb").read_bytes() == store.read(
        f"{version}/saved_model.pb"
    )

    # A push that was cut short before its graph is not a version.
    store.copy_all(version, f"{live}/pre_ranker/2", set(written) - {"saved_model.pb"})
    assert registry.find_model(live) == version
    registry.Registry(live, "pre_ranker").prune(keep=5)
    assert not store.files(f"{live}/pre_ranker/2")


def test_a_lease_keeps_a_second_run_out(bucket):
    lock = f"{bucket}/lock"
    with locks.held(lock, ""), pytest.raises(InputError, match="busy"), locks.held(lock, "busy"):
        pass
    assert not store.files(f"{lock}.tickets")


def test_of_two_simultaneous_takers_just_one_gets_the_lease(bucket):
    start, tried = threading.Barrier(2), threading.Barrier(2)

    def take(lock):
        start.wait()
        with contextlib.ExitStack() as stack:
            stack.callback(tried.wait)
            with contextlib.suppress(InputError), locks.held(lock, "busy"):
                stack.pop_all().close()
                return 1
        return 0

    with ThreadPoolExecutor(2) as pool:
        holders = [sum(pool.map(take, [f"{bucket}/race-{trial}"] * 2)) for trial in range(20)]
    assert holders == [1] * 20


def test_a_copy_that_fails_half_way_leaves_no_version(bucket, shop, monkeypatch):
    copy = store.copy

    def failing(source, target):
        if "saved_model.pb" not in target:
            return copy(source, target)
        copy(f"{source.rpartition('/')[0]}/fingerprint.pb", target)
        raise OSError("Connection reset")

    monkeypatch.setattr(store, "copy", failing)
    support.command("push", shop.output, "--to", f"{bucket}/cut", status=1)
    assert not [name for name in store.files(f"{bucket}/cut") if "saved_model.pb" in name]


def test_an_object_too_large_for_the_server_to_copy_is_streamed(bucket, monkeypatch):
    store.write(f"{bucket}/large", content := os.urandom(1000))
    monkeypatch.setattr(store, "_LARGEST_SERVER_COPY", 999)
    monkeypatch.delattr(fs, "copy_files")
    store.copy(f"{bucket}/large", f"{bucket}/larger")
    assert store.read(f"{bucket}/larger") == content


def test_a_server_that_fails_is_no_mistake_in_the_data(monkeypatch):
    [port] = support.free_ports(1)
    gone = fs.S3FileSystem(
        endpoint_override=f"http://127.0.0.1:{port}",
        region="us-east-1",
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )
    monkeypatch.setattr(store, "_filesystem", lambda *_: gone)
    with pytest.raises(OSError, match="NETWORK_CONNECTION"):
        Reader(Source("s3://bucket/log.parquet"), Dialect(), [])
