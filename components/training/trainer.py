"""Trainer: learns the gates, with the model around them, on all fields."""

from fscd.components.io import store
from fscd.components.io.batches import Batches
from fscd.components.io.weights import FileJournal, save_model
from fscd.models import loss
from fscd.models.gate import Gate
from fscd.models.model import Ranker
from fscd.models.training.loop import fit
from fscd.models.training.strategy import strategy
from fscd.schemas.artifacts import Gates, ModelSpec, Statistics
from fscd.schemas.config.learning import Architecture, Gating, Training
from fscd.schemas.cost import Pricing, price
from fscd.schemas.encoding import Encoding
from fscd.schemas.fields import Declared


def run(
    encoded: str,
    out: str,
    declared: dict[str, Declared],
    pricing: Pricing,
    gating: Gating,
    architecture: Architecture,
    training: Training,
    seed: int,
    checkpoints: str | None = None,
) -> None:
    encoding, split = store.load(Encoding, encoded), store.load(Statistics, encoded).splits["train"]
    costs = price(encoding.fields, declared, pricing, architecture.width)
    in_units = costs.in_units()
    train, validation = (Batches(encoded, encoding, name) for name in ("train", "validation"))
    with strategy().scope():
        weight = loss.cost_weight(gating, split)
        gate = Gate(in_units.own, weight, gating.temperature, gating.method, in_units.groups, seed)
        model = Ranker(encoding, ModelSpec(architecture=architecture), seed, gate)
        model.start_at(split.base_rate)
        journal = FileJournal("gated", checkpoints, out)
        history = fit(model, train, validation, training, seed, journal, gating)
    save_model(model, out)
    gates = Gates(
        names=encoding.names,
        scores=list(gate.scores().values()),
        keep_probabilities=list(gate.keep_probabilities().values()),
        costs=costs,
        history=history,
    )
    store.save(gates, out)
