"""Files by path or URI: local, `s3://` or `gs://`."""

import contextlib
import errno
import functools
import hashlib
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import pyarrow as pa
import pydantic
from pyarrow import fs

from fscd.schemas.base import Stored, explain
from fscd.schemas.errors import InputError

S = TypeVar("S", bound=Stored)

_DRAFT = re.compile(r"(^|/)\.fscd-[0-9a-f]{32}\.tmp$")
_LARGEST_SERVER_COPY = 5 * 10**9  # S3 refuses to copy a larger object in one request.
_STORE_FAULT = re.compile(
    r"AWS Error (?!ACCESS_DENIED|NO_SUCH|RESOURCE_NOT_FOUND)"
    r"|google::cloud::Status\((?!PERMISSION_DENIED|NOT_FOUND)"
)


def is_remote(uri: str) -> bool:
    return "://" in uri


@functools.cache
def _filesystem(scheme: str, bucket: str) -> fs.FileSystem:
    if scheme not in ("s3", "gs"):
        raise InputError(f"{scheme}:// is not supported. Use a local path, s3:// or gs://.")
    if scheme == "gs":
        return fs.GcsFileSystem()
    return fs.FileSystem.from_uri(f"s3://{bucket}")[0]


def locate(uri: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a URI, and the path on it."""
    if not is_remote(uri):
        return fs.LocalFileSystem(), uri
    scheme, path = uri.split("://", 1)
    return _filesystem(scheme, path.split("/")[0]), path.rstrip("/")


def is_fault(error: BaseException) -> bool:
    """Whether the disk, the store or the network failed, which says nothing about the file.

    Arrow raises `OSError` for damaged content too, but then without a number or a store's name.
    """
    if isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError):
        return False
    number = getattr(error, "errno", None)
    return number not in (None, errno.EINVAL) or bool(_STORE_FAULT.search(str(error)))


def absolute(path: str, base: str = ".") -> str:
    """`path` as seen from the folder `base`."""
    path = path if is_remote(path) else posixpath.join(base, os.path.expanduser(path))
    return path.rstrip("/") if is_remote(path) else os.path.abspath(path)


def info(uri: str) -> fs.FileInfo:
    filesystem, path = locate(uri)
    return filesystem.get_file_info(path)


def exists(uri: str) -> bool:
    return info(uri).type != fs.FileType.NotFound


def same_file(one: str, other: str) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)


def stays_inside(folder: str, name: str) -> bool:
    """Whether a relative path leads to a place in the folder, once links are followed."""
    return Path(folder, name).resolve().is_relative_to(Path(folder).resolve())


def _listing(folder: str, recursive: bool) -> dict[str, fs.FileInfo]:
    filesystem, path = locate(folder)
    if info(folder).type != fs.FileType.Directory:
        return {}
    found = filesystem.get_file_info(fs.FileSelector(path, True, recursive))
    return {posixpath.relpath(entry.path, path): entry for entry in found}


def entries(folder: str) -> dict[str, bool]:
    """The names in a folder, in order, and whether each is a file. Nothing, if it is no folder."""
    # On Google's store Arrow lists only the subfolders that have a marker, so it must go deep.
    found = _listing(folder, recursive=folder.startswith("gs://"))
    names = sorted({path.partition("/")[0] for path in found})
    return {name: name in found and found[name].is_file for name in names}


def infos(folder: str) -> dict[str, fs.FileInfo]:
    """The size and time of every file under a folder, by its relative path. Drafts don't count."""
    found = _listing(folder, True).items()
    return {path: entry for path, entry in found if entry.is_file and not _DRAFT.search(path)}


def remove_drafts(folder: str) -> None:
    """Removes the unfinished files that killed writers left under a folder."""
    for path in filter(_DRAFT.search, _listing(folder, True)):
        remove(f"{folder}/{path}")


def files(folder: str) -> list[str]:
    """The relative path of every file under a folder, in order."""
    return sorted(infos(folder))


def reader(uri: str) -> pa.NativeFile:
    filesystem, path = locate(uri)
    return filesystem.open_input_file(path)


@contextlib.contextmanager
def writer(uri: str) -> Iterator[pa.NativeFile]:
    """A file that appears whole or not at all, so a second attempt never harms the first's."""
    with replacing(uri, durable=False) as draft, pa.OSFile(draft, "wb") as file:
        yield file


@contextlib.contextmanager
def replacing(uri: str, durable: bool = True) -> Iterator[str]:
    """Yields a local path to write. The file then appears at `uri` whole, or not at all.

    A `durable` file is also on the disk by then, so it outlasts a power cut.
    """
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory()) if is_remote(uri) else None
        draft = f"{folder or os.path.dirname(uri)}/.fscd-{uuid.uuid4().hex}.tmp"
        os.makedirs(os.path.dirname(draft), exist_ok=True)
        stack.callback(remove, draft)
        yield draft
        if is_remote(uri):
            copy(draft, uri)
        else:
            if durable:
                sync(draft)
            os.replace(draft, uri)


