"""The compiled pipeline, and submitting it. No cluster runs here."""

import json
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import kfp_server_api
import pyarrow.parquet as pq
import pytest
from google.protobuf import json_format
from kfp.pipeline_spec.pipeline_spec_pb2 import PipelineSpec
from ruamel.yaml import YAML

from fscd.pipeline import Result, load_config
from fscd.pipeline.api import default_runner
from fscd.pipeline.runners import kfp_dag
from fscd.schemas.errors import InputError
from tests import logs, support

RUN_YAML = """
import json, sys
from kfp import components, local

local.init(local.SubprocessRunner(use_venv=False), "kfp-root", enable_caching=True)
components.load_component_from_file("pipeline.yaml")(**json.loads(sys.argv[1]))
"""

CLUSTER = {
    "data": {"path": "s3://logs/clicks", "label": "click"},
    "fields": {f"field number {i}": {"side": "user"} for i in range(5000)},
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
    parameters = pipeline["root"]["inputDefinitions"]["parameters"]
    assert {name: p.get("defaultValue") for name, p in parameters.items()} == {
        "data": "s3://logs/clicks",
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
    assert max(len(json.dumps(task)) for task in tasks.values()) < 50_000
    outputs = pipeline["components"]["comp-pusher"]["outputDefinitions"]["artifacts"]
    assert [outputs[name]["artifactType"]["schemaTitle"] for name in ("metrics", "report")] == [
        "system.Metrics",
        "system.HTML",
    ]
    for executor in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].values():
        assert (executor["pvcMount"][0]["mountPath"], executor["secretAsEnv"][0]["secretName"]) == (
            "/mnt/fscd",
            "store",
        )


@pytest.mark.parametrize(
    "leak",
    [{"beam": ["--s3_secret_access_key=x"]}, {"serving": {"path": "s3://key:x@bucket/live"}}],
)
def test_no_secret_lands_in_the_yaml(leak, tmp_path):
    with pytest.raises(InputError, match="holds a credential"):
        kfp_dag.write(load_config(CLUSTER | leak), "fscd:1", None, str(tmp_path / "pipeline.yaml"))
    assert not list(tmp_path.iterdir())


@pytest.fixture
def server():
    """Answers as the v2beta1 API does, and holds each body to the API's generated models."""
    received = {}
    models = {"experiments": "Experiment", "runs": "Run", "recurringruns": "RecurringRun"}
    ids = {"experiments": "experiment_id", "runs": "run_id", "recurringruns": "recurring_run_id"}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            self.answer({"multi_user": False} if "healthz" in self.path else {})

        def do_POST(self):
            kind = self.path.removeprefix("/apis/v2beta1/")
            body = received[kind] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            assert set(body) <= set(
                getattr(kfp_server_api, f"V2beta1{models[kind]}").attribute_map.values()
            )
            self.answer(body | {ids[kind]: f"{kind}-1"})

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http.server_port}", received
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
