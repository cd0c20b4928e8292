"""The encoding: how a raw value becomes an id. It is data, applied by Arrow and by TensorFlow.

Every field has its own ids. 0 is a missing value and 1 an unseen one. From 2 up, a field with keys
has one id for each key, and a numeric field one for each edge.
"""

from collections.abc import Collection

from fscd.schemas.base import Stored
from fscd.schemas.fields import Field

MISSING, UNSEEN, FIRST = 0, 1, 2

MISSING_ON_THE_WIRE = {"bytes": b"", "int64": -(2**63), "float": float("nan")}
"""What stands for "no value" in a tensor, which has no nulls."""

USUAL_LIST = 8
"""The length that is assumed of a list."""


class Encoded(Field):
    """One field's ids."""

    keys: list[str] = []
    """Frequent values as text, the most frequent first. A sequence has a copy of shared ones."""
    edges: list[float] = []
    """Rising float32 values."""
    interpolated: bool = False
    """Whether a number lies part of the way from one edge's id to the next's. In version 1 it has
    the id of its bucket, and a number equal to an edge falls in the bucket above."""
    scale: float = 1.0
    """The root mean square of a vector's values."""
    candidate: Field | None = None
    """For a sequence that shares keys: the input that holds the candidate's key."""

    @property
    def size(self) -> int:
        return FIRST + (len(self.edges) + 1 if self.kind == "numeric" else len(self.keys))

    @property
    def owner(self) -> str:
        """The name under which its embeddings are kept."""
        return self.keys_of or self.name

    @property
    def inputs(self) -> list[Field]:
        """What callers must send for it."""
        return [self.bare(), *filter(None, [self.candidate])]

    def bare(self) -> Field:
        return Field(**{key: getattr(self, key) for key in Field.model_fields})


class Encoding(Stored):
    """The fields of a model, in its order."""

    FILE = "encoding.json"

    version: int = 2
    fields: list[Encoded]

    @property
    def names(self) -> list[str]:
        return [field.name for field in self.fields]

    @property
    def inputs(self) -> list[Field]:
        """What callers must send: the fields, and the candidates' keys that sequences attend to."""
        wanted = {own.name: own for field in self.fields for own in field.inputs}
        return list((wanted | {field.name: field.bare() for field in self.fields}).values())

    @property
    def cells_per_row(self) -> int:
        """About how many values a row has."""
        return sum(f.length or (USUAL_LIST if f.is_list else 1) for f in self.fields)

    def only(self, names: Collection[str]) -> "Encoding":
        kept = set(names)
        return Encoding(fields=[field for field in self.fields if field.name in kept])


def weights_column(name: str) -> str:
    """The encoded column with the weight of each of a weighted list's values."""
    return f"fscd:weights:{name}"


def candidate_column(name: str) -> str:
    """The encoded column with the id of the candidate that a sequence attends to."""
    return f"fscd:candidate:{name}"


def match_column(name: str) -> str:
    """The encoded column with how far back the candidate last was in a sequence, or 0 if never."""
    return f"fscd:match:{name}"
