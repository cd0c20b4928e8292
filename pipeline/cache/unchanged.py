"""Answers a run that would change nothing, without starting a runner."""

from fscd.components.io import store
from fscd.components.release import bundles
from fscd.components.release.registry import Registry
from fscd.pipeline import graph
from fscd.pipeline.cache.context import Context
from fscd.pipeline.cache.plan import jobs_for
from fscd.pipeline.cache.workspace import Workspace
from fscd.schemas.artifacts import SAVED_MODEL
from fscd.schemas.results import Metrics


def confirm(context: Context) -> list[str]:
    """If every result stands and its model is live, records that and returns the steps' names."""
    output, serving = context.output, context.serving
    last = store.load_if_there(Metrics, output)
    if not last or last.status == "held" or last.settings != context.recorded_settings:
        return []
    Workspace(output).refuse_if_busy()
    jobs, reused = jobs_for(context)
    inputs = jobs["Pusher"].inputs
    if reused != [step.name for step in graph.steps(context.config) if step.cached]:
        return []
    # The Evaluator's key covers those of all the steps before it.
    if inputs["evaluation"] != f"{output}/{last.lineage.evaluation}":
        return []
    files = [*bundles.RESULTS, f"{last.saved_model}/{bundles.GRAPH}"]
    registry = Registry(str(serving.path), serving.name)
    with registry.locked():
        live, model = registry.live(), bundles.model_id(f"{inputs['model']}/{SAVED_MODEL}")
        is_live = live and live.release.model == model and not live.is_rollback
        if not is_live or not all(store.exists(f"{output}/{file}") for file in files):
            return []
        registry.write_server_config()
        store.save(last.but(status="unchanged", live=str(live), changes=[]), output)
    return list(jobs)
