"""Validator: decides whether the model may go live. It is never cached."""

from fscd.components.io import store
from fscd.components.io.registry import Registry
from fscd.components.judgement import judge
from fscd.schemas.deployment import Serving


def run(
    model: str, evaluation: str, examples: str, encoded: str, out: str, serving: Serving
) -> None:
    live = Registry(serving.path, serving.name).live() if serving.path else None
    store.save(judge(model, evaluation, examples, encoded, serving, live), out)
