"""How much each field tells of the label alone, and whether it tells too much.

An outcome, such as play time, is known only after the click. Its AUC may be low, since it is often
zero. What marks it is lift: some of its values multiply the odds of a click far more than any
honest field's do. The bars lie between the two in public logs. The strongest honest field that we
know of, the last campaign's success in the UCI bank data, has about 15 times the base odds.
"""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.io import parts
from fscd.components.io.columns import is_list, lengths
from fscd.components.transform import outcome
from fscd.components.transform.encoder import flat_ids
from fscd.models import metrics
from fscd.schemas.artifacts import Examples, FieldStatistics, Rates, Statistics
from fscd.schemas.encoding import FIRST, Encoded

_SCREENED_ROWS = 200_000
_SCREENED_CELLS = 2**25
_PRIOR_ROWS = 20
_MIN_ROWS = 30
_MIN_CLICKS = 10
_RARE = 0.1
_OUTCOME_NAME = re.compile(
    r"(?i)^(is|has|did)?_?(like|share|follow|comment|forward|purchase|buy|bought|order|conver[st]"
    r"|install|(add_?(to_?)?)?cart|dwell|play_?time|watch_?time|revenue|profile_?enter)(d|ed|ion)?"
    r"(_?(time|ms|s|sec|seconds|amount|value|flag))*$"
)


class Tally(NamedTuple):
    """The weight of the clicks, and of all rows, at each of a field's ids."""

    clicks: np.ndarray
    rows: np.ndarray

    @classmethod
    def of(cls, ids: pa.Array, label: np.ndarray, weight: np.ndarray, size: int) -> "Tally":
        if is_list(ids):
            sizes = lengths(ids)
            label, weight = label.repeat(sizes), (weight / sizes).repeat(sizes)
        index = flat_ids(ids).astype(np.intp)
        return cls(np.bincount(index, weight * label, size), np.bincount(index, weight, size))

    @property
    def base_rate(self) -> float:
        return float(np.clip(self.clicks.sum() / (self.rows.sum() or 1), 1e-6, 1 - 1e-6))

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
        auc = auc_alone(train[index], validation[index])
        found.fields[field.name] = FieldStatistics(rates=rates, auc=auc)
        leak, doubt = judge(field.name, train[index], validation[index], auc)
        # The ranker's score is made from the fields, so none can be said to give it away.
        if examples.data.labels and (why := leak or doubt):
            (found.left_out if leak else found.review)[field.name] = why
    return found


def _tallies(fields: list[Encoded], examples: Examples, encoded: str, split: str) -> list[Tally]:
    wanted = min(_SCREENED_ROWS, _SCREENED_CELLS // len(fields))
    label = parts.label_column(examples.data.main_label)
    names = [*(f.name for f in fields), label, parts.WEIGHT, parts.RANKER_SCORE, parts.REQUEST]
    totals = [np.zeros((2, max(field.size, FIRST + 1))) for field in fields]
    for stem, rows in examples.splits[split].parts.items():
        if wanted <= 0:
            break
        part = parts.Part(f"{encoded}/{stem}", names)
        if label in part:
            clicks = outcome.of_label(part[label].to_numpy(), examples)
        else:
            clicks = outcome.of_lists(*(part[name].to_numpy() for name in names[-2:]))
        weight = part[parts.WEIGHT].to_numpy() if parts.WEIGHT in part else np.ones(rows)
        weight = np.where(np.isnan(clicks), 0, weight / weight.mean())
        wanted -= int(np.count_nonzero(weight))
        clicks = np.nan_to_num(clicks)
        for field, total in zip(fields, totals, strict=True):
            total += Tally.of(part[field.name], clicks, weight, total.shape[1])
    return [Tally(*total) for total in totals]


def auc_alone(train: Tally, validation: Tally) -> float:
    """The validation AUC of each id's training click rate."""
    prior = _PRIOR_ROWS / (4 * train.base_rate * (1 - train.base_rate))
    seen = validation.rows > 0
    if not seen.any():
        return 0.5
    rate = ((train.clicks + prior * train.base_rate) / (train.rows + prior))[seen]
    label, score = np.repeat([1.0, 0.0], len(rate)), np.tile(rate, 2)
    weight = np.concatenate([validation.clicks[seen], validation.flipped().clicks[seen]])
    return float(np.nan_to_num(metrics.auc(label, score, weight).value, nan=0.5))


def judge(name: str, train: Tally, validation: Tally, auc: float) -> tuple[str | None, str | None]:
    """Why a field likely gives the label away, or else why it deserves a review, or neither."""
    views = [("clicks", train, validation)]
    if train.base_rate > 0.5:
        views.append(("non-clicks", train.flipped(), validation.flipped()))
    review = f"its AUC alone is {auc:.2f}" if auc >= 0.75 else None
    for events, seen, held_out in views:
        base = seen.base_rate
        unusual = np.arange(len(seen.rows)) != seen.rows.argmax()
        rate, share = seen.purity(unusual)
        text = f"{rate:.0%} of the rows away from its usual value are {events}, against {base:.1%}"
        is_high = rate >= _lifted(base, 4, 0.75) or rate >= _lifted(base, 8, 0.05)
        is_high &= seen.clicks[unusual].sum() >= _MIN_CLICKS
        is_pure = rate >= _lifted(base, 10, 0.9) or rate >= _lifted(base, 25, 0.25)
        if is_high and ((is_pure and share >= 0.005) or _OUTCOME_NAME.search(name)):
            return text, None
        review = review or (text if is_high else None)
        for chosen, held in [(0.95, _lifted(base, 50, 0.98)), (_lifted(base, 25, 0.25),) * 2]:
            rate, share = held_out.purity(seen.clicks >= chosen * np.maximum(seen.rows, 5))
            # Where clicks are common, only values that all but guarantee one are telling.
            if rate >= held and share >= 0.5 and (chosen == 0.95 or base < _RARE):
                return (
                    f"values that hold {share:.0%} of the {events} are {rate:.0%} {events}",
                    None,
                )
    return (f"its AUC alone is {auc:.3f}", None) if auc >= 0.98 else (None, review)


def _lifted(base_rate: float, lift: float, least: float) -> float:
    """The rate with `lift` times the odds of the base rate, or `least` if that is more."""
    odds = lift * base_rate / (1 - base_rate)
    return max(least, odds / (1 + odds))
