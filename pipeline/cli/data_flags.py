"""Turns those of `fscd init`'s flags that have a short form into the config's settings."""

import re
from argparse import Namespace
from collections.abc import Iterable
from typing import Any, TypeVar

from fscd.components.io import store
from fscd.schemas.errors import InputError

V = TypeVar("V")

_LABEL = re.compile(r"(?s)(?P<name>.+?)(:(?P<kind>binary|grade|amount)|\s*>=\s*(?P<at_least>.+))?")


def settings(arguments: Namespace) -> dict[str, Any]:
    """The paths, labels and scores of the `data` section."""
    path, candidates = arguments.data, arguments.candidates
    if not arguments.label and not candidates and arguments.ranker_score:
        path, candidates = None, path  # Rows with a score and no label are lists.
    if not (path or candidates) or bool(path) != bool(arguments.label):
        raise InputError(
            "Give a click log as DATA with its --label, or lists as --candidates with --request "
            "and --ranker-score, or both."
        )
    return {
        "path": path and store.absolute(path),
        "candidates": candidates and store.absolute(candidates),
        "scores": _once_each(map(_score, arguments.score or []), "--score"),
        **_labels(arguments.label or [], arguments.positive or []),
    }


def _score(flag: str) -> tuple[str, str]:
    """A bare column goes by its own name."""
    title, _, column = flag.partition("=")
    if not title:
        raise InputError(f"--score: use NAME=COLUMN, but got {flag!r}.")
    return title, column or title


def _label(flag: str) -> tuple[str, dict[str, Any]]:
    match = _LABEL.fullmatch(flag)
    if not match:
        raise InputError("--label needs a column's name.")
    told = {key: value for key, value in match.groupdict().items() if value}
    return told.pop("name"), told


def _once_each(pairs: Iterable[tuple[str, V]], flag: str) -> dict[str, V]:
    found: dict[str, V] = {}
    for name, value in pairs:
        if name in found:
            raise InputError(f"{flag}: {name!r} is given twice.")
        found[name] = value
    return found


def _labels(flags: list[str], positives: list[str]) -> dict[str, Any]:
    labels, unnamed = _once_each(map(_label, flags), "--label"), []
    for positive in positives:
        name, equals, value = positive.partition("=")
        if equals and name in labels:
            labels[name].setdefault("positive", []).append(value)
        else:
            unnamed.append(positive)
    if not labels or list(labels.values()) == [{}]:
        return {"label": next(iter(labels), None), "positive": unnamed}
    if unnamed:  # They are the first label's.
        next(iter(labels.values())).setdefault("positive", []).extend(unnamed)
    return {"label": labels, "positive": []}
