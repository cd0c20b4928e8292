"""The graph, wired once for every runner. Its shape depends on the config alone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from fscd.pipeline.cache.context import Context, Seen
from fscd.schemas.config.config import Config

Kind = Literal["Examples", "Dataset", "Weights", "Model", "Evaluation", "Blessing", "Artifact"]


@dataclass(frozen=True)
class Step:
    """One node. Its function takes `inputs`, `out` and the `settings` as keywords."""

    name: str
    function: str
    """A dotted path under `fscd.components`, so that a step imports only what it needs."""
    inputs: dict[str, str]
    """The step that makes each input."""
    output: str
    settings: Callable[[Context], dict[str, Any]]
    kind: Kind = "Artifact"
    reads: Callable[[Context], dict[str, Seen]] = lambda _: {}
    """The files that it reads from outside the pipeline."""
    also_keyed: Callable[[Context], object] = lambda _: None
    """Whatever else its result depends on."""
    outside: list[str] = field(default_factory=list)
    """Further inputs, which it takes if a team's own TFX pipeline supplies them."""
    after: list[str] = field(default_factory=list)
    """Steps to wait for, which don't affect its result."""
    cached: bool = True
    trains: bool = False
    """Whether it can use GPUs and several workers. Its function then also takes `site`."""


def keyed(settings: dict[str, Any]) -> dict[str, Any]:
    """A step's settings without those that say where things are or run, which may be secret."""
    return {name: value for name, value in settings.items() if name not in ("beam_args", "live")}


_PREPARED = {"examples": "ExampleGen", "encoded": "Transform"}


def steps(config: Config, adopting: bool = False) -> list[Step]:
    """The steps, in an order in which they can run.

    Args:
        config: The settings.
        adopting: Whether the log comes from a stock TFX ExampleGen, as the input `source`.
    """
    learning = {
        "architecture": config.model,
        "training": config.train,
        "funnel": config.funnel,
        "seed": config.seed,
    }
    graph = [*_preparing(config, adopting), *_selecting(config, learning)]
    return [*graph, *_shipping(config, learning, {step.name for step in graph})]


def _preparing(config: Config, adopting: bool) -> Iterator[Step]:
    beam = {"beam_args": config.beam}
    yield Step(
        "ExampleGen",
        "example_gen.example_gen.adopt" if adopting else "example_gen.example_gen.run",
        inputs={},
        outside=["source"],
        output="examples",
        kind="Examples",
        settings=lambda run: {
            "data": config.data,
            "files": run.files,
            "columns": run.columns,
            **beam,
        },
        reads=lambda run: run.data_files,
    )
    yield Step(
        "Transform",
        "transform.transform.run",
        inputs={"examples": "ExampleGen"},
        output="encoded",
        kind="Dataset",
        settings=lambda run: {"fields": run.fields, "settings": config.encoding, **beam},
        reads=lambda run: run.vocabulary_files,
    )


def _selecting(config: Config, learning: dict[str, Any]) -> Iterator[Step]:
    frozen, teacher = bool(config.select.frozen), _teacher(config)
    if not frozen:
        yield Step(
            "Preflight",
            "selection.preflight.run",
            inputs={"encoded": "Transform"},
            output="checked",
            settings=lambda run: {
                "select": config.select,
                "stored": run.stored,
                "architecture": config.model,
                "training": config.train,
                "funnel": config.funnel,
                **run.prices,
            },
            reads=lambda run: run.network_files,
        )
    has_own_ranker = config.baselines.ranker and not config.data.ranker_score
    wanted = {
        "ranker": has_own_ranker and (config.needs_a_teacher or not frozen),
        "two_tower": config.baselines.two_tower and not frozen,
    }
    if any(wanted.values()):
        yield Step(
            "Baselines",
            "training.baselines.run",
            inputs={"encoded": "Transform"},
            output="baselines",
            kind="Weights",
            settings=lambda _: {**wanted, **learning},
            reads=lambda run: run.network_files,
            after=[] if frozen else ["Preflight"],
            trains=True,
        )
    if frozen:
        yield Step(
            "Selector",
            "selection.frozen.run",
            inputs={},
            output="selection",
            settings=lambda run: {"selection": run.frozen},
        )
        return
    yield Step(
        "Trainer",
        "training.trainer.run",
        inputs={"encoded": "Transform", **teacher},
        output="gated",
        kind="Weights",
        settings=lambda run: {"gating": config.gate, **run.prices, **learning},
        reads=lambda run: run.network_files,
        after=["Preflight"],
        trains=True,
    )
    yield Step(
        "Selector",
        "selection.selector.run",
        inputs={"gated": "Trainer", "encoded": "Transform", **teacher},
        output="selection",
        settings=lambda run: {
            "select": config.select,
            "incumbent": run.incumbent,
            "stored": run.stored,
            **learning,
        },
    )


def _teacher(config: Config, distilling: bool = False) -> dict[str, str]:
    """The input that holds our own ranker, for a step that learns from it."""
    needed = config.needs_a_teacher or (distilling and not config.data.ranker_score)
    return {"teacher": "Baselines"} if needed else {}


def _shipping(config: Config, learning: dict[str, Any], earlier: set[str]) -> Iterator[Step]:
    gated = {"gated": "Trainer"} if "Trainer" in earlier else {}
    baselines = {"baselines": "Baselines"} if "Baselines" in earlier else {}
    teacher = _teacher(config, distilling=bool(config.fine_tune.distill))
    yield Step(
        "FineTuner",
        "training.fine_tuner.run",
        inputs={"selection": "Selector", **_PREPARED, **gated, **teacher},
        outside=["transform_graph"],
        output="model",
        kind="Model",
        settings=lambda run: {
            "settings": config.fine_tune,
            "stored": run.stored,
            "live": run.start and run.start.folder,
            **learning,
        },
        reads=lambda run: run.network_files,
        also_keyed=lambda run: run.start and run.start.release.model,
        trains=True,
    )
    if config.catalogue:
        yield Step(
            "Catalogue",
            "serving.catalogue.run",
            inputs={"model": "FineTuner", "examples": "ExampleGen"},
            output="served",
            kind="Model",
            settings=lambda _: {"catalogue": config.catalogue, "network": config.model.network},
            reads=lambda run: run.catalogue_files | run.network_files,
        )
    served = {"model": "Catalogue" if config.catalogue else "FineTuner"}
    yield Step(
        "Evaluator",
        "evaluation.evaluator.run",
        inputs={**served, **_PREPARED, **baselines},
        output="evaluation",
        kind="Evaluation",
        settings=lambda _: {
            "network": config.model.network,
            "funnel": config.funnel,
            "expects_two_tower": config.baselines.two_tower and not config.select.frozen,
        },
    )
    measured = {**served, "evaluation": "Evaluator", "selection": "Selector"}
    yield Step(
        "Validator",
        "release.validator.run",
        inputs={**measured, **_PREPARED},
        output="blessing",
        kind="Blessing",
        settings=lambda run: {"serving": run.serving},
        cached=False,
    )
    yield Step(
        "Pusher",
        "release.pusher.run",
        inputs={"blessing": "Validator", **measured, **_PREPARED, **gated},
        output="results",
        settings=lambda run: {
            "output": run.output,
            "serving": run.serving,
            "settings": run.recorded_settings,
            "lineage": run.lineage,
        },
        cached=False,
    )
