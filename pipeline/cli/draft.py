"""`fscd init`: reads the whole log, as a run would, and writes down what it found."""

import json
import os
import re
import tempfile
from collections.abc import Iterator

from fscd.components.example_gen import example_gen
from fscd.components.io import sources, store
from fscd.components.io.readers import open_log
from fscd.components.transform import transform
from fscd.pipeline.cli.draft_split import propose
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.config.data import LIST_ID, Data, TimeSplit
from fscd.schemas.encoding import Encoded, Encoding

_NO_SIDES = "# Sides are unknown, so costs are assumed. --request or --user, and --item, tell them."


def draft(data: Data, folder: str, date_format: str | None = None) -> tuple[str, str]:
    """The text of a config in `folder`, and a few lines about it."""
    if not data.request and _holds_example_lists(data):
        data = data.but(request=LIST_ID)
    with tempfile.TemporaryDirectory() as work:
        example_gen.run(f"{work}/examples", data)
        transform.run(f"{work}/examples", f"{work}/encoded", drafting=True)
        examples = store.load(Examples, f"{work}/examples")
        fields = store.load(Encoding, f"{work}/encoded").fields
        statistics = store.load(Statistics, f"{work}/encoded")
        split, doubts = propose(f"{work}/examples", examples, date_format)

    rows = sum(own.rows for own in examples.splits.values())
    clicks = sum(own.positives for own in examples.splits.values())
    sided = any(field.side != "cross" for field in fields)
    about = f"{rows:,} rows, {clicks / rows:.1%} clicks"
    lines = [
        f"# Written by `fscd init` from {about}. All of it is a guess that you can change.",
        "version: 1",
        "data:",
        *(f"  {line}" for line in [*_data(data, folder), _split(split)]),
        *(f"  # REVIEW: {_line(doubt)}" for doubt in doubts),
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
    notes = statistics.notes
    lines += ["", *(f"# {_line(note)}" for note in notes)] if notes else []
    lines += (
        [
            "",
            "# Left out. To use one after all, add it to `fields`.",
            *(f"#   {line}" for line in left_out),
        ]
        if left_out
        else []
    )

    names = {field.name for field in fields}
    summary = [
        f"Found {len(fields)} fields in {about}.",
        *(f"Left out {line}" for line in left_out),
        *(f"Review {_text(n)}: {why}" for n, why in statistics.review.items() if n in names),
        *notes,
        *doubts,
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
    readers = [open_log(source, data) for source in files[:100]]
    layouts = [reader.text.layout for reader in readers if reader.text and reader.names()]
    if len({layout.separator for layout in layouts}) == 1:
        settings |= {"separator": layouts[0].separator, "encoding": data.encoding}
        settings |= {} if layouts[0].quoted else {"quoted": False}
    settings |= {"escaped": True} if any(layout.escaped for layout in layouts) else {}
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
        "weighted": field.weighted,
        "missing": [marker for marker in field.missing if marker not in data.missing],
    }
    return "{" + ", ".join(f"{key}: {_text(value)}" for key, value in told.items() if value) + "}"


def _split(split: TimeSplit | None) -> str:
    if not split:
        return "# The split is hashed, which flatters a click log. By time: split: {column: date}"
    told = split.model_dump(exclude_defaults=True)
    return "split: {" + ", ".join(f"{key}: {_text(value)}" for key, value in told.items()) + "}"


def _holds_example_lists(data: Data) -> bool:
    reader = open_log(sources.find(str(data.path), "data.path")[0], data)
    first = next(reader.tables([LIST_ID]), None) if reader.format == "tfrecord" else None
    return first is not None and LIST_ID in first[1].column_names
