"""Writes what `fscd init` found as a config, with comments on what to check."""

import io
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from fscd.components.io import sources, store
from fscd.components.io.readers import open_log
from fscd.schemas.artifacts import Statistics
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import Data
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.encoding import Encoded

_COSTS = "Costs follow from `side` (user, item, cross) and `compute` (simple, complex, a number)."
_NO_SIDES = "Sides are unknown, so costs are assumed. --request or --user, and --item, tell them."
_NO_REQUEST = "request: request_id  # keeps a request's rows in one split, and gives GAUC"
_HASHED = "The split is hashed, which flatters a click log. By time: split: {column: date}"
_FUNNEL = "Recall is of the ranker's top `shown` in our top `passed`, of `candidates`. Set yours."
_WEIGHTS = "A weight is what one unit of the label adds to the served score."
_SNIFFED_FILES = 50
_FIELDS_TO_BUY = 12
"""A drafted budget buys about this many fields of average cost, and is at least 10%."""


class Found(NamedTuple):
    data: Data
    fields: Sequence[Encoded]
    statistics: Statistics
    about: str
    doubts: Sequence[str]


def config(found: Found, folder: str) -> str:
    """The text of a config in `folder`."""
    data, statistics, count = found.data, found.statistics, len(found.fields)
    sided = any(field.side != "cross" for field in found.fields)
    root = CommentedMap(version=Config.model_fields["version"].default, data=_data(data, folder))
    root.yaml_set_start_comment(
        f"Written by `fscd init` from {found.about}. All of it is a guess that you can change."
    )
    hints = [_NO_REQUEST] * (not data.request) + [_HASHED] * (not data.split)
    hints += [f"REVIEW: {line(doubt)}" for doubt in found.doubts]
    budget = f"{max(10, 5 * round(20 * _FIELDS_TO_BUY / count))}%"
    root["select"] = _node({"budget": budget} if count > 20 else {"top_k": max(1, count * 2 // 3)})
    for hint in hints:
        root.yaml_set_comment_before_after_key("select", hint, indent=2)
    root.yaml_set_comment_before_after_key("select", "\n")
    other = "an amount, or {top_k: 12}" if count > 20 else "{budget: 30%}"
    root.yaml_add_eol_comment(f"or {other}, or {{latency: 15ms}}", "select", column=0)
    if statistics.lists:
        root["funnel"] = _node(_funnel(data, statistics))
        root.yaml_set_comment_before_after_key("funnel", f"\n{_FUNNEL}")
    root["fields"] = _fields(found, sided)
    above = ["", _COSTS, *([] if sided else [_NO_SIDES])]
    root.yaml_set_comment_before_after_key("fields", "\n".join(above))

    yaml, text = YAML(), io.StringIO()
    yaml.width = 2**20
    yaml.dump(root, text)
    left_out = [f"  {name}: {why}" for name, why in statistics.left_out.items()]
    heading = ["Left out. To use one after all, add it to `fields`."] if left_out else []
    for remarks in filter(None, [statistics.notes, heading + left_out]):
        text.write("\n" + "".join(f"# {line(remark)}\n" for remark in remarks))
    return text.getvalue()


def line(text: str) -> str:
    """Text that stays on one line, as a comment must."""
    return "".join(c if c.isprintable() else " " for c in text)


def _node(value: Any) -> Any:
    """A value to write on one line. A list of one is written as its element."""
    if isinstance(value, list) and len(value) == 1:
        return _node(value[0])
    if isinstance(value, dict | list):
        node: Any = (
            CommentedMap({_node(key): _node(own) for key, own in value.items()})
            if isinstance(value, dict)
            else CommentedSeq(map(_node, value))
        )
        node.fa.set_flow_style()
        return node
    is_odd = isinstance(value, str) and not value.isprintable()
    return DoubleQuotedScalarString(value) if is_odd else value


def _data(data: Data, folder: str) -> CommentedMap:
    told = data.model_dump(exclude_defaults=True)
    for origin in data.origins:
        path = told[origin]
        near = not store.is_remote(path + folder) and os.path.commonpath([path, folder]) != "/"
        told[origin] = os.path.relpath(path, folder) if near else path
    files = sources.data_files(data)
    # The log's files come first and the lists' last, and a setting must suit both.
    files[_SNIFFED_FILES:-_SNIFFED_FILES] = []
    readers = [open_log(file.source, data, file.origin) for file in files]
    layouts = [reader.text.layout for reader in readers if reader.text and reader.names()]
    if len({layout.separator for layout in layouts}) == 1:
        told |= {"separator": layouts[0].separator, "encoding": data.encoding}
        told |= {} if layouts[0].quoted else {"quoted": False}
    told |= {"escaped": True} if any(layout.escaped for layout in layouts) else {}
    first = [key for key in ("path", "label", "candidates") if key in told]
    node = CommentedMap({key: _node(told[key]) for key in [*first, *told]})
    if len(data.labels) > 1:
        node["label"] = CommentedMap(
            {_node(name): _node(own | {"weight": 1}) for name, own in told["label"].items()}
        )
        node.yaml_set_comment_before_after_key("label", _WEIGHTS, indent=2)
    return node


def _funnel(data: Data, statistics: Statistics) -> dict[str, int]:
    """The default sizes, with the lists' length if they all seem to have one."""
    passed, shown = Funnel().sizes(statistics.lists["train"].usual_list)
    length, *others = {own.usual_list for own in statistics.lists.values()}
    is_even = data.candidates and not others and length % 1 == 0 and length >= passed
    return ({"candidates": int(length)} if is_even else {}) | {"passed": passed, "shown": shown}


def _fields(found: Found, sided: bool) -> CommentedMap:
    node = CommentedMap()
    for field in sorted(found.fields, key=lambda field: field.name):
        told = {
            "kind": field.kind,
            "side": sided and field.side,
            "keys": field.keys_of,
            "length": field.length,
            "delimiter": field.delimiter,
            "weighted": field.weighted,
            "missing": [marker for marker in field.missing if marker not in found.data.missing],
        }
        node[_node(field.name)] = _node({key: value for key, value in told.items() if value})
        remarks = ["Its oldest value must come first."] if field.kind == "sequence" else []
        if review := found.statistics.review.get(field.name):
            remarks.append(f"REVIEW: {review}. Is it known before the click?")
        if remarks:
            node.yaml_add_eol_comment(" ".join(remarks), field.name, column=0)
    return node
