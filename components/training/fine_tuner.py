"""FineTuner: trains the pre-ranker on the selected fields, from the gated model, and exports it."""

import math

from fscd.components.io import progress, store, weights
from fscd.components.io.batches import Prepared
from fscd.components.selection.latency import Clock
from fscd.components.serving import front
from fscd.components.serving.export import export, inputs_of
from fscd.components.training.checkpoints import FileCheckpoints
from fscd.components.training.course import Course
from fscd.components.training.distilling import Distilled
from fscd.components.training.sizing import smallest
from fscd.models.model import Model
from fscd.models.training.loop import one_pass
from fscd.models.training.stepper import Lesson
from fscd.models.training.warm_start import warm_start
from fscd.schemas.artifacts import MEASURED_MODEL, SAVED_MODEL, SOURCE, Examples, ModelSpec
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, FineTuning, Training
from fscd.schemas.job import Site
from fscd.schemas.selection import Selection


def run(
    selection: str,
    examples: str,
    encoded: str,
    out: str,
    settings: FineTuning,
    architecture: Architecture,
    training: Training,
    funnel: Funnel,
    seed: int,
    site: Site,
    stored: list[str],
    gated: str | None = None,
    teacher: str | None = None,
    live: str | None = None,
    transform_graph: str | None = None,
) -> None:
    """Starts from the `gated` model, or else from the `live` version, or else from nothing.

    `transform_graph` is the output of the stock Transform that made the examples, if one did.
    """
    course = Course(Prepared(encoded, teacher), training, funnel, seed)
    chosen = store.load(Selection, selection)
    encoding = course.prepared.encoding.only(chosen.selected)
    sizes = architecture.sizes() if gated else [_as_selected(architecture, chosen)]
    notes, before = [], None
    with course.scope(site):
        model = Model(encoding, ModelSpec(architecture=sizes[0], goal=course.goal), seed)
        course.start(model)
        source = gated or (live and f"{live}/{SOURCE}")
        if source and not warm_start(model, weights.read(source)):
            notes.append(
                "Training started afresh: the live model has other fields or another shape."
            )
        ranker = None
        if distilling := settings.distill and not course.goal.passed:
            ranker = (
                weights.load_model(f"{teacher}/ranker", architecture.network) if teacher else None
            )

        def train(own: Model) -> float:
            lessons = course.lessons(own, "train")
            if distilling:
                lessons = [
                    Lesson(Distilled(course.feeds(own, "train")[0], settings.distill, ranker))
                ]
            name = "-".join(
                map(str, ["pre_ranker", *own.spec.architecture.layers, own.spec.architecture.width])
            )
            return min(
                r.validation_loss
                for r in course.fit(own, FileCheckpoints(name, site, out), lessons)
            )

        clock = Clock(chosen.costs, encoding, stored)
        fitting = [
            s
            for s in sizes
            if clock.total_ms(chosen.selected, s) <= (chosen.latency_ms or math.inf)
        ]
        model = smallest(
            model, train(model), fitting or sizes[-1:], not architecture.width, train, seed
        )
        trained = {SAVED_MODEL: weights.weights_of(model)}
        if settings.through_newest:
            progress.say("training on the newest rows")
            newest = course.lessons(model, "validation", "test")
            one_pass(model, newest, training, seed, sum(course.feeds(model, "train")[0].sizes))
            course.calibrate(model, "validation", "test")
            trained = {MEASURED_MODEL: trained[SAVED_MODEL], SAVED_MODEL: weights.weights_of(model)}

    progress.say("exporting")
    inputs = inputs_of(encoding, course.goal, store.load(Examples, examples).data).but(notes=notes)
    if transform_graph:
        before, inputs = front.build(transform_graph, inputs)
    for folder, own in trained.items():
        export(own, inputs, f"{out}/{folder}", front=before)


def _as_selected(architecture: Architecture, chosen: Selection) -> Architecture:
    """A frozen list keeps the size that its run chose, where `model` still leaves that open."""
    earlier = chosen.network or Architecture()
    sizes = {
        key: getattr(architecture, key) or getattr(earlier, key) for key in ("width", "hidden")
    }
    return architecture.but(**sizes).settled()
