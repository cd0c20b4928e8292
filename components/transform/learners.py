"""What each kind of field learns from the training rows."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.io.columns import lengths
from fscd.components.transform import unfit, vocabulary
from fscd.components.transform.vocabulary import Numbers
from fscd.schemas.artifacts import Examples
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import Encoded
from fscd.schemas.fields import Field, Kind

_LONGEST_BY_DEFAULT = 512


class Seen(NamedTuple):
    """What the training rows showed of one field."""

    summaries: Sequence[Any]
    """`Learner.summary` of each part."""
    counts: pa.Table | None
    """Its frequent values, if they were counted."""


class Learner:
    """Keys, the most frequent first. That is all that a categorical or a multi field learns."""

    def __init__(self, field: Field, examples: Examples, settings: Vocabulary) -> None:
        self.field, self.examples, self.settings = field, examples, settings

    @property
    def counts(self) -> bool:
        """Whether its values must be counted."""
        return self.field.has_keys and not (self.field.vocabulary or self.field.keys_of)

    @staticmethod
    def summary(values: pa.Array, share: float) -> object:
        """What else to keep of a part, which holds this `share` of the rows."""
        return None

    def encoded(self, seen: Seen) -> Encoded:
        keys = [] if seen.counts is None else seen.counts["value"].to_pylist()
        return Encoded(**dict(self.field), keys=keys)

    def useless(self, seen: Seen) -> str | None:
        """Why the field, if it was only inferred, has nothing to teach."""
        return None if seen.counts is None else unfit.useless_keys(seen.counts, self.examples)


class _Sequence(Learner):
    @staticmethod
    def summary(values: pa.Array, share: float) -> int:
        return int(lengths(values).max(initial=1))

    def encoded(self, seen: Seen) -> Encoded:
        longest = min(max(seen.summaries), _LONGEST_BY_DEFAULT)
        return super().encoded(seen).but(length=self.field.length or longest)


class _Numeric(Learner):
    @staticmethod
    def summary(values: pa.Array, share: float) -> Numbers:
        return Numbers.of(values, share)

    def encoded(self, seen: Seen) -> Encoded:
        edges = vocabulary.knots(
            Numbers.joined(seen.summaries), self.settings.buckets, self._clicks
        )
        return Encoded(**dict(self.field), edges=edges, interpolated=True)

    @property
    def _clicks(self) -> float:
        """The rows of the rarer class. In lists, or of a grade or an amount, every row teaches."""
        data = self.examples.data
        if self.examples.lists or data.labels[data.main_label].kind != "binary":
            return math.inf
        main = self.examples.splits["train"].labels[data.main_label]
        return min(main.positives, main.present - main.positives)

    def useless(self, seen: Seen) -> str | None:
        sample = Numbers.joined(seen.summaries).sample
        return unfit.useless_numbers(self.field.name, sample, self.examples)


class _Vector(Learner):
    @staticmethod
    def summary(values: pa.Array, share: float) -> tuple[float, int]:
        numbers = values.flatten().to_numpy().astype(np.float64)
        numbers = numbers[np.isfinite(numbers)]
        return float(numbers @ numbers), len(numbers)

    def encoded(self, seen: Seen) -> Encoded:
        squares, count = np.sum(seen.summaries, axis=0)
        return Encoded(**dict(self.field), scale=math.sqrt(squares / count) if squares else 1.0)


LEARNERS: dict[Kind, type[Learner]] = {
    "categorical": Learner,
    "numeric": _Numeric,
    "multi": Learner,
    "sequence": _Sequence,
    "vector": _Vector,
}
