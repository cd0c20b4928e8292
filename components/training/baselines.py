"""Baselines: the all-fields ranker and a two-tower model, trained just as the pre-ranker is."""

from fscd.components.io import store
from fscd.components.io.batches import Batches
from fscd.components.io.weights import FileJournal, save_model
from fscd.models.model import Ranker
from fscd.models.training.loop import fit
from fscd.models.training.strategy import strategy
from fscd.schemas.artifacts import ModelSpec, Statistics
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.encoding import Encoding


def run(
    encoded: str,
    out: str,
    ranker: bool,
    two_tower: bool,
    architecture: Architecture,
    training: Training,
    seed: int,
    checkpoints: str | None = None,
) -> None:
    encoding, split = store.load(Encoding, encoded), store.load(Statistics, encoded).splits["train"]
    sided = encoding.only([field.name for field in encoding.fields if field.side != "cross"])
    wanted = {"ranker": encoding} if ranker else {}
    if two_tower and {field.side for field in sided.fields} == {"user", "item"}:
        wanted["two_tower"] = sided
    for name, fields in wanted.items():
        train, validation = (Batches(encoded, fields, part) for part in ("train", "validation"))
        spec = ModelSpec(architecture=architecture, two_tower=name == "two_tower")
        with strategy().scope():
            model = Ranker(fields, spec, seed)
            model.start_at(split.base_rate)
            fit(model, train, validation, training, seed, FileJournal(name, checkpoints, out))
        save_model(model, f"{out}/{name}")
