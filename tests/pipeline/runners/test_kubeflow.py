"""The compiled pipeline, and submitting it. No cluster runs here."""

import datetime
import ipaddress
import json
import re
import ssl
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import kfp_server_api
import pyarrow.parquet as pq
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from google.protobuf import json_format
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec
from ruamel.yaml import YAML

from fscd.components.io import store
from fscd.components.release import bundles
from fscd.pipeline import Result, load_config
from fscd.pipeline.api import default_runner
from fscd.pipeline.runners import kfp_dag, kfp_tasks
from fscd.pipeline.runners.submit import submit
from fscd.schemas.errors import InputError
from tests import logs, support

RUN_YAML = """
import json, sys
from kfp import components, local

local.init(local.SubprocessRunner(use_venv=False), "kfp-root", enable_caching=True)
components.load_component_from_file("pipeline.yaml")(**json.loads(sys.argv[1]))
"""

# Each is in the `pipeline_spec.proto` of Kubeflow Pipelines 2.3, the oldest that we support.
KNOWN_TO_THE_OLDEST = """
artifactType backoffDuration backoffFactor backoffMaxDuration cachingOptions componentInputParameter
componentRef cpuLimit cpuRequest defaultValue dependentTasks deploymentSpec enableCache
executorLabel inputDefinitions isOptional maxRetryCount memoryLimit memoryRequest outputArtifactKey
outputDefinitions outputParameterKey parameterType pipelineInfo producerTask resourceCount
resourceCpuLimit resourceCpuRequest resourceMemoryLimit resourceMemoryRequest resourceType
retryPolicy runtimeValue schemaTitle schemaVersion sdkVersion taskInfo taskOutputArtifact
taskOutputParameter
"""
NAMES = [f"the field with the number {i}" for i in range(5000)]
CLUSTER = {
    "data": {"path": "s3://logs/clicks", "label": "click", "columns": [*NAMES, "click"]},
    "fields": {name: {"side": "user"} for name in NAMES},
    "select": {"budget": "6%"},
    "kubeflow": {
        "cpu": 4,
        "memory": "16G",
        "gpus": 1,
        "retries": 2,
        "steps": {"Transform": {"memory": "32G"}},
        "volume": {"claim": "fscd", "mount": "/mnt/fscd"},
        "secrets": {"store": ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]},
    },
}


