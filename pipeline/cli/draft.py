"""`fscd init`: reads the whole log, as a run would, and writes down what it found."""

import json
import os
import re
import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from fscd.components import times
from fscd.components.example_gen import example_gen, intake
from fscd.components.io import examples as examples_io
from fscd.components.io import sources, store
from fscd.components.io.columns import CellError
from fscd.components.transform import kinds, transform
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.config.data import SPLITS, Data
from fscd.schemas.encoding import Encoded, Encoding

_SAMPLE_ROWS = 200_000
_MIN_DAYS = 5
_NO_SIDES = "# Sides are unknown, so costs are assumed. --request or --user, and --item, tell them."


def draft(data: Data, folder: str, date_format: str | None = None) -> tuple[str, str]:
    """The text of a config in `folder`, and a few lines about it."""
    with tempfile.TemporaryDirectory() as work:
        example_gen.run(f"{work}/examples", data)
        transform.run(f"{work}/examples", f"{work}/encoded", drafting=True)
        examples = store.load(Examples, f"{work}/examples")
        fields = store.load(Encoding, f"{work}/encoded").fields
        statistics = store.load(Statistics, f"{work}/encoded")
        split = _split(f"{work}/examples", examples, date_format)

    rows = sum(own.rows for own in examples.splits.values())
    clicks = sum(own.positives for own in examples.splits.values())
    sided = any(field.side != "cross" for field in fields)
    about = f"{rows:,} rows, {clicks / rows:.1%} clicks"
    lines = [
        f"# Written by `fscd init` from {about}. All of it is a guess that you can change.",
        "version: 1",
        "data:",
        *(f"  {line}" for line in [*_data(data, folder), *split]),
        "",
        _select(len(fields)),
        "",
        "# Costs follow from `side` (user, item, cross) and `compute` (simple, complex, a number).",
        *([] if sided else [_NO_SIDES]),
        "fields:",
    ]
    for field in sorted(fields, key=lambda field: field.name):
        review = statistics.review.get(field.name)
        comment = f"  # REVIEW: {review}. Is it known before the click?" if review else ""
        lines.append(f"  {_text(field.name)}: {_field(field, data, sided)}{comment}")
    left_out = [f"{_text(name)}: {_line(why)}" for name, why in statistics.left_out.items()]
    lines += ["", "# Left out:", *(f"#   {line}" for line in left_out)] if left_out else []

    names = {field.name for field in fields}
    summary = [
        f"Found {len(fields)} fields in {about}.",
        *(f"Left out {line}" for line in left_out),
        *(f"Review {_text(n)}: {why}" for n, why in statistics.review.items() if n in names),
    ]
    return "\n".join(lines) + "\n", "\n".join(summary)


def _text(value: object) -> str:
    """A YAML scalar or list that reads back as this very text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if re.fullmatch(r"[\w./][\w./-]*", text) and text.lower() != "null":
        return text
    return "".join(
        c if c.isprintable() else f"\\U{ord(c):08x}" for c in json.dumps(text, ensure_ascii=False)
    )


def _line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def _data(data: Data, folder: str) -> Iterator[str]:
    path = str(data.path)
    near = not store.is_remote(path + folder) and os.path.commonpath([path, folder]) != "/"
    yield f"path: {_text(os.path.relpath(path, folder) if near else path)}"
    yield f"label: {_text(data.label)}"
    settings = data.model_dump(exclude_defaults=True, exclude={"path", "label"})
    files = sources.find(path, "data.path")
    readers = [intake.open_log(source, data) for source in files[:100]]
    separators = {reader.text.layout.separator for reader in readers if reader.text}
    if len(separators) == 1:
        settings |= {"separator": separators.pop(), "encoding": data.encoding}
    for key, value in settings.items():
        yield f"{key}: {_text(value)}"
    if not data.request:
        yield "# request: request_id  # keeps a request's rows in one split, and gives GAUC"


def _select(fields: int) -> str:
    if fields > 20:
        return "select: {budget: 10%}  # or an amount, or {top_k: 12}"
    return f"select: {{top_k: {max(1, fields * 2 // 3)}, method: search}}  # or {{budget: 30%}}"


def _field(field: Encoded, data: Data, sided: bool) -> str:
    told = {
        "kind": field.kind,
        "side": sided and field.side,
        "delimiter": field.delimiter,
        "missing": [marker for marker in field.missing if marker not in data.missing],
    }
    return "{" + ", ".join(f"{key}: {_text(value)}" for key, value in told.items() if value) + "}"


def _split(folder: str, examples: Examples, date_format: str | None) -> list[str]:
    """Proposes about 80/10/10 by time, on the first column that allows it."""
    label, rows = examples.data.label, sum(split.rows for split in examples.splits.values())
    candidates = [
        name for name, profile in examples.columns.items() if kinds.is_time(name, profile)
    ]
    # A date that says when the row happened spans less time than a birthday or an upload.
    options, doubts = [], []
    for name in candidates:
        parts = [
            p
            for s in SPLITS
            for p in examples_io.read_split(folder, s, [name, label], _SAMPLE_ROWS)
        ]
        values, clicked = (pa.concat_arrays([part[n] for part in parts]) for n in (name, label))
        try:
            moments, is_date = times.parse(values, date_format)
        except CellError:
            if examples.columns[name].present == rows:
                doubts.append(
                    f"# {_text(name)} is not in ISO 8601. To split on it, give --date-format."
                )
            continue
        clock = (
            times.Clock(per_second=1)
            if is_date.any()
            else times.Clock.guess(moments.min(), moments.max())
        )
        seconds = clock.seconds(moments)
        if starts := _starts(seconds, clicked.to_numpy(), clock):
            told = {
                "column": name,
                "validation_from": starts[0],
                "test_from": starts[1],
                "format": date_format,
            }
            line = ", ".join(f"{key}: {_text(value)}" for key, value in told.items() if value)
            options.append((np.ptp(seconds), f"split: {{{line}}}"))
    hashed = "# The split is hashed, which flatters a click log. By time: split: {column: date}"
    return [min(options)[1]] if options else [*doubts, hashed]


def _starts(seconds: np.ndarray, clicked: np.ndarray, clock: times.Clock) -> list[str] | None:
    """The starts of the validation and test splits: whole days if there are enough of them."""
    days = seconds // clock.day * clock.day
    moments = days if len(np.unique(days)) >= _MIN_DAYS else np.floor(seconds)
    test = np.quantile(moments, 0.9, method="lower")
    if not np.isfinite(test) or not (moments < test).any():
        return None
    validation = np.quantile(moments[moments < test], 8 / 9, method="lower")
    split = np.searchsorted([validation, test], moments, side="right")
    has_both_classes = len(np.unique(2 * split + clicked)) == 6
    return (
        [clock.show(validation), clock.show(test)]
        if has_both_classes and np.mean(split == 0) > 0.3
        else None
    )
