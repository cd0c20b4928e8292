"""Validator: decides whether the model may go live. It is never cached."""

from fscd.components.io import store
from fscd.components.release.judgement import judge
from fscd.components.release.registry import Registry
from fscd.schemas.config.deployment import Serving


def run(
    model: str,
    evaluation: str,
    selection: str,
    examples: str,
    encoded: str,
    out: str,
    serving: Serving,
) -> None:
    live = Registry(serving.path, serving.name).live() if serving.path else None
    store.save(judge(model, evaluation, selection, examples, encoded, serving, live), out)