def test_the_compiled_yaml_runs_and_agrees_with_tfx(tmp_path):
    settings = logs.planted_settings(tmp_path, rows=6000, select={"budget": "50%"})
    config = support.write_config(settings, tmp_path / "config.yaml")
    done = support.fscd("run", config, "--output", tmp_path / "tfx")
    assert done.stderr == ""
    assert {"tfx": "TFX's LocalDagRunner", "kfp": "kfp.local"}[default_runner()] in done.stdout

    elsewhere = settings | {
        "data": {"path": "gs://absent/log", "label": "click"},
        "select": {"budget": 1},
    }
    support.fscd(
        "compile",
        support.write_config(elsewhere, config),
        "--image",
        "fscd:1",
        "-o",
        tmp_path / "pipeline.yaml",
    )
    given = {
        "data": settings["data"]["path"],
        "budget": "50%",
        "serving": str(tmp_path / "live"),
    }

    def run_yaml():
        command = [sys.executable, "-c", RUN_YAML, json.dumps(given)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert (first := run_yaml()).returncode == 0, first.stdout[-3000:] + first.stderr[-3000:]
    tfx, kfp = Result.load(tmp_path / "tfx"), Result.load(tmp_path / "kfp-root/fscd-output")
    assert (kfp.selection, kfp.metrics.pre_ranker.auc) == (
        tfx.selection,
        tfx.metrics.pre_ranker.auc,
    )
    assert (tmp_path / "live/pre_ranker/1/saved_model.pb").exists()
    [outputs] = tmp_path.glob("kfp-root/*/pusher/executor_output.json")
    artifacts = json.loads(outputs.read_text())["artifacts"]
    assert (
        artifacts["metrics"]["artifacts"][0]["metadata"]["pre_ranker_auc"]
        == kfp.metrics.pre_ranker.auc
    )
    [model] = tmp_path.glob("kfp-root/*/finetuner/model")
    assert bundles.model_id(str(model)) == bundles.model_id(kfp.saved_model)
    told = artifacts["results"]["artifacts"][0]["metadata"]
    assert told["pushed_destination"] == str(tmp_path / "live/pre_ranker/1")
    assert json.loads(told["settings"])["serving"]["path"] == given["serving"]
    assert "Pushed as" in (outputs.parent / "report").read_text()

    again = run_yaml()
    assert re.findall(r"Executing task.*'(\w+)'", again.stdout) == ["plan", "validator", "pusher"]
    assert Result.load(tmp_path / "kfp-root/fscd-output").metrics.status == "unchanged"
    pq.write_table(logs.planted(rows=50).set_column(12, "click", [[0] * 50]), given["data"])
    assert "only one class" in run_yaml().stdout


def test_resources_types_and_caching_are_in_the_yaml(tmp_path):
    kfp_dag.write(load_config(CLUSTER), "fscd:1", None, str(tmp_path / "pipeline.yaml"))
    pipeline, platform = YAML(typ="safe").load_all(tmp_path / "pipeline.yaml")
    tasks, executors = pipeline["root"]["dag"]["tasks"], pipeline["deploymentSpec"]["executors"]
    assert set(re.findall(r'"([a-z]+[A-Z]\w*)":', json.dumps(pipeline))) <= set(
        KNOWN_TO_THE_OLDEST.split()
    )
    parameters = pipeline["root"]["inputDefinitions"]["parameters"]
    assert {name: p.get("defaultValue") for name, p in parameters.items()} == {
        "data": "s3://logs/clicks",
        "candidates": "",
        "budget": "6%",
        "serving": "",
        "output": "",
    }
    assert {name for name, task in tasks.items() if not task["cachingOptions"]} == {
        "plan",
        "validator",
        "pusher",
    }
    resources = {name: executor["container"]["resources"] for name, executor in executors.items()}
    assert {name for name in resources if "accelerator" in resources[name]} == {
        "exec-trainer",
        "exec-baselines",
        "exec-finetuner",
    }
    assert [
        resources[f"exec-{name}"]["resourceMemoryLimit"] for name in ("trainer", "transform")
    ] == ["16G", "32G"]
    assert tasks["trainer"]["retryPolicy"]["maxRetryCount"] == 2
    assert int(tasks["trainer"]["retryPolicy"]["backoffMaxDuration"][:-1]) > 7 * 24 * 3600
    assert "baselines" in tasks["trainer"]["dependentTasks"]  # They take turns at the volume.
    assert max(len(json.dumps(task)) for task in tasks.values()) < 50_000
    outputs = pipeline["components"]["comp-pusher"]["outputDefinitions"]["artifacts"]
    assert [outputs[name]["artifactType"]["schemaTitle"] for name in ("metrics", "report")] == [
        "system.Metrics",
        "system.HTML",
    ]
    for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        # Every server from 2.0 on has these fields, and most refuse one that they lack.
        keys = [
            {"secretKey": key, "envVar": key} for key in CLUSTER["kubeflow"]["secrets"]["store"]
        ]
        assert executor == {
            "pvcMount": [{"constant": "fscd", "mountPath": "/mnt/fscd"}],
            "secretAsEnv": [{"secretName": "store", "keyToEnv": keys}],
        }


@pytest.mark.parametrize(
    "uri", ["gs://fscd-prerank-team/1/my-job/plan/planned", "minio://mlpipeline/fscd-prerank/1/p"]
)
def test_no_bucket_is_guessed(uri):
    packed = kfp_tasks.pack(load_config(CLUSTER))
    with pytest.raises(InputError, match="Set the run's `output`"):
        kfp_tasks.plan_task(packed, "s3://logs/clicks", "", "", "", "", SimpleNamespace(uri=uri))


@pytest.mark.parametrize(
    "data",
    [
        {"candidates": "s3://logs/lists"},
        {"candidates": {"train": "s3://logs/a", "test": "s3://logs/b"}},
        {"path": "s3://logs/clicks", "label": "click", "candidates": "s3://logs/lists"},
    ],
)
def test_a_run_with_default_parameters_plans_the_configs_own_logs(data, monkeypatch, tmp_path):
    config, planned = load_config({"data": data | {"request": "r", "ranker_score": "s"}}), []
    monkeypatch.setattr("fscd.pipeline.cache.plan.plan", lambda own, _: planned.append(own) or {})
    inputs = kfp_dag.build(config, "fscd:1", str(tmp_path)).component_spec.inputs
    defaults = {name: own.default for name, own in inputs.items()}
    artifact = SimpleNamespace(uri="", path=tmp_path / "planned")
    kfp_tasks.plan_task(kfp_tasks.pack(config), planned=artifact, **defaults)
    assert [own.data for own in planned] == [config.data]


@pytest.mark.parametrize(
    "leak",
    [{"beam": ["--s3_secret_access_key=x"]}, {"serving": {"path": "s3://key:x@bucket/live"}}],
)
def test_no_secret_lands_in_the_yaml(leak, tmp_path):
    with pytest.raises(InputError, match="holds a credential"):
        kfp_dag.write(load_config(CLUSTER | leak), "fscd:1", None, str(tmp_path / "pipeline.yaml"))
    assert not list(tmp_path.iterdir())


def write_certificate(path):
    """A key, and a certificate for loopback that is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=test"), datetime.timedelta(days=1)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(loopback, False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem))


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Answers as the v2beta1 API does, and holds each body to the API's generated models.

    Under `/login` it shows a login page, and under `/refuse` it refuses.
    """
    write_certificate(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem")
    received = {}
    models = {"experiments": "Experiment", "runs": "Run", "recurringruns": "RecurringRun"}
    ids = {"experiments": "experiment_id", "runs": "run_id", "recurringruns": "recurring_run_id"}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body):
            refuses = self.path.startswith("/refuse")
            text = json.dumps({"message": "No such profile"} if refuses else body)
            self.send_response(403 if refuses else 200)
            self.end_headers()
            self.wfile.write(b"<html>Log in" if self.path.startswith("/login") else text.encode())

        def do_GET(self):
            self.answer({"multi_user": False} if "healthz" in self.path else {})

        def do_POST(self):
            kind = self.path.rpartition("/")[2]
            body = received[kind] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert set(body) <= set(
                getattr(kfp_server_api, f"V2beta1{models[kind]}").attribute_map.values()
            )
            self.answer(body | {ids[kind]: f"{kind}-1"})

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        http.socket = tls.wrap_socket(http.socket, server_side=True)
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{http.server_port}", received
        http.shutdown()


@pytest.mark.parametrize(
    ("kind", "flags"), [("runs", []), ("recurringruns", ["--cron", "0 0 3 * * *"])]
)
def test_submit(kind, flags, server, tmp_path):
    host, received = server
    config = support.write_config(CLUSTER | {"fields": ["a"]}, tmp_path / "daily.yaml")
    assert (
        f"run {kind}-1."
        in support.fscd("submit", config, "--image", "fscd:1", "--host", host, *flags).stdout
    )
    body = received[kind]
    spec = json_format.ParseDict(body["pipeline_spec"]["pipeline_spec"], PipelineSpec())
    assert body["experiment_id"] == "experiments-1"
    assert (
        spec.root.input_definitions.parameters["output"].default_value.string_value
        == "/mnt/fscd/fscd-output/daily"
    )
    assert [
        spec.root.dag.tasks[name].caching_options.enable_cache for name in ("plan", "trainer")
    ] == [False, True]
    if flags:
        assert (body["trigger"]["cron_schedule"]["cron"], int(body["max_concurrency"])) == (
            flags[1],
            1,
        )


def test_submit_says_why_no_run_started(server, monkeypatch):
    host, config = server[0], load_config({"data": {"path": "s3://logs/a", "label": "click"}})

    def refusal(address, output="s3://bucket/out"):
        with pytest.raises(InputError) as error:
            submit(config, "fscd:1", output, address, "daily")
        return str(error.value)

    assert "--output: name a folder" in refusal(host, None)
    assert "such as a login page" in refusal(f"{host}/login")
    assert "403 Forbidden: No such profile." in refusal(f"{host}/refuse")
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "set SSL_CERT_FILE" in refusal(host)


def test_a_config_that_no_task_could_be_given_is_refused():
    names = [store.digest(number) * 2 + store.digest(-number) for number in range(5000)]
    with pytest.raises(InputError, match="even when compressed"):
        kfp_tasks.pack(load_config(CLUSTER | {"fields": names}))


def test_a_volume_that_tasks_cannot_write_to_says_what_to_do(monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("fscd.pipeline.cache.plan.plan", refuse)
    packed = kfp_tasks.pack(load_config(CLUSTER))
    with pytest.raises(InputError, match="folder /mnt/fscd/out, once, with chown"):
        kfp_tasks.plan_task(
            packed, "s3://logs/a", "", "6%", "", "/mnt/fscd/out", SimpleNamespace(uri="")
        )
