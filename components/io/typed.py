"""The formats that Arrow reads with their types: Parquet, ORC, Feather and JSON lines."""

import codecs
import io
from collections.abc import Callable, Collection, Iterator

import pyarrow as pa
import pyarrow.json
import pyarrow.orc
import pyarrow.parquet as pq

from fscd.components.io import store
from fscd.schemas.errors import InputError

_JSON_BYTES = 2**24

Wanted = Collection[str] | None
"""The columns to read, or None for all."""


def _among(names: list[str], wanted: Wanted) -> list[str]:
    """The wanted names. If there are none, all are read, so that the rows still count."""
    return [name for name in names if wanted is None or name.strip() in wanted] or names


def batch_rows(cells: int, columns: int) -> int:
    return min(2**16, max(1, cells // max(1, columns)))


def parquet(uri: str, wanted: Wanted, groups: range | None, cells: int) -> Iterator[pa.Table]:
    """Some row groups, or all of them, in tables of up to so many cells."""
    with store.reader(uri) as source:
        meta = pq.read_metadata(source)
        # As dictionaries, oversized cells are found before they are repeated in memory.
        text = [column.path for column in meta.schema if column.physical_type == "BYTE_ARRAY"]
        file = pq.ParquetFile(source, metadata=meta, read_dictionary=text)
        names = _among(file.schema_arrow.names, wanted)
        if meta.num_rows:
            size = min(batch_rows(cells, len(names)), meta.num_rows)
            for batch in file.iter_batches(size, groups, names):
                yield pa.Table.from_batches([batch])


def orc(uri: str, wanted: Wanted) -> Iterator[pa.RecordBatch]:
    file = pyarrow.orc.ORCFile(store.reader(uri))
    for stripe in range(file.nstripes):
        yield file.read_stripe(stripe, _among(file.schema.names, wanted))


def feather(uri: str) -> Iterator[pa.RecordBatch]:
    file = pa.ipc.open_file(store.reader(uri))
    return map(file.get_batch, range(file.num_record_batches))


def json_lines(uri: str, opener: Callable[[], pa.NativeFile]) -> Iterator[pa.Table]:
    """Runs of whole lines, each with the keys and the types that it has."""
    line = 1
    with io.BufferedReader(opener()) as stream:
        while text := stream.read(_JSON_BYTES) + stream.readline(_JSON_BYTES):
            try:
                if text.strip():
                    yield _parse_json(text.removeprefix(codecs.BOM_UTF8))
            except pa.ArrowInvalid as error:
                raise InputError(
                    f"{uri}, counting rows from 0 at line {line}: {str(error)[:200].rstrip('.')}. "
                    "Each line must hold one JSON object, and each key values of one type."
                ) from None
            line += text.count(b"\n")


def _parse_json(text: bytes) -> pa.Table:
    def read(schema: pa.Schema | None) -> pa.Table:
        whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
        options = pyarrow.json.ParseOptions(explicit_schema=schema)
        return pyarrow.json.read_json(pa.BufferReader(text), whole, options)

    table = read(None)
    # Arrow takes text that looks like a date for a timestamp, which would change its spelling.
    as_text = {pa.timestamp("s"): pa.string(), pa.list_(pa.timestamp("s")): pa.list_(pa.string())}
    if dates := [(own.name, as_text[own.type]) for own in table.schema if own.type in as_text]:
        table = read(pa.schema(dates))
    return table.select(sorted(table.column_names))
