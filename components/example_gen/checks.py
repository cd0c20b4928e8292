"""Refuses the faults that only show across blocks, and settles each column's profile."""

from collections.abc import Mapping

from fscd.components.example_gen.intake import Intake
from fscd.components.io.readers import where
from fscd.components.io.wire import ROUNDED
from fscd.schemas.config.data import Data, Origin
from fscd.schemas.errors import InputError, listing, suggestion
from fscd.schemas.profile import Profile

_IN_WORDS = {"path": "the click log (data.path)", "candidates": "the lists (data.candidates)"}


def profiles(found: Mapping[Origin, Intake], data: Data) -> dict[str, Profile]:
    """The profiles by name. They cover the log and the lists, whose columns must be read alike."""
    for origin in data.origins:
        _check(found.get(origin, Intake()), origin, data)
    merged = {}
    for name in sorted({name for own in found.values() for name in own.columns}):
        each = {
            origin: found[origin].columns.get(name) or Profile(absent_from=_IN_WORDS[origin])
            for origin in data.origins
        }
        merged[name], *others = each.values()
        for listed in others:
            if merged[name].present and not listed.present:
                listed = listed.but(absent_from=_IN_WORDS["candidates"])
            merged[name] = merged[name].merge(listed)
    return merged


def _check(found: Intake, origin: Origin, data: Data) -> None:
    if not found.rows:
        raise InputError(f"data.{origin}: {listing(data.patterns(origin).values())} holds no rows.")
    for key, name in data.needed(origin):
        if not found.columns[name].present:
            hint = suggestion(name, [n for n, p in found.columns.items() if p.present])
            raise InputError(f"data.{key}: no row has a value in {name!r}. {hint}")
        if key == "label":
            _check_label(name, found, data)
        if key in ("request", "user", "item") and (odd := found.columns[name].rounded):
            raise InputError(f"{where(odd, data)}, column {name!r}: {ROUNDED}.")


def _check_label(name: str, found: Intake, data: Data) -> None:
    label, profile = data.labels[name], found.columns[name]
    zeros = {word: place for (own, word), place in found.zeros.items() if own == name}
    if label.positive and not profile.high:
        key = "positive" if data.positive else f"label.{name}.positive"
        raise InputError(
            f"data.{key}: no row has {listing(label.positive)} in {name!r}, whose values are "
            f"{listing(zeros)}."
        )
    # A lone `data.positive` tells two classes apart, so a third value may be a misspelt click.
    if len(zeros) > 1 and (not label.positive or len(data.positive) == 1):
        (first, _), (second, place), *_ = zeros.items()
        others = (
            " Or list all the values of a click in data.positive (repeat --positive), or count all "
            f"others as 0 with `label: {{{name}: {{positive: VALUE}}}}` (--positive {name}=VALUE)."
        )
        raise InputError(
            f"{where(place, data)}, column {name!r}: the label {second!r} is a third value, "
            f"beside {first!r} and a click. Mend or remove such rows.{others * bool(data.positive)}"
        )
    if profile.low == profile.high:
        held = f"{int(profile.high or 0) * profile.present:,} clicks in"
        held = held if label.kind == "binary" else f"the value {profile.high:g} in all"
        raise InputError(
            f"data.label: {name!r} has only one class, with {held} {profile.present:,} rows. "
            "Training needs rows that differ in it."
        )
