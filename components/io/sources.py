"""Finds the files that a path, a folder or a glob stands for, so that each row is read once."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from wcmatch import glob

from fscd.components.io import store
from fscd.schemas.config.data import Data, Origin
from fscd.schemas.errors import InputError

WORK_FOLDER = "fscd-work"
"""Marks an output folder, which is never taken for data."""

_NOT_DATA = re.compile(r"(^|/)[_.]|\.(crc|crc32c?|md5|sha\d*|md5sum|sha\d+sum)$|SUMS$|\$folder\$$")
# What stands beside a log in a project's folder, unless the path asks for it by its suffix.
_PROJECT_FILE = re.compile(
    r"(?i)\.(ya?ml|md|py|ipynb|sql|sh|toml|html)$|(^|/)(readme|license)[^/]*$"
)
_SUFFIXES = re.compile(
    r"(\.(csv|tsv|txt|parquet|orc|feather|arrow|jsonl?|ndjson|tfrecords?"
    r"|gz|gzip|bz2|zst|zstd|lz4|br|deflate|zlib|snappy))+$"
)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_FORMATS = {
    "a Delta Lake table": re.compile(r"(^|/)_delta_log(/|$)"),
    "an Apache Hudi table": re.compile(r"(^|/)\.hoodie(/|$|_partition_metadata)"),
    "an Apache Iceberg table": re.compile(r"(^|/)metadata/[^/]*\.metadata\.json(\.gz)?$"),
    "a transactional Hive table": re.compile(r"(^|/)(delete_)?delta_\d{7}_\d{7}"),
}


class Source(NamedTuple):
    """One input file, with the columns that its `name=value` folders give."""

    uri: str
    partitions: tuple[tuple[str, str | None], ...] = ()


class DataFile(NamedTuple):
    """A file of the click log or of the lists, with the split that its path gives, or `all`."""

    origin: Origin
    split: str
    source: Source


def data_files(data: Data) -> list[DataFile]:
    return [
        DataFile(origin, split, source)
        for origin in data.origins
        for split, pattern in data.patterns(origin).items()
        for source in find(pattern, f"data.{origin}")
    ]


def find(pattern: str, key: str) -> list[Source]:
    """The data files, in order of name. `key` is the setting to name in an error."""
    if store.info(pattern).is_file:
        return [Source(pattern)]
    root, rest = pattern, "**"
    while not store.exists(root) and glob.is_magic(root):
        root = posixpath.dirname(root)
        rest = pattern[len(root) :].lstrip("/")
    names = sorted(_files(root, rest.partition("/")[0]))
    outputs = tuple(name.split(f"{WORK_FOLDER}/")[0] for name in names if f"{WORK_FOLDER}/" in name)
    outputs = tuple({folder or f"{WORK_FOLDER}/" for folder in outputs})
    matches = [
        name
        for name in _matching(root, names, rest)
        if not (_NOT_DATA.search(name) or name.startswith(outputs))
        and not (_PROJECT_FILE.search(name) and not _PROJECT_FILE.search(rest))
    ]
    if not matches:
        raise InputError(f"{key}: no data files at {pattern}. Check the path.")
    _refuse_tables([*names, *_surroundings(root)], matches, f"{key}: the files at {pattern}")
    if not store.is_remote(root):
        matches = _each_once(root, matches, key)
    _refuse_copies(root, matches, key)
    return [Source(f"{root}/{name}", _partitions(name)) for name in matches]


def _matching(root: str, names: list[str], pattern: str) -> list[str]:
    """The names that match, and the links to nothing that stand where a matching folder would."""
    found = set(glob.globfilter(names, [pattern, f"{pattern}/**"], flags=glob.GLOBSTAR))
    folders = [pattern[: slash.start()] for slash in re.finditer("/", pattern)]
    if folders and not store.is_remote(root):
        on_the_way = glob.globfilter(names, folders, flags=glob.GLOBSTAR)
        found.update(name for name in on_the_way if not os.path.exists(f"{root}/{name}"))
    return sorted(found)


def _files(root: str, top_pattern: str) -> Iterator[str]:
    """The files under those of a folder's entries that match. Other folders aren't walked."""
    if store.is_remote(root):
        entries = store.entries(root)
        for top in glob.globfilter(entries, top_pattern, flags=glob.GLOBSTAR):
            yield from (
                [top] if entries[top] else (f"{top}/{n}" for n in store.files(f"{root}/{top}"))
            )
    elif os.path.isdir(root):
        tops = glob.globfilter(os.listdir(root), top_pattern, flags=glob.GLOBSTAR)
        yield from _walk(root, tops, [os.path.realpath(root)])


def _walk(folder: str, names: Iterable[str], inside: list[str]) -> Iterator[str]:
    """Local files, and links that lead nowhere. A link back to a folder above is not followed."""
    for name in names:
        path = f"{folder}/{name}"
        if not os.path.isdir(path):
            if os.path.isfile(path) or not os.path.exists(path):
                yield name
            continue
        real = os.path.realpath(path)
        if not any(os.path.commonpath([real, above]) == real for above in inside):
            yield from (f"{name}/{own}" for own in _walk(path, os.listdir(path), [*inside, real]))


def _surroundings(root: str) -> Iterator[str]:
    """The names in a folder and in the folders that it is a partition or the data of."""
    # A user may have the right to read a prefix of a bucket, and nothing above it.
    with contextlib.suppress(OSError):
        while not root.endswith(":"):
            yield from (own for own in ("_delta_log", ".hoodie") if store.exists(f"{root}/{own}"))
            yield from (f"metadata/{own}" for own in store.entries(f"{root}/metadata"))
            root, name = posixpath.split(root)
            if "=" not in name and name != "data":
                break


def _refuse_tables(names: list[str], matches: list[str], subject: str) -> None:
    for table, mark in _TABLE_FORMATS.items():
        folders = tuple({name[: hit.end(1)] for name in names if (hit := mark.search(name))})
        if any(name.startswith(folders) for name in matches):
            raise InputError(
                f"{subject} belong to {table}, so they also hold rows that were deleted or "
                "replaced. Export the table's rows to a plain folder of Parquet files."
            )


def _each_once(root: str, names: list[str], key: str) -> list[str]:
    """One name for each file that links lead to: the one with most partitions, or its own."""
    real_root = os.path.realpath(root)
    best: dict[str, tuple[int, bool, str]] = {}
    for name in names:
        real = os.path.realpath(f"{root}/{name}")
        if not os.path.exists(real):
            raise InputError(
                f"{key}: {root}/{name} is a link to {real}, which doesn't exist, so its rows would "
                "be lost. Restore the file, or remove the link."
            )
        rank = -name.count("="), real != f"{real_root}/{name}", name
        best[real] = min(rank, best.get(real, rank))
    return sorted(name for *_, name in best.values())


def _refuse_copies(root: str, names: list[str], key: str) -> None:
    stems: dict[str, str] = {}
    for name in names:
        if (other := stems.setdefault(_SUFFIXES.sub("", name), name)) != name:
            raise InputError(
                f"{key}: {other} and {name} in {root} look like two copies of the same rows. "
                "Remove one or pick one with a glob. If their rows differ, rename one."
            )


def _partitions(name: str) -> tuple[tuple[str, str | None], ...]:
    pairs = [folder.split("=", 1) for folder in name.split("/")[:-1] if "=" in folder]
    return tuple((unquote(k), None if v == _HIVE_NULL else unquote(v)) for k, v in pairs)
