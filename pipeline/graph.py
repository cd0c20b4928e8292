"""The graph, wired once for every runner. Its shape depends on the config alone."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from fscd.pipeline.context import Context
from fscd.schemas.config import Config

Kind = Literal["Examples", "Dataset", "Model", "Evaluation", "Blessing", "Artifact"]


@dataclass(frozen=True)
class Step:
    """One node. Its function takes `inputs`, `out` and the `settings` as keywords."""

    name: str
    function: str
    """A dotted path under `fscd.components`, so that a step imports only what it needs."""
    output: str
    kind: Kind
    inputs: dict[str, str]
    """The step that makes each input."""
    settings: Callable[[Context], dict[str, Any]]
    outside: Callable[[Context], object] = lambda _: None
    """Fingerprints of the files that it reads from outside the pipeline."""
    after: list[str] = field(default_factory=list)
    """Steps to wait for, which don't affect its result."""
    cached: bool = True
    trains: bool = False
    """Whether it takes checkpoints, GPUs and several workers."""


UNKEYED = ("beam_args", "live")
"""Settings that say where things are or run, and so stay out of the cache key."""


def steps(config: Config, adopting: bool = False) -> list[Step]:
    """The steps, in an order in which they can run.

    Args:
        config: The settings.
        adopting: Whether the log comes from a stock TFX ExampleGen, as the input `source`.
    """
    frozen, tuning = bool(config.select.frozen), config.fine_tune
    ranker = config.baselines.ranker and not config.data.ranker_score and not frozen
    two_tower = config.baselines.two_tower and not frozen
    learning = {"architecture": config.model, "training": config.train, "seed": config.seed}
    prepared = {"examples": "ExampleGen", "encoded": "Transform"}
    gated = {} if frozen else {"gated": "Trainer"}
    served = "Catalogue" if config.catalogue else "FineTuner"

    graph = [
        Step(
            "ExampleGen", "example_gen.adopt" if adopting else "example_gen.run", "examples", "Examples",
            inputs={"source": "source"} if adopting else {},
            settings=lambda run: {"data": config.data, "columns": run.columns, "beam_args": config.beam},
            outside=lambda run: run.data_fingerprint,
        ),
        Step(
            "Transform", "transform.run", "encoded", "Dataset",
            inputs={"examples": "ExampleGen"},
            settings=lambda run: {"fields": run.fields, "settings": config.encoding, "beam_args": config.beam},
        ),
        not frozen and Step(
            "Preflight", "preflight.run", "checked", "Artifact",
            inputs={"encoded": "Transform"},
            settings=lambda run: {"select": config.select, "width": config.model.width, **run.prices},
        ),
        not frozen and Step(
            "Trainer", "trainer.run", "gated", "Model",
            inputs={"encoded": "Transform"},
            settings=lambda run: {"gating": config.gate, **run.prices, **learning},
            outside=lambda run: run.network_fingerprint,
            after=["Preflight"],
            trains=True,
        ),
        (ranker or two_tower) and Step(
            "Baselines", "baselines.run", "baselines", "Model",
            inputs={"encoded": "Transform"},
            settings=lambda _: {"ranker": ranker, "two_tower": two_tower, **learning},
            outside=lambda run: run.network_fingerprint,
            after=["Preflight"],
            trains=True,
        ),
        frozen and Step(
            "Selector", "frozen.run", "selection", "Artifact",
            inputs={},
            settings=lambda run: {"selection": run.frozen},
        ),
        not frozen and Step(
            "Selector", "selector.run", "selection", "Artifact",
            inputs={"encoded": "Transform", **gated},
            settings=lambda _: {"select": config.select, **learning},
        ),
        Step(
            "FineTuner", "fine_tuner.run", "model", "Model",
            inputs={"selection": "Selector", **prepared, **gated}
            | ({"teacher": "Baselines"} if tuning.distill and ranker else {}),
            settings=lambda run: {"settings": tuning, "live": run.start and run.start.folder, **learning},
            outside=lambda run: (run.network_fingerprint, run.start and run.start.release.model),
            trains=True,
        ),
        config.catalogue and Step(
            "Catalogue", "catalogue.run", "served", "Model",
            inputs={"model": "FineTuner", "examples": "ExampleGen"},
            settings=lambda _: {"catalogue": config.catalogue},
            outside=lambda run: run.catalogue_fingerprint,
        ),
        Step(
            "Evaluator", "evaluator.run", "evaluation", "Evaluation",
            inputs={"model": "FineTuner", **prepared}
            | ({"baselines": "Baselines"} if ranker or two_tower else {}),
            settings=lambda _: {"recall_k": config.baselines.recall_k, "expects_two_tower": two_tower},
        ),
        Step(
            "Validator", "validator.run", "blessing", "Blessing",
            inputs={"model": served, "evaluation": "Evaluator", **prepared},
            settings=lambda run: {"serving": run.serving},
            cached=False,
        ),
        Step(
            "Pusher", "pusher.run", "results", "Artifact",
            inputs={"model": served, "blessing": "Validator", "evaluation": "Evaluator"}
            | {"selection": "Selector", **prepared, **gated},
            settings=lambda run: {"output": run.output, "serving": run.serving, **run.record},
            cached=False,
        ),
    ]  # fmt: skip
    return [step for step in graph if step]
