"""Trainer: learns the gates, with the model around them, on all fields."""

from fscd.components.io import store, weights
from fscd.components.io.batches import Prepared
from fscd.components.training.checkpoints import FileCheckpoints
from fscd.components.training.course import Course
from fscd.models import loss
from fscd.models.keras2 import Gate
from fscd.models.model import Model
from fscd.models.objectives.objective import Objective
from fscd.schemas.artifacts import Gates, ModelSpec
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Gating, Training
from fscd.schemas.cost import Pricing, price
from fscd.schemas.fields import Declared
from fscd.schemas.job import Site


def run(
    encoded: str,
    out: str,
    declared: dict[str, Declared],
    pricing: Pricing,
    gating: Gating,
    architecture: Architecture,
    training: Training,
    funnel: Funnel,
    seed: int,
    site: Site,
    teacher: str | None = None,
) -> None:
    course = Course(Prepared(encoded, teacher), training, funnel, seed)
    encoding, goal = course.prepared.encoding, course.goal.for_selection()
    costs = price(encoding.fields, declared, pricing, architecture.embedding_width, funnel.timed)
    in_units = costs.in_units()
    rows = sum(course.prepared.parts("lists" if goal.passed else "log", "train").values())
    with course.scope(site):
        weight = loss.cost_weight(gating, rows, Objective(goal).baseline)
        gate = Gate(in_units.own, weight, gating.temperature, gating.method, in_units.groups, seed)
        model = Model(
            encoding, ModelSpec(architecture=architecture.settled(), goal=goal), seed, gate
        )
        lessons = course.held_out(model, gating.holdout)
        model.embedder.zero_all_keys_but(lessons[0].feed.part(0))
        course.start(model)
        history = course.fit(model, FileCheckpoints("gated", site, out), lessons, gating)
    weights.save(weights.weights_of(model), out)
    gates = Gates(
        names=encoding.names,
        scores=list(gate.scores().values()),
        keep_probabilities=list(gate.keep_probabilities().values()),
        costs=costs,
        history=history,
    )
    store.save(gates, out)
