"""Tells a file's compression and format by its first bytes, and names those that we can't read."""

import re
from typing import Literal

import pyarrow as pa

from fscd.components.io import store
from fscd.schemas.errors import InputError

Format = Literal["text", "parquet", "orc", "feather", "arrows", "json", "tfrecord"]

_HEAD_BYTES = 512

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b\x08",
    "bz2": rb"BZh\d(1AY&SY|\x17rE8P\x90)",
    "zstd": rb"\x28\xb5\x2f\xfd",
    "lz4": rb"\x04\x22\x4d\x18",
    # A TFRecord file starts with a length, which may look like zlib's two bytes.
    "zlib": rb"x[\x9c\xda](?!..\0\0\0\0)",
}
# Brotli has no first bytes of its own, and those of zlib's fastest levels could be text.
_BY_SUFFIX = {"br": "brotli", "deflate": "zlib", "zlib": "zlib", "zz": "zlib"}

_FORMATS: dict[Format, bytes] = {
    "parquet": rb"PAR1",
    "orc": rb"ORC(?![\w ]*[,;\t|\x01][\w \"])",  # A header may start with these letters too.
    "feather": rb"ARROW1",
    "arrows": rb"\xff\xff\xff\xff",
    # A comment is no JSON, but the JSON reader says so more clearly than the CSV reader would.
    "json": rb'(\xef\xbb\xbf)?((#|//|```)[^\n]*\n)*\s*\{[ \t]*"',
    "tfrecord": rb"....\0\0\0\0",  # The high bytes of a 64-bit length.
}

_OTHERS = {
    "a zip archive or a workbook": rb"PK\x03\x04",
    "an Excel 97 workbook": rb"\xd0\xcf\x11\xe0",
    "an xz archive": rb"\xfd7zXZ\0",
    "a 7-Zip archive": rb"7z\xbc\xaf",
    "a RAR archive": rb"Rar!\x1a",
    "a tar archive": rb".{257}ustar[\0 ]",
    "an LZO archive": rb"\x89LZO",
    "a Snappy stream": rb"\xff\x06\0\0sNaPpY",
    "an Avro file": rb"Obj\x01[\0-\x1f]",
    "a Hadoop SequenceFile": rb"SEQ[\x04-\x06]",
    "a Hive RCFile": rb"RCF\x01",
    "an encrypted Parquet file": rb"PARE\W[\0-\x08]",
    "a Feather file of version 1": rb"FEA1\0",
    "an SQLite database": rb"SQLite format 3",
    "a DuckDB database": rb".{8}DUCK.\0",
    "an HDF5 file": rb"\x89HDF",
    "a NumPy array": rb"\x93NUMPY",
    "a Python pickle": rb"\x80[\x02\x03][c}\](]|\x80[\x04\x05]\x95",
    "a Git LFS pointer, and not the file itself": rb"version https://git-lfs",
    "one JSON document, and not JSON lines": rb"(\xef\xbb\xbf)?\s*(\[\s*[{\[]|\{\s*\n)",
    "XML or HTML": rb"(\xef\xbb\xbf)?\s*<(\?xml|(?i:!doctype|html))",
    "in the format of LIBSVM or LETOR": rb"[-+]?[\d.]+( qid:\w+)?( \d+:[-+\d.eE:]+)+\s",
}
_HADOOP_CODECS = (".snappy", ".lz4", ".lzo_deflate")


def opened(uri: str, compression: str | None) -> pa.NativeFile:
    """A file's content, decompressed. Arrow's gzip codec reads zlib too."""
    file = store.reader(uri)
    codec = "gzip" if compression == "zlib" else compression
    return pa.CompressedInputStream(file, codec) if codec else file


def identify(uri: str) -> tuple[Format, str | None]:
    """A file's format and its compression, if any."""
    head = _head(uri, None)
    compression = _first_match(_COMPRESSIONS, head) or _BY_SUFFIX.get(uri.rpartition(".")[2])
    if compression:
        head = _head(uri, compression)
    other = _first_match(_OTHERS, head)
    found: Format = _first_match(_FORMATS, head) or "text"  # type: ignore[assignment]
    if uri.endswith(_HADOOP_CODECS) and head.startswith(b"\0") and not compression:
        other = f"compressed with Hadoop's own {uri.rpartition('.')[2]} codec"
    if other:
        raise InputError(f"{uri} is {other}. Save it as CSV, Parquet, ORC or JSON lines.")
    allowed = (None, "gzip", "zlib") if found == "tfrecord" else (None,)
    if found not in ("text", "json", "arrows") and compression not in allowed:
        raise InputError(f"{uri} is a {found} file inside {compression}. Decompress it.")
    return found, compression


def _head(uri: str, compression: str | None) -> bytes:
    with opened(uri, compression) as stream:
        return stream.read(_HEAD_BYTES)


def _first_match(patterns: dict[str, bytes] | dict[Format, bytes], head: bytes) -> str | None:
    return next((name for name, own in patterns.items() if re.match(own, head, re.DOTALL)), None)
