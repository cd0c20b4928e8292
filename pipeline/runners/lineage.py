"""What both runners record of a step, so that ML Metadata alone tells what made a model."""

import json

from fscd.components.io import store
from fscd.components.release import bundles
from fscd.pipeline import graph
from fscd.schemas.artifacts import SAVED_MODEL
from fscd.schemas.job import Job
from fscd.schemas.results import Blessing, Evaluation, Metrics
from fscd.schemas.selection import Selection

Properties = dict[str, str | int | float]


def parameters(job: Job, longest: int = 2**15) -> dict[str, str]:
    """A job's settings and fingerprints as JSON. A digest stands for a setting that is too long."""
    settings = {
        name: value if len(json.dumps(value)) <= longest else {"digest": store.digest(value)}
        for name, value in graph.keyed(job.settings).items()
    }
    return {"settings": json.dumps(settings), "fingerprints": json.dumps(job.fingerprints)}


def metrics(measured: Evaluation) -> dict[str, float]:
    """Each model's figures, under names such as `pre_ranker_auc`."""
    return {
        f"{model}_{name}": value
        for model, (_, quality) in measured.models.items()
        for name in quality.errors
        if (value := getattr(quality, name)) is not None
    }


def properties(folder: str) -> Properties:
    """What a finished step's folder says of its result."""
    found: Properties = {}
    if store.exists(f"{folder}/{SAVED_MODEL}"):
        found["model_id"] = bundles.model_id(f"{folder}/{SAVED_MODEL}")
    if selection := store.load_if_there(Selection, folder):
        found["selected_fields"] = len(selection.selected)
    if measured := store.load_if_there(Evaluation, folder):
        found |= metrics(measured)
    if blessing := store.load_if_there(Blessing, folder):
        found["blessed"] = int(blessing.blessed)
    if results := store.load_if_there(Metrics, folder):
        found |= {"status": results.status, **metrics(results)}
    return found


def pushed(job: Job) -> tuple[str, Properties] | None:
    """The version that the Pusher left live, with the properties that TFX's Pusher gives one."""
    results = store.load(Metrics, job.out)
    if results.status == "held" or not results.live:
        return None
    folder = f"{job.settings['serving']['path']}/{results.live}"
    version = results.live.rpartition("/")[2]
    return folder, {"pushed": 1, "pushed_destination": folder, "pushed_version": version}
