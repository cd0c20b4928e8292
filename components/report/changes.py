"""What differs between two runs."""

from collections.abc import Iterator
from typing import Any

from fscd.schemas.errors import listing
from fscd.schemas.results import Metrics


def between(old: Metrics, new: Metrics) -> Iterator[str]:
    """What differs from the run that made the live model."""
    for verb, own, rest in [("Added", new, old), ("Removed", old, new)]:
        if names := sorted(set(own.data.rates) - set(rest.data.rates)):
            yield f"{verb} fields: {listing(names, 20)}."
    if old.lineage.data != new.lineage.data:
        before, after = (sum(run.data.rows.values()) for run in (old, new))
        yield f"The log changed, from {before:,} rows to {after:,}."
    for metric, title in [("recall", "Recall"), ("auc", "Test AUC")]:
        one, other = (getattr(run.pre_ranker, metric, None) for run in (old, new))
        if one is not None and other is not None and one != other:
            yield f"{title} went from {one:.4f} to {other:.4f}."
    was, now = dict(flatten(old.settings)), dict(flatten(new.settings))
    for key in sorted(was | now):
        if was.get(key) != now.get(key):
            yield f"{key} went from {was.get(key, 'unset')} to {now.get(key, 'unset')}."


def flatten(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each setting that has a value, under its dotted key."""
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from flatten(value, f"{prefix}{key}.")
        elif value not in (None, []):
            yield prefix + key, value
