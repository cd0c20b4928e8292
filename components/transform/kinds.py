"""Settles each field's kind, wire type and spelling, from the config and from the log."""

import re
from collections.abc import Mapping, Sequence

from fscd.components.io.examples import count_rows
from fscd.components.io.readers import where
from fscd.components.io.wire import ROUNDED, wire_of
from fscd.components.transform import codes, multi, sequences, unfit
from fscd.components.transform.reading import Log
from fscd.components.transform.sample import Sample
from fscd.schemas.artifacts import Examples
from fscd.schemas.errors import InputError, suggestion
from fscd.schemas.fields import Declared, Field, Kind
from fscd.schemas.profile import Profile

_FORMATTED = re.compile(r"[-+]?[$€£¥₹]?\s?\d+([\s,.]\d{3})*([.,]\d+)?\s?[%$€£¥₹]?")
_WORDS_AMONG_NUMBERS = 2
_SEVERAL = ("multi", "sequence", "vector")
"""The kinds that have several values in a row."""
_NULLS_AMONG_WORDS = {"None", "N/A", "#N/A"}


class AmbiguousError(InputError):
    """A column could be read in two ways or has lost its digits, so only the user can mend it."""


def infer(log: Log, buckets: int, drafting: bool) -> tuple[list[Field], dict[str, str]]:
    """A field for each column that can be one, and the reason for each that can't.

    An ambiguous column is an error, unless we are `drafting` a config for the user to edit.
    """
    folder, examples = log
    taken = {name for key, name in examples.data.roles() if key not in ("user", "item")}
    free = {name: profile for name, profile in examples.columns.items() if name not in taken}
    sampled = [
        n for n, p in free.items() if _needs_sample(p, Declared()) or unfit.needs_sample(n, p)
    ]
    sample = Sample(folder, examples, [n for n in sampled if not unfit.unreadable(free[n])])
    fields, left_out = [], {}
    for name in free:
        if reason := unfit.reason(name, sample):
            left_out[name] = reason
            continue
        try:
            field = _settle(name, Declared(), sample, buckets)
        except AmbiguousError as error:
            if not drafting:
                raise
            left_out[name] = str(error)
            continue
        if field.kind == "multi" and multi.fractions(name, Declared(), sample) is not None:
            left_out[name] = unfit.FRACTIONS
        else:
            fields.append(field)
    return sequences.infer(fields, log), left_out


def declare(log: Log, buckets: int, fields: Mapping[str, Declared]) -> list[Field]:
    """The fields that the config names, and the columns whose keys those share."""
    (folder, examples), declared = log, sequences.with_key_columns(fields)
    for name in declared:
        profile = examples.columns.get(name)
        if profile is None:
            raise InputError(
                f"fields: no column is named {name!r}. {suggestion(name, examples.columns)}"
            )
        if name in (*examples.data.labels, examples.data.weight):
            raise InputError(f"fields: {name!r} gives the label away, so it can't be a field.")
        if why := unfit.unreadable(profile):
            raise InputError(f"fields: {name!r} can't be used, since {why}.")
    sampled = [n for n, said in declared.items() if _needs_sample(examples.columns[n], said)]
    sample = Sample(folder, examples, sampled)
    settled: dict[str, Field] = {}
    for name in sorted(declared, key=lambda name: (bool(declared[name].keys), name)):
        said = declared[name]
        if said.keys:
            column = settled[said.keys]
            said = said.but(kind="sequence", wire=column.wire)
            settled[name] = sequences.paired(_settle(name, said, sample, buckets), column)
        else:
            settled[name] = _settle(name, said, sample, buckets)
    return list(settled.values())


def notes(fields: Sequence[Field], examples: Examples) -> list[str]:
    """What the user should know of how the fields are read."""
    unused = [field.name for field in fields if field.weighted and not field.has_weights]
    numeric = [field.name for field in fields if field.kind == "numeric"]
    return [
        *(f"{name!r} holds id:number pairs. As a sequence, only its ids count." for name in unused),
        *(
            f"{name!r} has values outside float32's range, which can't be told apart. Rescale it."
            for name in numeric
            if unfit.beyond_float32(examples.columns[name])
        ),
    ]


def _needs_sample(profile: Profile, said: Declared) -> bool:
    may_be_codes = profile.is_whole or profile.rounded is not None
    may_be_lists = profile.longest > 1 or bool(profile.delimiters)
    undecided = may_be_codes or may_be_lists or _may_be_formatted(profile)
    return bool(said.keys) or (said.kind in _SEVERAL if said.kind else undecided)


