"""How much each field tells of the label alone, and whether it tells too much.

An outcome, such as play time, is known only after the click. Its AUC may be low, since it is often
zero. What marks it is purity: some of its values all but guarantee a click. A strong honest field,
such as occupation for income, makes a click likely but never certain.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.io import batches
from fscd.components.io.columns import is_list, lengths
from fscd.models import metrics
from fscd.schemas.artifacts import Examples, FieldStatistics, Rates, Statistics
from fscd.schemas.encoding import Encoded

_SCREENED_ROWS = 200_000
_SCREENED_CELLS = 2**25
_PRIOR_ROWS = 20
_MIN_ROWS = 30


class Tally(NamedTuple):
    """The weight of the clicks, and of all rows, at each of a field's ids."""

    clicks: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, ids: pa.Array, label: np.ndarray, weight: np.ndarray, size: int) -> "Tally":
        if is_list(ids):
            sizes = lengths(ids)
            ids, label, weight = ids.flatten(), label.repeat(sizes), (weight / sizes).repeat(sizes)
        index = ids.to_numpy().astype(np.intp)
        return cls(np.bincount(index, weight * label, size), np.bincount(index, weight, size))

    @property
    def base_rate(self) -> float:
        return float(np.clip(self.clicks.sum() / self.rows.sum(), 1e-6, 1 - 1e-6))

    def flipped(self) -> "Tally":
        return Tally(self.rows - self.clicks, self.rows)

    def purity(self, ids: np.ndarray) -> tuple[float, float]:
        """The click rate at some ids, and their share of all clicks. Zeros if they are too rare."""
        clicks, rows = self.clicks[ids].sum(), self.rows[ids].sum()
        return (
            (clicks / rows, clicks / self.clicks.sum()) if rows >= _MIN_ROWS and clicks else (0, 0)
        )


def screen(
    fields: list[Encoded], counts: Mapping[str, Any], examples: Examples, encoded: str
) -> Statistics:
    """The fields' statistics, with those that give the label away under `left_out`.

    `counts` has, by split and then by field, the missing values, unseen values, values and rows.
    """
    train, validation = (
        _tallies(fields, examples, encoded, split) for split in ("train", "validation")
    )
    found = Statistics(splits=examples.splits, fields={})
    for index, field in enumerate(fields):
        rates = {}
        for split, table in counts.items():
            missing, unseen, values, rows = table[index]
            rates[split] = Rates(missing=missing / rows, unseen=unseen / values)
        auc, signal = strength(train[index], validation[index])
        found.fields[field.name] = FieldStatistics(rates=rates, auc=auc, signal=signal)
        leak, doubt = judge(train[index], validation[index], auc)
        if why := leak or doubt:
            (found.left_out if leak else found.review)[field.name] = why
    return found


def _tallies(fields: list[Encoded], examples: Examples, encoded: str, split: str) -> list[Tally]:
    wanted = min(_SCREENED_ROWS, _SCREENED_CELLS // len(fields))
    names = [*(field.name for field in fields), batches.LABEL, batches.WEIGHT]
    totals = [np.zeros((2, field.size)) for field in fields]
    for part, rows in examples.splits[split].parts.items():
        if wanted <= 0:
            break
        wanted -= rows
        columns = batches.read_part(f"{encoded}/{part}.arrow", names)
        label = columns[batches.LABEL].to_numpy()
        weight = columns[batches.WEIGHT].to_numpy() if examples.data.weight else np.ones(rows)
        for field, total in zip(fields, totals, strict=True):
            total += Tally.of(columns[field.name], label, weight / weight.mean(), field.size)
    return [Tally(*total) for total in totals]


def strength(train: Tally, validation: Tally) -> tuple[float, float]:
    """The validation AUC of each id's training click rate, and the share of log loss it saves."""
    prior = _PRIOR_ROWS / (4 * train.base_rate * (1 - train.base_rate))
    seen = validation.rows > 0
    rate = ((train.clicks + prior * train.base_rate) / (train.rows + prior))[seen]
    label, score = np.repeat([1.0, 0.0], len(rate)), np.tile(rate, 2)
    weight = np.concatenate([validation.clicks[seen], validation.flipped().clicks[seen]])
    constant = metrics.logloss(label, np.full(len(label), train.base_rate), weight)
    auc = float(np.nan_to_num(metrics.auc(label, score, weight), nan=0.5))
    return auc, 1 - metrics.logloss(label, score, weight) / constant


def judge(train: Tally, validation: Tally, auc: float) -> tuple[str | None, str | None]:
    """Why a field gives the label away, or else why it deserves a review, or neither."""
    views = [("clicks", train, validation)]
    if train.base_rate > 0.5:
        views.append(("non-clicks", train.flipped(), validation.flipped()))
    review = f"its AUC alone is {auc:.2f}" if auc >= 0.75 else None
    for name, seen, held_out in views:
        # A rate is only telling if it has several times the odds of the base rate.
        odds = seen.base_rate / (1 - seen.base_rate)
        unusual = np.arange(len(seen.rows)) != seen.rows.argmax()
        rate, share = seen.purity(unusual)
        text = f"{rate:.0%} of the rows away from its usual value are {name}"
        if rate >= max(0.9, 10 * odds / (1 + 10 * odds)) and share >= 0.005:
            return text, None
        if rate >= max(0.75, 4 * odds / (1 + 4 * odds)):
            review = review or text
        rate, share = held_out.purity(seen.clicks >= 0.95 * np.maximum(seen.rows, 5))
        if rate >= max(0.98, 50 * odds / (1 + 50 * odds)) and share >= 0.5:
            return f"values that hold {share:.0%} of the {name} are {rate:.0%} {name}", None
    return (f"its AUC alone is {auc:.3f}", None) if auc >= 0.98 else (None, review)
