"""`look_ups.csv`: what the feature service must fetch, by look-up, against the live model."""

import csv
import io
from collections.abc import Collection

from fscd.schemas.selection import Selection

_HEADER = [
    "look_up",
    "look_up_cost",
    "look_up_ms",
    "field",
    "change",
    "side",
    "kind",
    "wire",
    "cost",
]


def render(selection: Selection, needed: Collection[str], live: Collection[str]) -> str:
    """`needed` and `live` are the inputs of the new model and of the live one."""
    costs, fields = selection.costs, {field.name: field for field in selection.fields}
    look_up = {name: title for title, group in costs.groups.items() for name in group.fields}
    text, priced = io.StringIO(), set()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADER)
    for name in sorted({*needed, *live}, key=lambda n: (look_up.get(n, ""), n not in needed, n)):
        title, field, shared = look_up.get(name, ""), fields.get(name), ["", ""]
        if title and name in needed and title not in priced:
            priced.add(title)
            group = costs.groups[title]
            shared = [f"{group.cost:g}", f"{group.milliseconds(costs.candidates):g}"]
        change = "retire" if name not in needed else "keep" if name in live else "add"
        facts = [field.side, field.kind, field.wire, f"{costs.own[name]:g}"] if field else [""] * 4
        writer.writerow([_as_text(title), *shared, _as_text(name), change, *facts])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def is_one(content: bytes) -> bool:
    return content.startswith(",".join(_HEADER).encode())
