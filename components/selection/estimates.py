"""Estimates how well any field set would do, on validation rows, without retraining for it."""

import itertools
from collections.abc import Sequence

import numpy as np

from fscd.components.io import progress
from fscd.components.io.batches import Batches
from fscd.components.selection.limits import Limits
from fscd.components.selection.search import FieldSet
from fscd.models import metrics
from fscd.models.batch import Stream, sample, shuffled
from fscd.models.model import Ranker
from fscd.models.subsets import Masks, SubsetScorer
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Stepper
from fscd.schemas.artifacts import Gates, ModelSpec, Statistics
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.encoding import Encoding

_SHORTLIST = 32
_MASKS = 2048
_HIDDEN = [64, 32]
_VALIDATION_ROWS = 500_000
_VALIDATION_CELLS = 2**25
_ROWS_PER_CLASS = 16_384
_SCHEDULE = [(1.0, 4), (0.3, 2), (0.1, 1)]  # Pace, and for how many epochs.
_STEPS_PER_EPOCH = (64, 1000)


def shortlist(
    gates: Gates, statistics: Statistics, limits: Limits, chosen: Sequence[str]
) -> list[str]:
    """The fields worth a closer look: the chosen ones, then the best by several measures.

    The gates close on a field that a better one covers. A tight budget may need just that field,
    so it also counts what a field tells alone, with and without its cost.
    """
    score, costs = dict(zip(gates.names, gates.scores, strict=True)), gates.costs.in_units()
    names = sorted(set(gates.names) - limits.drop, key=lambda name: (-score[name], name))
    signal = {name: statistics.fields[name].signal for name in names}
    by_signal = sorted(names, key=lambda name: -signal[name])
    by_value = sorted(names, key=lambda name: -signal[name] / max(costs.of([name]), 1e-6))
    orderer = [
        name for name in by_signal if name in limits.orderers and limits.fits({*limits.keep, name})
    ]
    merged = itertools.chain(
        chosen, orderer[:2], *zip(names[::2], names[1::2], by_value, by_signal, strict=False), names
    )
    return list(dict.fromkeys(merged))[: max(_SHORTLIST, len(chosen) + _SHORTLIST // 2)]


def _masks(names: Sequence[str], chosen: Sequence[str], limits: Limits, seed: int) -> np.ndarray:
    """Random field sets. Most cost about as much as `chosen`, and the rest span the frontier."""
    random, costs = np.random.default_rng(seed), limits.costs.in_units()
    own = np.array([costs.of([name]) for name in names]) + 1e-6
    near = own[[name in chosen for name in names]].sum() * random.uniform(0.8, 1.6, _MASKS)
    anywhere = np.exp(random.uniform(np.log(own.mean()), np.log(own.sum()), _MASKS))
    budgets = np.where(random.random(_MASKS) < 0.7, near, anywhere)
    favour = [1.5 * (name in chosen) + 9 * (name in limits.keep) for name in names]
    order = np.argsort(-(np.array(favour) + random.gumbel(size=(_MASKS, len(names)))), axis=1)
    masks = np.zeros((_MASKS, len(names)), bool)
    np.put_along_axis(masks, order, own[order].cumsum(axis=1) <= budgets[:, None], axis=1)
    return masks


class Estimates:
    """A small network, trained on the shortlist under random masks, and the rows that it scores."""

    def __init__(
        self,
        encoded: str,
        encoding: Encoding,
        chosen: Sequence[str],
        limits: Limits,
        base_rate: float,
        architecture: Architecture,
        training: Training,
        seed: int,
    ) -> None:
        progress.say(f"learning to score subsets of {len(encoding.fields)} fields")
        spec = ModelSpec(architecture=architecture.but(network="mlp", hidden=_HIDDEN))
        model = Ranker(
            encoding, spec, seed, Masks(_masks(encoding.names, chosen, limits, seed), seed)
        )
        model.start_at(base_rate)
        train = Batches(encoded, encoding, "train")
        stepper = Stepper(model, training, sum(train.sizes))
        passes = min(1, training.max_epochs / sum(epochs for _, epochs in _SCHEDULE))
        epoch = int(np.clip(passes * sum(train.sizes) // stepper.batch_size, *_STEPS_PER_EPOCH))
        stream = Stream(shuffled(train, seed))
        for pace, epochs in _SCHEDULE:
            stepper.pace.assign(pace)
            advance(stepper, [stream], epochs * epoch)

        most = min(_VALIDATION_ROWS, _VALIDATION_CELLS // len(limits.costs.own))
        rows = sample(Batches(encoded, encoding, "validation"), most)
        self.index, boost = _thinned(rows.label, seed)
        """Which of the first validation rows are scored."""
        rows = rows.take(self.index)
        self.label, self.weight = rows.label, (rows.weight * boost).astype(np.float32)
        self._scorer = SubsetScorer(model, rows)
        self.anchor, self.logits = self._scorer.anchor, self._scorer.logits

    def loss(self, names: FieldSet) -> float:
        logits = self.logits(names)
        per_row = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * self.label
        return float(np.average(per_row.astype(np.float64), weights=self.weight))

    def auc(self, names: FieldSet) -> float:
        return float(
            np.nan_to_num(metrics.auc(self.label, self.logits(names), self.weight), nan=0.5)
        )


def _thinned(label: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """A sample of each class, and weights that make up for it. Rare clicks are all kept."""
    rate = np.minimum(1, _ROWS_PER_CLASS / np.bincount(label.astype(int)).clip(1))[
        label.astype(int)
    ]
    index = np.flatnonzero(np.random.default_rng(seed).random(len(label)) < rate)
    return index, 1 / rate[index]
