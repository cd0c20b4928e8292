"""Adds up what the parts hold, and refuses a split that can't be learned from or measured on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.example_gen.splitting import Placed, Rule
from fscd.schemas.artifacts import Examples, LabelTotals, Split
from fscd.schemas.config.data import SPLITS, Origin
from fscd.schemas.errors import InputError
from fscd.schemas.profile import Profile


class _LabelSums(NamedTuple):
    present: int
    positives: int
    weight: float
    weighted: float
    lowest: float
    highest: float


class Part(NamedTuple):
    """What one part file holds."""

    name: str
    origin: Origin
    split: str
    rows: int
    requests: int
    weight: float
    labels: dict[str, _LabelSums]
    first_time: float
    last_time: float
    newest_day_rows: int
    moved: int
    unplaced: int
    """The requests that nothing told the split of."""

    @classmethod
    def of(cls, name: str, columns: Mapping[str, pa.Array], rows: Placed, rule: Rule) -> "Part":
        data, is_log = rule.data, not rows.in_lists[0]
        weight = np.ones(len(rows.row))
        if is_log and data.weight:
            weight = columns[data.weight].to_numpy()
        is_first = np.concatenate([[True], rows.request[1:] != rows.request[:-1]])
        return cls(
            name=name,
            origin="path" if is_log else "candidates",
            split=SPLITS[int(rows.split[0])],
            rows=len(weight),
            requests=int(is_first.sum()),
            weight=weight.sum(),
            labels={own: _sums(columns[own], weight) for own in data.labels if is_log},
            first_time=rows.earliest.min(),
            last_time=rows.time.max(),
            newest_day_rows=int((rows.time >= rule.newest_day).sum()),
            moved=int(rows.moved.sum()),
            unplaced=int(rows.unplaced[is_first].sum()),
        )


def _sums(column: pa.Array, weight: np.ndarray) -> _LabelSums:
    values = column.to_numpy(zero_copy_only=False).astype(np.float64)
    values, weight = values[~np.isnan(values)], weight[~np.isnan(values)]
    ends = values.min(initial=np.inf), values.max(initial=0)
    return _LabelSums(len(values), int((values > 0).sum()), weight.sum(), weight @ values, *ends)


def describe(parts: Sequence[Part], profiles: dict[str, Profile], rule: Rule) -> Examples:
    data = rule.data
    main = [part for part in parts if part.origin == data.origins[0]]
    moved, unplaced = sum(part.moved for part in main), sum(part.unplaced for part in parts)
    if rule.given and moved > sum(part.rows for part in main if part.split != "train"):
        raise InputError(
            f"data.candidates: the splits of data.path share their values of {data.request!r}, so "
            "a list can't be told to belong to one. Give the lists as train and test files too."
        )
    splits = {
        origin: {name: _split(origin, name, parts, rule) for name in SPLITS}
        for origin in data.origins
    }
    notes = []
    split_by = "time" if data.split else "given" if rule.given else "hash"
    if split_by == "hash":
        notes.append("The split is hashed, which flatters a click log. Split by time if you can.")
    if moved:
        notes.append(f"{moved:,} rows went to an earlier split, with the rest of their request.")
    if unplaced:
        notes.append(f"{unplaced:,} lists went to training, since {_why_unplaced(rule)}.")
    return Examples(
        data=data,
        columns=profiles,
        splits=splits[data.origins[0]],
        lists=splits[data.origins[-1]] if data.has_lists else {},
        split_by=split_by,
        day=rule.clock.day if data.split else None,
        newest_day_rows=sum(part.newest_day_rows for part in main) if data.split else None,
        notes=notes,
    )


def _why_unplaced(rule: Rule) -> str:
    split = rule.data.split
    lack = f"have no {split.column!r}" if split else "are not given as train and test files"
    return f"they {lack}, and their {rule.data.request!r} is not in the click log"


def _advice(rule: Rule) -> str:
    if not rule.bounds:
        return "Use more rows."
    starts = " and test from ".join(map(rule.clock.show, rule.bounds))
    newest = rule.clock.show(rule.newest_day)
    return f"Validation is from {starts}, and the newest day is {newest}. Change data.split."


def _split(origin: Origin, name: str, parts: Sequence[Part], rule: Rule) -> Split:
    own = [part for part in parts if (part.origin, part.split) == (origin, name)]
    if not own and origin == "path":
        raise InputError(f"The {name} split is empty. {_advice(rule)}")
    if not own:
        why = _advice(rule) if rule.bounds else "Use more lists."
        if unplaced := sum(part.unplaced for part in parts):
            why = f"{unplaced:,} lists went to training, since {_why_unplaced(rule)}."
        elif rule.data.path:
            why = f"Lists follow the log's split, and none is of a {name} request. {why}"
        raise InputError(f"data.candidates: the {name} split has no lists. {why}")
    rows = sum(part.rows for part in own)
    return Split(
        parts={part.name: part.rows for part in own},
        requests=sum(part.requests for part in own),
        labels={label: _label(label, own, rule) for label in own[0].labels},
        mean_weight=sum(part.weight for part in own) / rows,
        first_time=min(part.first_time for part in own) if rule.bounds else None,
        last_time=max(part.last_time for part in own) if rule.bounds else None,
    )


def _label(name: str, parts: Sequence[Part], rule: Rule) -> LabelTotals:
    sums, split = np.array([part.labels[name] for part in parts]), parts[0].split
    present, positives, weight, weighted = sums[:, :4].sum(axis=0)
    lowest, highest = sums[:, 4].min(), sums[:, 5].max()
    if not present:
        raise InputError(f"The {split} split has no row with the label {name!r}. {_advice(rule)}")
    if lowest == highest:
        held = f"{positives:,.0f} of its {present:,.0f} rows have a click"
        if rule.data.labels[name].kind != "binary":
            held = f"all its {present:,.0f} rows have {highest:g}"
        raise InputError(
            f"The {split} split has only one class: {held} in {name!r}. {_advice(rule)}"
        )
    return LabelTotals(
        present=present, positives=positives, mean=weighted / weight, highest=highest
    )
