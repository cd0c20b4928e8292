"""FineTuner: trains the pre-ranker on the selected fields, from the gated model, and exports it."""

from collections.abc import Callable

import numpy as np

from fscd.components.io import progress, store
from fscd.components.io.batches import RANKER_SCORE, Batches, read_part
from fscd.components.io.weights import FileJournal, load_model, read_model
from fscd.components.serving.export import export, inputs_of
from fscd.models import metrics
from fscd.models.batch import Rows
from fscd.models.model import Ranker
from fscd.models.training.loop import fit, one_pass
from fscd.models.training.strategy import strategy
from fscd.models.training.warm_start import warm_start
from fscd.schemas.artifacts import (
    MEASURED_MODEL,
    SAVED_MODEL,
    SOURCE,
    Examples,
    ModelSpec,
    Statistics,
)
from fscd.schemas.config.learning import Architecture, FineTuning, Training
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.selection import Selection


def run(
    selection: str,
    examples: str,
    encoded: str,
    out: str,
    settings: FineTuning,
    architecture: Architecture,
    training: Training,
    seed: int,
    gated: str | None = None,
    baselines: str | None = None,
    live: str | None = None,
    checkpoints: str | None = None,
) -> None:
    """Starts from the `gated` model, or else from the `live` version, or else from nothing."""
    encoding = store.load(Encoding, encoded).only(store.load(Selection, selection).selected)
    data, spec = store.load(Examples, examples).data, ModelSpec(architecture=architecture)
    train = Batches(encoded, encoding, "train")
    if settings.distill:
        train = _Distilled(encoded, encoding, settings.distill, baselines, architecture.network)
    notes = []
    with strategy().scope():
        model = Ranker(encoding, spec, seed)
        model.start_at(store.load(Statistics, encoded).splits["train"].base_rate)
        source = gated or (live and f"{live}/{SOURCE}")
        if source and not warm_start(model, read_model(source)):
            notes.append(
                "Training started afresh: the live model has other fields or another shape."
            )
        journal = FileJournal("pre_ranker", checkpoints, out)
        fit(model, train, Batches(encoded, encoding, "validation"), training, seed, journal)
        arrays = {SAVED_MODEL: model.arrays()}
        if settings.through_newest:
            progress.say("training on the newest rows")
            one_pass(
                model,
                Batches(encoded, encoding, "validation", "test"),
                training,
                seed,
                sum(train.sizes),
            )
            arrays = {MEASURED_MODEL: arrays[SAVED_MODEL], SAVED_MODEL: model.arrays()}

    progress.say("exporting")
    plain = Ranker(encoding, spec)  # Outside the strategy, so that the export runs anywhere.
    for folder, weights in arrays.items():
        plain.assign(weights)
        export(plain, inputs_of(plain, data).but(notes=notes), f"{out}/{folder}")


class _Distilled(Batches):
    """The training rows, with each label moved a `share` of the way to the ranker's score."""

    def __init__(
        self, encoded: str, encoding: Encoding, share: float, teacher: str | None, network: str
    ) -> None:
        super().__init__(encoded, encoding, "train")
        self.share = share
        self.scores: Callable[[int], np.ndarray] = self._logged
        if teacher:
            ranker = load_model(f"{teacher}/ranker", network)
            rows = Batches(encoded, ranker.encoding, "train")
            self.scores = lambda index: metrics.sigmoid(ranker.logits(rows.load(index)))

    def _logged(self, index: int) -> np.ndarray:
        scores = read_part(self.uris[index], [RANKER_SCORE])[RANKER_SCORE].to_numpy()
        if not metrics.is_probability(scores):
            raise InputError("fine_tune.distill needs a data.ranker_score between 0 and 1.")
        return scores

    def load(self, index: int) -> Rows:
        rows = super().load(index)
        target = rows.label + self.share * (self.scores(index) - rows.label)
        return rows._replace(label=target.astype(np.float32))
