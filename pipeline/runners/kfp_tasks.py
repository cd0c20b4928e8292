"""What Kubeflow's tasks run.

Steps keep their files in the output folder, where Beam's workers and later runs can reach them.
An artifact holds only a pointer, so Kubeflow never copies a large folder between tasks.
"""

import base64
import collections
import json
import zlib
from pathlib import Path
from typing import Any

from fscd.components.io import store
from fscd.components.release.bundles import REPORT
from fscd.pipeline.runners.call import reporting
from fscd.pipeline.runners.execute import execute
from fscd.pipeline.runners.process import collect_less_garbage
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError
from fscd.schemas.results import Metrics

PIPELINE = "fscd-prerank"


def pack(config: Config) -> tuple[str, str]:
    """The config as JSON, and its fields compressed, since thousands overflow a command line."""
    settings = config.model_dump(mode="json", by_alias=True, exclude={"kubeflow"})
    fields = json.dumps(settings.pop("fields")).encode()
    return json.dumps(settings), base64.b64encode(zlib.compress(fields, 9)).decode()


def plan_task(
    config: str, fields: str, data: str, budget: str, serving: str, output: str, planned: Any
) -> tuple[str, ...]:
    """Applies the run's parameters, and returns each step's job."""
    from fscd.pipeline.cache.plan import plan
    from fscd.pipeline.loading import load_config

    with reporting("Plan"):
        settings = json.loads(config)
        settings["fields"] = json.loads(zlib.decompress(base64.b64decode(fields)))
        settings["data"]["path"] = json.loads(data) if data.startswith('{"') else data
        settings["select"]["budget"] = budget or None
        settings["serving"]["path"] = serving or None
        jobs = plan(load_config(settings), store.absolute(output or _beside(planned.uri)))
        Path(planned.path).write_text(json.dumps(jobs, indent=1), encoding="utf-8")
        return collections.namedtuple("Jobs", list(jobs))(**jobs)


def _beside(uri: str) -> str:
    """The output folder of a run that names none: beside the runs' folders in the pipeline root."""
    root, found, _ = uri.replace("minio://", "s3://", 1).rpartition(f"/{PIPELINE}")
    if not found:
        raise InputError(f"The pipeline root can't be told from {uri}. Set the run's `output`.")
    return f"{root}/fscd-output"


def step_task(job: str, artifact: Any, metrics: Any = None, report: Any = None) -> None:
    collect_less_garbage()
    folder = execute(job).out
    artifact.metadata["folder"] = folder
    Path(artifact.path).write_text(folder + "\n", encoding="utf-8")
    if metrics is not None:
        results = store.load(Metrics, folder)
        for model, (_, quality) in results.models.items():
            for name in quality.errors:
                if (value := getattr(quality, name)) is not None:
                    metrics.log_metric(f"{model}_{name}", value)
        Path(report.path).write_bytes(store.read(f"{folder}/{REPORT}"))