def sync(path: str) -> None:
    """Waits until a local file is on the disk."""
    with open(path, "rb") as file:
        os.fsync(file.fileno())


def read(uri: str) -> bytes:
    with reader(uri) as file:
        return file.read()


def write(uri: str, content: bytes | str) -> None:
    with replacing(uri) as draft, open(draft, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def copy(source: str, target: str) -> None:
    """Copies one file. A failure may leave part of it: see `copy_whole`."""
    (source_fs, source_path), (target_fs, target_path) = locate(source), locate(target)
    if not is_remote(target):
        os.makedirs(os.path.dirname(target), exist_ok=True)
    if is_remote(source) and is_remote(target) and (info(source).size or 0) > _LARGEST_SERVER_COPY:
        with reader(source) as whole, target_fs.open_output_stream(target_path, None) as parts:
            shutil.copyfileobj(whole, parts, 2**24)
        return
    fs.copy_files(
        source_path, target_path, source_filesystem=source_fs, destination_filesystem=target_fs
    )


def copy_whole(source: str, target: str) -> None:
    """Copies one file of up to 5 GB, so that it appears whole or not at all."""
    draft = f"{target}.draft"
    filesystem, path = locate(draft)
    try:
        copy(source, draft)
        filesystem.move(path, locate(target)[1])
    finally:
        remove(draft)


def copy_all(source: str, target: str, names: Iterable[str] | None = None) -> None:
    for name in files(source) if names is None else names:
        copy(f"{source}/{name}", f"{target}/{name}")


def remove(uri: str) -> None:
    """Removes a file or a whole folder, if there is one."""
    filesystem, path = locate(uri)
    kind = info(uri).type
    if kind == fs.FileType.Directory:
        # On Google's store Arrow ends by deleting the folder's marker, which may not exist.
        with contextlib.suppress(FileNotFoundError):
            filesystem.delete_dir(path)
    elif kind == fs.FileType.File:
        filesystem.delete_file(path)


def remove_only(folder: str, names: Iterable[str]) -> None:
    """Removes these files in order, and their folder too unless someone left a file of theirs."""
    for name in names:
        if stays_inside(folder, posixpath.dirname(name)) and info(f"{folder}/{name}").is_file:
            remove(f"{folder}/{name}")
    if not files(folder):
        remove(folder)


@contextlib.contextmanager
def downloaded(folder: str) -> Iterator[str]:
    """A local path with the folder's files, for libraries that read only those."""
    if not is_remote(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        copy_all(folder, local)
        yield local


@contextlib.contextmanager
def uploaded(folder: str) -> Iterator[str]:
    """A local path whose files end up in the folder, for libraries that write only those."""
    if not is_remote(folder):
        yield folder
        return
    with tempfile.TemporaryDirectory() as local:
        yield local
        copy_all(local, folder)


def stamp(uri: str) -> str:
    """Changes whenever the file is written to, even if its content ends up the same."""
    entry = info(uri)
    changed = "" if is_remote(uri) or not entry.is_file else f"/{os.stat(uri).st_ctime_ns}"
    return f"{entry.size}@{entry.mtime_ns}{changed}"


def fingerprint(uri: str) -> str:
    """Changes when the file does: a digest if local, and the size and time of an object."""
    if is_remote(uri):
        return stamp(uri)
    with open(uri, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:24]


def digest(*parts: object) -> str:
    """A short digest of anything that JSON or pydantic can write."""
    return hashlib.sha256(pydantic.TypeAdapter(object).dump_json(parts)).hexdigest()[:16]


def load_file(kind: type[S], uri: str) -> S:
    if not info(uri).is_file:
        raise InputError(f"{uri}: no such file.")
    try:
        return kind.model_validate_json(read(uri))
    except pydantic.ValidationError as error:
        raise explain(error, uri) from None


def load(kind: type[S], folder: str) -> S:
    return load_file(kind, f"{folder}/{kind.FILE}")


def load_if_there(kind: type[S], folder: str | None) -> S | None:
    return load(kind, folder) if folder and exists(f"{folder}/{kind.FILE}") else None


def save(record: Stored, folder: str) -> None:
    write(f"{folder}/{record.FILE}", record.model_dump_json(indent=1, by_alias=True) + "\n")
