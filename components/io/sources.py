"""Finds the files that a path, a folder or a glob stands for."""

import posixpath
import re
from typing import NamedTuple
from urllib.parse import unquote

from wcmatch import glob

from fscd.components.io import store
from fscd.schemas.errors import InputError

WORK_FOLDER = "fscd-work"
"""Marks an output folder, which is never taken for data."""

_NOT_DATA = re.compile(r"(^|/)[_.]|\.(crc|crc32c?|md5|sha\d*|md5sum|sha\d+sum)$|SUMS$|\$folder\$$")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Source(NamedTuple):
    """One input file, with the columns that its `name=value` folders give."""

    uri: str
    partitions: tuple[tuple[str, str | None], ...] = ()


def find(pattern: str, key: str) -> list[Source]:
    """The data files, in order of name. `key` is the setting to name in an error."""
    if store.info(pattern).is_file:
        return [Source(pattern)]
    root, rest = pattern, "**"
    while not store.exists(root) and glob.is_magic(root):
        root = posixpath.dirname(root)
        rest = pattern[len(root) :].lstrip("/")
    names = []
    for top, is_file in store.entries(root).items():
        # Only folders that can hold a match are walked.
        if glob.globmatch(top, rest.partition("/")[0], flags=glob.GLOBSTAR):
            names += [top] if is_file else [f"{top}/{n}" for n in store.files(f"{root}/{top}")]
    outputs = tuple(name.split(f"{WORK_FOLDER}/")[0] for name in names if f"{WORK_FOLDER}/" in name)
    outputs = tuple({folder or f"{WORK_FOLDER}/" for folder in outputs})
    matches = glob.globfilter(names, [rest, f"{rest}/**"], flags=glob.GLOBSTAR)
    sources = [
        Source(f"{root}/{name}", _partitions(name))
        for name in matches
        if not _NOT_DATA.search(name) and not name.startswith(outputs)
    ]
    if not sources:
        raise InputError(f"{key}: no data files at {pattern}. Check the path.")
    return sources


def _partitions(name: str) -> tuple[tuple[str, str | None], ...]:
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    return tuple((unquote(k), None if v == _HIVE_NULL else unquote(v)) for k, v in pairs)
