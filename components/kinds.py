"""Settles each field's kind and wire type, from the config and the whole log's profile."""

import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fscd.components import intake, times
from fscd.components.profiling import DELIMITERS
from fscd.schemas.artifacts import Examples
from fscd.schemas.data import Data
from fscd.schemas.errors import InputError, suggestion
from fscd.schemas.fields import Declared, Field, Kind, Wire
from fscd.schemas.profile import Profile

_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(ids?|uid|uuid|key|code|zip|sku|hash)($|[^a-z]))|[a-z]I[dD]s?$"
)
_TIME_NAME = re.compile(r"(?i)date|day|time|hour|(^|[^a-z])(ts|dt|ds|at)($|[^a-z])")
_COMMON_MARKERS = {"na", "n/a", "#n/a", "null", "none", "?", "-", r"\n"}
_WORDS_AMONG_NUMBERS = 2


class AmbiguousError(InputError):
    """A column could be read in two ways, and only the user can tell which."""


def is_time(name: str, profile: Profile) -> bool:
    """Whether a column holds dates or moments."""
    if profile.has_words or profile.longest > 1:
        return False
    if profile.has_dates or profile.low is None or profile.high is None:
        return profile.has_dates
    return (
        bool(_TIME_NAME.search(name)) and times.Clock.guess(profile.low, profile.high).tells_dates
    )


def infer(examples: Examples, drafting: bool) -> tuple[list[Field], dict[str, str]]:
    """A field for each column that can be one, and the reason for each that can't.

    An ambiguous column is an error, unless we are `drafting` a config for the user to edit.
    """
    data = examples.data
    taken = {name for key, name in data.roles() if key not in ("user", "item")}
    fields, left_out = [], {}
    for name, profile in examples.columns.items():
        if name in taken:
            continue
        if reason := _unfit(name, profile):
            left_out[name] = reason
            continue
        try:
            fields.append(_settle(name, Declared(), profile, data))
        except AmbiguousError as error:
            if not drafting:
                raise
            left_out[name] = str(error)
    return fields, left_out


def _unfit(name: str, profile: Profile) -> str | None:
    if profile.storage == "unreadable":
        return "its type is not text, a number or a list of those"
    if profile.absent_from:
        return f"it is absent from {profile.absent_from}"
    if not profile.present:
        return "it has no values"
    if is_time(name, profile):
        return "it is a date or a time, whose values won't come again"
    if profile.longest > 1 and profile.fractional and not profile.words:
        return "it is a list of fractions, which has no keys to count"
    return None


def declare(examples: Examples, declared: Mapping[str, Declared]) -> list[Field]:
    """The fields that the config names."""
    data = examples.data
    for name in declared:
        profile = examples.columns.get(name)
        if profile is None:
            raise InputError(
                f"fields: no column is named {name!r}. {suggestion(name, examples.columns)}"
            )
        if name in (data.label, data.weight):
            raise InputError(f"fields: {name!r} gives the label away, so it can't be a field.")
        if profile.storage == "unreadable" or profile.absent_from:
            raise InputError(f"fields: {name!r} can't be used, since {_unfit(name, profile)}.")
    return [
        _settle(name, declared[name], examples.columns[name], data) for name in sorted(declared)
    ]


def _settle(name: str, said: Declared, profile: Profile, data: Data) -> Field:
    missing = [*data.missing, *said.missing]
    if profile.words and not profile.many_words and set(profile.words) <= set(missing):
        profile = profile.but(words={}, has_words=False, has_dates=False, delimiters=[])
    kind = said.kind or _kind(name, profile, data)
    if kind == "numeric" and not said.kind:
        missing += [word for word in profile.words if word.lower() in _COMMON_MARKERS]
    wire = said.wire or wire_of(kind, profile)
    delimiter = said.delimiter
    if kind == "multi" and not delimiter and profile.longest <= 1:
        delimiter = next((d for d in DELIMITERS if d in profile.delimiters), "|")

    if profile.longest > 1 and kind != "multi":
        raise InputError(f"fields: {name!r} holds lists, so its kind must be multi.")
    if kind == "multi" and delimiter == data.decimal == ",":
        raise InputError(f"fields: commas in {name!r} can't be both delimiters and data.decimal.")
    words = [word for word in profile.words if word not in missing]
    if words and wire != "bytes" and kind != "multi":
        fix = "If it is a number with a decimal comma, set data.decimal: ',' (--decimal). "
        raise (InputError if said.kind else AmbiguousError)(
            f"{intake.where(profile.words[words[0]], data)}, column {name!r}: {words[0]!r} is not "
            f"a number. {fix * (',' in words[0])}Mend it, list it in data.missing (--missing) if "
            "it means no value, or declare the field as categorical with the wire type bytes."
        )
    return Field(
        name=name,
        kind=kind,
        side=said.side or "cross",
        wire=wire,
        delimiter=delimiter if kind == "multi" else None,
        missing=list(dict.fromkeys(missing)),
        cleaned=True,
    )


def _kind(name: str, profile: Profile, data: Data) -> Kind:
    if profile.longest > 1 or "|" in profile.delimiters:
        return "multi"
    if profile.words and not profile.has_words and not profile.has_dates:
        if profile.storage != "text":
            return "multi"
        word, place = next(iter(profile.words.items()))
        raise AmbiguousError(
            f"{intake.where(place, data)}, column {name!r}: {word!r} may be a number or a list. "
            "Set data.decimal: ',' (--decimal), save numbers without thousands separators, or "
            "declare the field as multi."
        )
    is_id = profile.id_like or _ID_NAME.search(name) or name in (data.item, *data.user)
    if is_id or profile.low is None or profile.high is None:
        return "categorical"
    if not profile.words:
        hashed = not profile.fractional and max(-profile.low, profile.high) > 1e15
        return "categorical" if hashed else "numeric"
    # A few words among measurements are markers or mistakes. Among small codes, they are codes.
    measured = profile.fractional or profile.high - profile.low > 100
    marked = all(word.lower() in _COMMON_MARKERS for word in profile.words)
    few = len(profile.words) <= _WORDS_AMONG_NUMBERS
    return "numeric" if few and (measured or marked) else "categorical"


def wire_of(kind: Kind, profile: Profile) -> Wire:
    if profile.tfrecord and profile.storage in ("int64", "float32"):
        return "int64" if profile.storage == "int64" else "float"
    if kind == "numeric":
        return "float"
    whole = profile.has_numbers and not (profile.words or profile.fractional)
    return "int64" if whole and profile.storage != "string" else "bytes"


def useless(name: str, learned: pa.Table | np.ndarray, examples: Examples) -> str | None:
    """Why an inferred field has nothing to teach, from its keys' counts or its sampled numbers."""
    profile, rows = examples.columns[name], sum(s.rows for s in examples.splits.values())
    if not isinstance(learned, np.ndarray):
        if not len(learned):
            return "it is a row id, or too rare: no value repeats often enough to be learned"
        constant = learned["count"][:2].to_pylist() == [examples.splits["train"].rows]
        return "it is constant" if constant else None
    if profile.low == profile.high and profile.present == rows and not profile.words:
        return "it is constant"
    enough = 20 if (profile.high or 0) - (profile.low or 0) < 2 * rows else 2000
    if not profile.fractional and len(np.unique(learned)) == len(learned) > enough:
        return "it is a row id: a whole number that never repeats"
    return None
