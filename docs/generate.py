"""Writes config.md and config.schema.json from the config's models. `make docs` runs it."""

import json
import typing
from collections.abc import Iterator
from pathlib import Path

import pydantic

from fscd.schemas.config.config import Config

INTRODUCTION = """\
# Config

<!-- `make docs` writes this page from schemas/. -->

A config is YAML. It needs `data.path` and `data.label`, or else `data.candidates` with
`data.request` and `data.ranker_score`. Paths are relative to the file, and may be `s3://` or
`gs://`. For completion in an editor, start the file with
`# yaml-language-server: $schema=PATH/TO/config.schema.json` ([the schema](config.schema.json)).

`fields` may be a CSV file with a `name` column and any of the keys under
[`fields.NAME`](#fieldsname).
"""


def nested(annotation: object, key: str) -> Iterator[tuple[type[pydantic.BaseModel], str]]:
    if isinstance(annotation, type) and issubclass(annotation, pydantic.BaseModel):
        yield annotation, key
    suffix = ".NAME" if typing.get_origin(annotation) is dict else ""
    for argument in typing.get_args(annotation):
        yield from nested(argument, key + suffix)


def sections(model: type[pydantic.BaseModel], path: str = "") -> Iterator[str]:
    title = f"`{path}`" if path else "Top level"
    yield f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|"
    inner = []
    for name, field in sorted(
        model.model_fields.items(), key=lambda pair: not pair[1].is_required()
    ):
        key, default = field.alias or name, field.default
        if isinstance(default, pydantic.BaseModel):
            default = default.model_dump(exclude_unset=True)
        shown = "required" if field.is_required() else f"`{json.dumps(default)}`"
        meaning = " ".join(field.description.split())
        yield f"| `{key}` | {'' if default in (None, [], {}) else shown} | {meaning} |"
        inner += nested(field.annotation, f"{path}.{key}".lstrip("."))
    for own, key in inner:
        yield from sections(own, key)


def pages() -> dict[str, str]:
    return {
        "config.md": INTRODUCTION + "\n".join(sections(Config)) + "\n",
        "config.schema.json": json.dumps(Config.model_json_schema(), indent=1) + "\n",
    }


if __name__ == "__main__":
    for file, text in pages().items():
        Path(__file__).with_name(file).write_text(text, encoding="utf-8")
