"""Whether a field keeps one value within each request, or for each item."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import key_hashes
from fscd.components.io.columns import as_text, flags, is_list
from fscd.schemas.config.data import Data
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError, listing

_MIN_REPEATS = 20  # With fewer, every field would look as if it never varied.


class Evidence(NamedTuple):
    repeats: int
    """How many rows have the same key as another before them."""
    varying: dict[str, str]
    """The columns that differ between two such rows, each with one key where it does."""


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
    firsts, seconds, varying = order[:-1][same], order[1:][same], {}
    for name, column in columns.items():
        values = as_text(column) if is_list(column) else column
        one, other = values.take(firsts), values.take(seconds)
        differ = flags(pc.not_equal(one, other)) | flags(pc.xor(one.is_null(), other.is_null()))
        if differ.any():
            varying[name] = str(keys[firsts[differ.argmax()]])
    return Evidence(len(firsts), varying)


def settle(
    fields: list[Encoded], parts: Sequence[Mapping[str, Evidence]], data: Data, inferring: bool
) -> tuple[list[Encoded], list[str]]:
    """Infers sides from each part's evidence, or checks the declared ones. Also returns notes."""
    varying = {
        side: {name: key for part in parts for name, key in part[side].varying.items()}
        for side in parts[0]
    }
    known = [side for side in varying if sum(part[side].repeats for part in parts) >= _MIN_REPEATS]
    if inferring:
        sides = [next((s for s in known if f.name not in varying[s]), "cross") for f in fields]
        return [field.but(side=side) for field, side in zip(fields, sides, strict=True)], []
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
