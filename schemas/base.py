"""What all settings and stored files have in common."""

import datetime
from typing import Annotated, Any, ClassVar, Self

import pydantic

from fscd.schemas.errors import InputError, suggestion


def _as_text(value: object) -> object:
    return str(value) if isinstance(value, int | float | datetime.date) else value


def _as_list(value: object) -> object:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


Text = Annotated[
    str,
    pydantic.BeforeValidator(_as_text),
    pydantic.WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
"""Text that YAML or Python may spell as a number or a date, such as `20220504`."""

Texts = Annotated[
    list[Text], pydantic.BeforeValidator(_as_list, json_schema_input_type=list[Text] | Text)
]
"""One text or a list of them."""


def _check_inner(path: str) -> str:
    if path.startswith("/") or ".." in path.split("/"):
        raise ValueError(f"{path!r} leads out of the folder.")
    return path


InnerPath = Annotated[str, pydantic.AfterValidator(_check_inner)]
"""A relative path that stays inside its folder. A stored file may come from anyone."""


class Record(pydantic.BaseModel):
    """An immutable value that refuses unknown keys, and suggests the key that was meant."""

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        populate_by_name=True,
        use_attribute_docstrings=True,
        allow_inf_nan=False,
        defer_build=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, value: Any) -> Any:
        if isinstance(value, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in value:
                if key not in known and key not in cls.model_fields:
                    raise ValueError(f"unknown key {key!r}. {suggestion(str(key), known)}")
        return value

    def but(self, **changes: Any) -> Self:
        """A copy with some values replaced."""
        return self.model_copy(update=changes)


class Stored(Record):
    """A record that is kept as a JSON file, under a versioned format."""

    FILE: ClassVar[str]

    version: int = 1
    """The version of this file's format."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _upgrade(cls, value: Any) -> Any:
        current = cls.model_fields["version"].default
        if not isinstance(value, dict) or str(value.get("version", current)) == str(current):
            return value
        if str(value["version"]) not in map(str, range(1, current)):
            raise ValueError(
                f"format version {value['version']} is unknown to this release, which reads up "
                f"to version {current}. Upgrade fscd-prerank."
            )
        try:
            return cls.from_version_1(value) | {"version": current}
        except (KeyError, TypeError) as error:
            raise ValueError(f"this is not a whole file of version 1: {error!r}.") from None

    @classmethod
    def from_version_1(cls, value: dict[str, Any]) -> dict[str, Any]:
        """The migration. None is needed for new keys whose defaults mean what version 1 did."""
        return value


def explain(error: pydantic.ValidationError, place: str) -> InputError:
    """Rewords pydantic's error as one line for each mistake."""
    lines = []
    for problem in error.errors()[:5]:
        # Union members appear in the path under bracketed names, which mean nothing to users.
        key = ".".join(str(part) for part in problem["loc"] if "[" not in str(part))
        text = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            text = "this key is required."
        elif problem["type"] not in ("value_error", "json_invalid"):
            text = f"{text}, but got {str(problem['input'])[:60]!r}."
        lines.append(": ".join(filter(None, [place, key, text])))
    return InputError("\n".join(lines))
