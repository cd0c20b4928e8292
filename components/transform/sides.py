"""Whether a field keeps one value within each request, or for each item."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import flags, is_list, lengths
from fscd.schemas.config.data import Data
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError, listing

MIN_REPEATS = 20  # With fewer, every field would look as if it never varied.
_ODD_SHARE = 0.05


class Evidence(NamedTuple):
    repeats: int
    """How many rows have the same key as another before them."""
    varying: dict[str, str]
    """The columns that differ between two such rows, each with one key where it does."""
    changes: dict[str, tuple[int, float]] = {}
    """For those columns: how often such rows differ, and how often they would by chance."""


def keys(data: Data, inferring: bool) -> dict[str, str]:
    """For each side that can be told, the column within whose values its fields never vary.

    A request has one user, so what never varies for a user is a user field. The reverse doesn't
    hold, so only the request column can refute a declared side.
    """
    found = {"user": data.request}
    if inferring:
        user = data.user[0] if len(data.user) == 1 else None
        found = {"user": data.request or user, "item": data.item}
    return {side: key for side, key in found.items() if key}


def examine(keys: pa.Array, columns: Mapping[str, pa.Array]) -> Evidence:
    """Compares the rows that share a key. Missing counts as a value."""
    hashes = key_hashes([keys])
    order = np.argsort(hashes, kind="stable")
    same = (hashes[order[1:]] == hashes[order[:-1]]) & (hashes[order[1:]] != 0)
    firsts, seconds, varying, changes = order[:-1][same], order[1:][same], {}, {}
    for name, values in columns.items():
        differ = _differ(values, firsts, seconds)
        if differ.any():
            varying[name] = str(keys[firsts[differ.argmax()]])
            changes[name] = int(differ.sum()), 0.0
            if differ.mean() <= _ODD_SHARE:
                by_chance = _differ(values, firsts, np.roll(seconds, len(seconds) // 2)).sum()
                changes[name] = int(differ.sum()), float(by_chance)
    return Evidence(len(firsts), varying, changes)


def _differ(values: pa.Array, firsts: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    one, other = values.take(firsts), values.take(seconds)
    if is_list(values):
        sizes = lengths(one)
        differ = sizes != lengths(other)
        unequal = pc.not_equal(*(lists.filter(~differ).flatten() for lists in (one, other)))
        ends = np.cumsum(np.where(differ, 0, sizes))
        differ[np.searchsorted(ends, np.flatnonzero(flags(unequal)), side="right")] = True
        return differ
    return flags(pc.not_equal(one, other)) | flags(pc.xor(one.is_null(), other.is_null()))


def _near_misses(
    name: str, sides: Sequence[str], parts: Sequence[Mapping[str, Evidence]], data: Data
) -> Iterator[str]:
    """A note for each of the sides that only a few odd rows keep a field from."""
    for side in sides:
        own = [part[side] for part in parts if name in part[side].varying]
        odd, by_chance = np.sum([evidence.changes[name] for evidence in own], axis=0)
        repeats = sum(part[side].repeats for part in parts)
        # Parts in which it never varies say nothing of chance, so the others stand for them.
        if odd <= _ODD_SHARE * by_chance * repeats / sum(evidence.repeats for evidence in own):
            key = min(evidence.varying[name] for evidence in own)
            yield (
                f"{name!r} is not on the {side} side only because it varies in a few rows, as "
                f"within {keys(data, True)[side]} {key}. If those rows are wrong, mend them."
            )


def settle(
    fields: list[Encoded], parts: Sequence[Mapping[str, Evidence]], data: Data, inferring: bool
) -> tuple[list[Encoded], list[str]]:
    """Infers sides from each part's evidence, or checks the declared ones. Also returns notes."""
    varying = {
        side: {name: key for part in parts for name, key in part[side].varying.items()}
        for side in parts[0]
    }
    known = [side for side in varying if sum(part[side].repeats for part in parts) >= MIN_REPEATS]
    if inferring:
        sides = [next((s for s in known if f.name not in varying[s]), "cross") for f in fields]
        fields = [field.but(side=side) for field, side in zip(fields, sides, strict=True)]
        return fields, [
            note
            for field in fields
            if field.side == "cross"
            for note in _near_misses(field.name, known, parts, data)
        ]
    if wrong := varying.get("user"):
        raise InputError(
            f"fields: {listing(sorted(wrong))} can't have the side `user`, which means one value "
            f"per request: {min(wrong)!r} varies within {data.request} {wrong[min(wrong)]}. "
            "Use item or cross."
        )
    if "user" not in known and any(field.side == "user" for field in fields):
        why = "requests have too few rows" if data.request else "data.request is not set"
        return fields, [f"Sides are unchecked, since {why}. `rank` takes one user value a request."]
    return fields, []
