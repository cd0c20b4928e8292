"""Feature fields: what they hold, whose they are and what they cost to fetch."""

from collections.abc import Callable
from typing import Annotated, Literal, Self

import pydantic

from fscd.schemas.base import Record, Text, Texts

Kind = Literal["categorical", "numeric", "multi", "sequence", "vector"]
Side = Literal["user", "item", "cross"]
Wire = Literal["bytes", "int64", "float"]

MAX_COLUMNS = 10_000
MAX_CELL_BYTES = 2**20
MAX_LIST_LENGTH = 10_000
MAX_WIDTH = 1024

_ONLY_FOR = {
    "keys": ("sequence",),
    "length": ("sequence", "vector"),
    "vocabulary": ("categorical", "multi", "sequence"),
}


def _check_compute(value: object, handler: pydantic.ValidatorFunctionWrapHandler) -> object:
    try:
        return handler(value)
    except pydantic.ValidationError:
        raise ValueError(f"use simple, complex or a number from 0 up, but got {value!r}.") from None


Compute = Annotated[
    Literal["simple", "complex"] | pydantic.NonNegativeFloat, pydantic.WrapValidator(_check_compute)
]


class Declared(Record):
    """What the config says of a field. Whatever it leaves out is inferred or assumed."""

    kind: Kind | None = None
    """`categorical`, `numeric`, `multi`, `sequence` or `vector`. Inferred if omitted."""
    side: Side | None = None
    """`user` (one value per request), `item`, or `cross`, the default."""
    compute: Compute | None = None
    """`simple` (the default), `complex`, or the online compute cost as a number."""
    cost: pydantic.NonNegativeFloat | None = None
    """A measured cost in any unit, in place of the formula. Give it for all fields or none."""
    wire: Wire | None = None
    """The type that callers send: `bytes`, `int64` or `float`. Inferred if omitted."""
    delimiter: Annotated[Text, pydantic.Field(min_length=1)] | None = None
    """What separates the values of a list or a vector that is stored as text."""
    weighted: bool | None = None
    """Whether a `multi` field's values are `id:weight`. Inferred if some weight is a fraction."""
    missing: Texts = []
    """Text that means "no value" in this field alone."""
    width: Annotated[int, pydantic.Field(ge=1, le=MAX_WIDTH)] | None = None
    """The width of its embedding, in place of `model.width`."""
    keys: Text | None = None
    """For a `sequence`: the column of the candidate's id, whose keys and embeddings it shares."""
    length: Annotated[int, pydantic.Field(ge=1, le=MAX_LIST_LENGTH)] | None = None
    """A `vector`'s length, or how many of a `sequence`'s last values count. Inferred if omitted."""
    vocabulary: str | None = None
    """A file of its keys, in place of counting them. It may also hold starting embeddings."""

    def with_paths(self, change: Callable[[str], str]) -> Self:
        return self.but(vocabulary=change(self.vocabulary)) if self.vocabulary else self

    @pydantic.model_validator(mode="after")
    def _check_kind(self) -> Self:
        if self.kind and (fault := self.fault(self.kind)):
            raise ValueError(fault)
        return self

    def fault(self, kind: Kind) -> str | None:
        """Why these settings don't suit a field of this kind, if they don't."""
        for key, kinds in _ONLY_FOR.items():
            if getattr(self, key) and kind not in kinds:
                return f"`{key}` is for the kind {' or '.join(kinds)}, but this field is {kind}."
        if kind == "numeric" and self.wire == "bytes":
            return "a numeric field's wire type is float or int64, but got bytes."
        if kind == "vector" and self.wire not in (None, "float"):
            return f"a vector's wire type is float, but got {self.wire}."
        return None


class Field(Record):
    """A field once everything about its values is settled."""

    name: str
    kind: Kind
    side: Side = "cross"
    wire: Wire
    delimiter: str | None = None
    missing: list[str] = []
    cleaned: bool = False
    """Whether text is trimmed and null markers are missing. Only the first release didn't."""
    bracketed: bool = False
    """Whether lists are written in brackets, within which `delimiter` separates their values."""
    weighted: bool = False
    """Whether values end in a weight, as in `t3:0.7`."""
    zero_fractions: bool = False
    """Whether text such as `1003.0` stands for `1003`."""
    width: int | None = None
    length: int = 0
    """A vector's length, or the most values of a sequence that count."""
    keys_of: str | None = None
    """For a sequence: the column whose keys it shares."""
    vocabulary: str | None = None

    @property
    def is_list(self) -> bool:
        return self.kind in ("multi", "sequence")

    @property
    def has_length(self) -> bool:
        """Whether a row has several values, and so its tensor one more dimension."""
        return self.is_list or self.kind == "vector"

    @property
    def has_weights(self) -> bool:
        """Whether the weights count. In a sequence they are only cut off."""
        return self.weighted and self.kind == "multi"

    @property
    def has_keys(self) -> bool:
        return self.is_list or self.kind == "categorical"

    def declared(self) -> Declared:
        return Declared(
            kind=self.kind,
            side=self.side,
            wire=self.wire,
            # A pipe is also the delimiter of a field that had none, so it must not be required.
            delimiter=None if self.delimiter == "|" else self.delimiter,
            weighted=self.weighted or None,
            missing=self.missing,
            width=self.width,
            keys=self.keys_of,
            length=self.length or None,
            vocabulary=self.vocabulary,
        )