def _may_be_formatted(profile: Profile) -> bool:
    """Whether the column's words are such as `$1,020.97`, `12.5%` or `1 020,97`."""
    return profile.many_words and all(map(_FORMATTED.fullmatch, profile.words))


def _settle(name: str, said: Declared, sample: Sample, buckets: int) -> Field:
    data, profile = sample.examples.data, sample.examples.columns[name]
    missing = [*data.missing, *said.missing]
    if profile.words and not profile.many_words and set(profile.words) <= set(missing):
        profile = profile.but(words={}, has_words=False, has_dates=False, delimiters=[])
    kind = said.kind or _kind(name, said, profile, sample, buckets)
    if fault := said.fault(kind):
        raise InputError(f"fields.{name}: {fault} Declare its kind.")
    missing += _markers(kind, profile, sample.examples)
    wire = said.wire or wire_of(kind, profile)

    if profile.longest > 1 and kind not in _SEVERAL:
        raise InputError(
            f"fields: {name!r} holds lists, so its kind must be multi, sequence or vector."
        )
    error = InputError if said.kind else AmbiguousError
    if profile.rounded and kind != "numeric" and wire != "float" and not said.missing:
        raise error(f"{where(profile.rounded, data)}, column {name!r}: {ROUNDED}.")
    words = [word for word in profile.words if word not in missing]
    if words and wire != "bytes" and kind not in _SEVERAL:
        fix = "If it is a number with a decimal comma, set data.decimal: ',' (--decimal). "
        raise error(
            f"{where(profile.words[words[0]], data)}, column {name!r}: {words[0]!r} is not "
            f"a number. {fix * (',' in words[0])}Mend it, list it in data.missing (--missing) if "
            "it means no value, or declare the field as categorical with the wire type bytes."
        )
    field = Field(
        name=name,
        kind=kind,
        side=said.side or "cross",
        wire=wire,
        missing=list(dict.fromkeys(missing)),
        cleaned=True,
        zero_fractions=wire == "bytes" and profile.as_float,
        width=said.width,
        length=said.length or 0,
        vocabulary=said.vocabulary,
    )
    if kind == "vector":
        return multi.vector(field, said, sample)
    return multi.spelled(field, said, sample) if field.is_list else field


def _markers(kind: Kind, profile: Profile, examples: Examples) -> list[str]:
    """Those of the column's doubtful null markers that do mean no value."""
    if kind in ("numeric", "vector") or (profile.has_numbers and not profile.words):
        return profile.markers
    # If a column has no other way to say "no value", nothing is lost by reading one so.
    has_nulls = profile.present < count_rows(examples)
    found = [marker for marker in profile.markers if marker in _NULLS_AMONG_WORDS]
    return found if len(found) == 1 and not has_nulls else []


def _kind(name: str, said: Declared, profile: Profile, sample: Sample, buckets: int) -> Kind:
    data = sample.examples.data
    if profile.longest > 1 or (profile.delimiters and multi.is_listed(name, sample)):
        sizes = multi.fractions(name, said, sample)
        return "vector" if sizes is not None and multi.have_one_length(sizes) else "multi"
    if said.vocabulary:
        return "categorical"
    if profile.words and not profile.has_words and not profile.has_dates:
        if profile.storage != "text":
            return "multi"
        word, place = next(iter(profile.words.items()))
        raise AmbiguousError(
            f"{where(place, data)}, column {name!r}: {word!r} may be a number or a list. "
            "Set data.decimal: ',' (--decimal), save numbers without thousands separators, or "
            "declare the field as multi."
        )
    is_id = profile.id_like or unfit.ID_NAME.search(name) or name in (data.item, *data.user)
    if not is_id and _may_be_formatted(profile) and len(sample.train[name].unique()) > buckets:
        word, place = next(iter(profile.words.items()))
        raise AmbiguousError(
            f"{where(place, data)}, column {name!r}: {word!r} looks like a formatted number. Save "
            "numbers without units or thousands separators, or declare the field as categorical."
        )
    if is_id or profile.low is None or profile.high is None:
        return "categorical"
    if profile.words:
        # A few words among measurements are mistakes. Among small codes, they are codes.
        measured = profile.fractional or profile.high - profile.low > 100
        few = len(profile.words) <= _WORDS_AMONG_NUMBERS
        return "numeric" if few and measured else "categorical"
    # In text, a rounded id such as 7.2e+18 counts as a fraction.
    if profile.fractional and not (profile.rounded and profile.storage == "text"):
        return "numeric"
    hashed = not profile.rounded and max(-profile.low, profile.high) > 1e15
    many = profile.high - profile.low >= buckets
    return (
        "categorical" if hashed or (many and codes.are_codes(name, sample, buckets)) else "numeric"
    )
