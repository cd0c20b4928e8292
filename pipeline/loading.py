"""Reads a config, and the small files that it names."""

import itertools
import os
import posixpath
from collections.abc import Mapping
from typing import Any

import pydantic
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import CollectionNode, MappingNode, Node

from fscd.components.io import store
from fscd.pipeline.field_list import read_fields
from fscd.schemas.base import explain
from fscd.schemas.config.config import Config
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError
from fscd.schemas.fields import MAX_COLUMNS

ConfigLike = Config | Mapping[str, Any] | str | os.PathLike[str]

_MAX_VALUES = 300_000  # Enough for the most fields, with every key set.


class _AsText(SafeConstructor):
    """Leaves scalars to pydantic, which knows that `007` is a label and `1e-3` a number."""


for _tag in ("int", "float", "bool", "timestamp", "value"):
    _AsText.add_constructor(f"tag:yaml.org,2002:{_tag}", _AsText.construct_scalar)
_AsText.add_constructor(
    "tag:yaml.org,2002:null", lambda _, node: node.value if node.value == "NULL" else None
)


def load_config(source: ConfigLike) -> Config:
    """A checked config with absolute paths, from a YAML file or a mapping.

    A file's paths are relative to it, and a mapping's to the working folder.
    """
    place, base = "config", "."
    if isinstance(source, str | os.PathLike):
        place = os.fspath(source)
        base = posixpath.dirname(store.absolute(place))
        source = _read_yaml(place)
    try:
        config = Config.model_validate(source).with_paths(lambda path: store.absolute(path, base))
    except pydantic.ValidationError as error:
        raise explain(error, place) from None
    config = config.but(data=with_column_names(config.data))
    if isinstance(config.fields, str):
        config = config.but(fields=read_fields(config.fields, config.data))
    if len(config.fields or ()) > MAX_COLUMNS:
        raise InputError(f"fields: there are more than {MAX_COLUMNS:,}, which is the limit.")
    return config


def _read_text(path: str) -> str:
    if not store.info(store.absolute(path)).is_file:
        raise InputError(f"{path}: no such file.")
    try:
        return store.read(store.absolute(path)).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def _size(node: Node | None, known: dict[int, int]) -> int:
    """How many values a YAML node stands for, without expanding its aliases."""
    if not isinstance(node, CollectionNode):
        return 1
    if id(node) not in known:
        children = itertools.chain(*node.value) if isinstance(node, MappingNode) else node.value
        known[id(node)] = 1 + sum(_size(child, known) for child in children)
    return known[id(node)]


def _read_yaml(path: str) -> dict[str, Any]:
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = _AsText
    text = _read_text(path)
    try:
        if _size(reader.compose(text), {}) > _MAX_VALUES:
            raise InputError(
                f"{path} has more than {_MAX_VALUES:,} values once its aliases are written out, "
                "which is the limit."
            )
        settings = reader.load(text)
    except RecursionError:
        raise InputError(f"{path} is nested too deeply, or an alias refers to itself.") from None
    except MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{path}{line}: this is not valid YAML: {error.problem}.") from None
    except YAMLError as error:
        raise InputError(f"{path}: this is not valid YAML: {error}") from None
    if not isinstance(settings, dict):
        raise InputError(f"{path} must hold settings, such as `data:`. `fscd init` writes them.")
    return {key: value for key, value in settings.items() if value is not None}


def with_column_names(dialect: Dialect) -> Any:
    """Reads `columns`, where it is a file."""
    if not isinstance(dialect.columns, str):
        return dialect
    lines = _read_text(dialect.columns).splitlines()
    return dialect.but(columns=[line.strip() for line in lines if line.strip()])
