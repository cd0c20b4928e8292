"""Says why a field was dropped, from what the selected fields leave unexplained."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from fscd.components.io.batches import Batches
from fscd.components.selection.estimates import Estimates
from fscd.components.selection.search import FieldSet
from fscd.models import metrics
from fscd.models.batch import sample
from fscd.schemas.artifacts import Statistics
from fscd.schemas.encoding import Encoding

Verdict = Literal["little signal", "covered", "too dear"]

_NOTABLE = 1e-3  # A share of the log loss.
_PRIOR = 5.0


class Reasons:
    """Judges a shortlisted field as the search did, and any other by a score test on residuals."""

    def __init__(
        self,
        encoded: str,
        encoding: Encoding,
        statistics: Statistics,
        estimates: Estimates,
        selected: FieldSet,
        shortlist: Sequence[str],
    ) -> None:
        self.statistics, self.estimates = statistics, estimates
        self.selected, self.shortlist = selected, shortlist
        rows = sample(Batches(encoded, encoding, "validation"), estimates.index[-1] + 1)
        rows = rows.take(estimates.index)
        # A multi field is judged by its first value.
        starts = np.cumsum(rows.bag_sizes).reshape(rows.bag_sizes.shape) - rows.bag_sizes
        ids = np.hstack([rows.ids, rows.bag_ids[starts]]).T
        self.ids = {
            name: np.unique(column, return_inverse=True)[1]
            for name, column in zip(encoding.names, ids, strict=True)
        }
        estimates.anchor(selected)
        self.loss = estimates.loss(selected)
        self.score = metrics.sigmoid(estimates.logits(selected))

    def explain(self, name: str) -> tuple[Verdict, str]:
        gain = (self._estimated_gain if name in self.shortlist else self._residual_gain)(name)
        if (share := gain / self.loss) > _NOTABLE:
            return "too dear", f"useful but too dear: it would cut log loss by about {share:.1%}"
        if self.statistics.fields[name].signal > _NOTABLE:
            return "covered", f"covered by {self._cover(name)}"
        return "little signal", "little signal"

    def _residual_gain(self, name: str) -> float:
        """The loss that an offset for each id would save, or 0 if chance can explain it."""
        weight, ids = self.estimates.weight, self.ids[name]
        residual = weight * (self.estimates.label - self.score)
        residual -= weight * residual.sum() / weight.sum()
        first, second, fourth = (np.bincount(ids, residual**power) for power in (1, 2, 4))
        curvature = np.bincount(ids, weight * self.score * (1 - self.score)) + _PRIOR
        found = np.sum((first**2 - second) / curvature)
        chance = np.sqrt(2 * np.sum(np.maximum(second**2 - fourth, 0) / curvature**2))
        return found / (2 * weight.sum()) if found > 5 * chance else 0.0

    def _estimated_gain(self, name: str) -> float:
        """The loss that the network saves with the field, or 0 if chance can explain it."""
        label, weight = self.estimates.label, self.estimates.weight
        score = metrics.sigmoid(self.estimates.logits(self.selected | {name}))
        saved = weight * (
            metrics.cross_entropy(label, self.score) - metrics.cross_entropy(label, score)
        )
        return saved.sum() / weight.sum() if saved.sum() > 3 * np.linalg.norm(saved) else 0.0

    def _cover(self, name: str) -> str:
        """The selected field that best predicts this one's click rates."""
        label, weight, ids = self.estimates.label, self.estimates.weight, self.ids[name]
        residual = weight * (label - np.average(label, weights=weight))
        effect = (np.bincount(ids, residual) / (np.bincount(ids, weight) + _PRIOR))[ids]
        effect -= effect.mean()

        def explained(other: str) -> float:
            sums, squares, rows = (np.bincount(self.ids[other], effect**p) for p in (1, 2, 0))
            return float(np.sum((sums**2 - squares) / np.maximum(rows - 1, 1)))

        return max(sorted(self.selected), key=explained)
