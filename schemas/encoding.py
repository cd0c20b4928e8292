"""The encoding: how a raw value becomes an id. It is data, applied by Arrow and by TensorFlow.

Every field has its own ids. 0 is a missing value and 1 an unseen one. From 2 up, a categorical
or multi field has one id for each key, and a numeric field one for each bucket.
"""

from collections.abc import Collection

from fscd.schemas.base import Stored
from fscd.schemas.fields import Field

MISSING, UNSEEN, FIRST = 0, 1, 2

MISSING_ON_THE_WIRE = {"bytes": b"", "int64": -(2**63), "float": float("nan")}
"""What stands for "no value" in a tensor, which has no nulls."""


class Encoded(Field):
    """One field's ids."""

    keys: list[str] = []
    """Frequent values as text, the most frequent first."""
    edges: list[float] = []
    """Rising float32 values. A value equal to an edge falls in the bucket above it."""

    @property
    def size(self) -> int:
        return FIRST + (len(self.edges) + 1 if self.kind == "numeric" else len(self.keys))

    def bare(self) -> Field:
        return Field(**{key: getattr(self, key) for key in Field.model_fields})


class Encoding(Stored):
    """The fields of a model in its order, which puts `multi` fields last."""

    FILE = "encoding.json"

    fields: list[Encoded]

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def offsets(self) -> list[int]:
        """Where each field's ids start in the one table that holds them all, then its size."""
        offsets = [0]
        for field in self.fields:
            offsets.append(offsets[-1] + field.size)
        return offsets

    def only(self, names: Collection[str]) -> "Encoding":
        kept = set(names)
        return Encoding(fields=[field for field in self.fields if field.name in kept])
