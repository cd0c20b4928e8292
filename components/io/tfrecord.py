"""TFRecord files as Arrow batches of list columns.

A record is a `tf.Example`, a `SequenceExample`, whose feature lists become list columns, or TF
Ranking's `ExampleListWithContext`, which gives a row for each of its examples.
"""

import contextlib
import hashlib
import tempfile
from collections.abc import Collection, Iterator

import pyarrow as pa
import tensorflow as tf
from google.protobuf.message import DecodeError
from tensorflow_serving.apis.input_pb2 import ExampleListWithContext

from fscd.components.io import store
from fscd.schemas.config.data import LIST_ID
from fscd.schemas.errors import InputError

_BATCH_ROWS = 4096
_BATCH_LISTS = 64
_TYPES = {
    "bytes_list": (tf.string, pa.binary()),
    "int64_list": (tf.int64, pa.int64()),
    "float_list": (tf.float32, pa.float32()),
}


def batches(
    uri: str, compression: str | None, columns: Collection[str] | None
) -> Iterator[pa.Table]:
    with contextlib.ExitStack() as stack:
        path = uri
        if store.is_remote(uri):
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/records"
            store.copy(uri, path)
        records = tf.data.TFRecordDataset(path, (compression or "").upper())
        row, holds_lists = 0, None
        try:
            for batch in records.batch(_BATCH_ROWS).as_numpy_iterator():
                if holds_lists is None:
                    holds_lists = any(map(_is_example_list, batch[:_BATCH_LISTS]))
                step = _BATCH_LISTS if holds_lists else _BATCH_ROWS
                for start in range(0, len(batch), step):
                    some = list(batch[start : start + step])
                    if holds_lists:
                        some = [example for record in some for example in _examples_of(record)]
                    if some:
                        yield _parse(some, columns)
                    row += len(some)
        except (tf.errors.OpError, DecodeError) as error:
            cause = getattr(error, "message", str(error)).rpartition("}}")[2].strip()
            raise InputError(
                f"{uri}, after row {row}: {cause[:200]}. The file must be whole, hold tf.Examples, "
                "SequenceExamples or ExampleListWithContexts, and give each feature one type."
            ) from None


def _is_example_list(record: bytes) -> bool:
    """Records don't name their type, but no other has a typed feature at this depth."""
    with contextlib.suppress(DecodeError):
        examples = ExampleListWithContext.FromString(record).examples
        return any(f.WhichOneof("kind") for e in examples for f in e.features.feature.values())
    return False


def _examples_of(record: bytes) -> Iterator[bytes]:
    """A list's examples, each with the context and an id that comes from the list's content."""
    listed = ExampleListWithContext.FromString(record)
    list_id = int.from_bytes(hashlib.blake2b(record, digest_size=7).digest())
    listed.context.features.feature[LIST_ID].int64_list.value[:] = [list_id]
    for example in listed.examples:
        row = tf.train.Example()
        row.CopyFrom(listed.context)
        row.MergeFrom(example)
        yield row.SerializeToString()


def _flattened(record: bytes) -> bytes:
    """A `SequenceExample` as a `tf.Example`, with the steps of each feature list end to end."""
    sequence = tf.train.SequenceExample.FromString(record)
    for name, steps in sequence.feature_lists.feature_list.items():
        if name in sequence.context.feature:
            raise DecodeError(f"{name!r} is both a context feature and a feature list")
        for step in steps.feature:
            sequence.context.feature[name].MergeFrom(step)
    return tf.train.Example(features=sequence.context).SerializeToString()


def _parse(records: list[bytes], columns: Collection[str] | None) -> pa.Table:
    # Protobuf merges messages that are joined, which lists every feature in a single call. An
    # Example is written just as a SequenceExample with only a context is.
    merged = tf.train.SequenceExample.FromString(b"".join(records))
    if merged.feature_lists.feature_list:
        return _parse(list(map(_flattened, records)), columns)
    features = merged.context.feature
    kinds = {
        n: f.WhichOneof("kind") for n, f in features.items() if columns is None or n in columns
    }
    untyped = {name for name, kind in kinds.items() if kind is None}
    for record in records:
        if not untyped:
            break
        features = tf.train.Example.FromString(record).features.feature
        kinds |= {name: features[name].WhichOneof("kind") for name in untyped}
        untyped = {name for name in untyped if kinds[name] is None}

    table = dict.fromkeys(kinds, pa.nulls(len(records)))
    names = [name for name, kind in kinds.items() if kind]
    # Features go by number, since TensorFlow names its operations after them.
    spec = {str(i): tf.io.RaggedFeature(_TYPES[kinds[n]][0], n) for i, n in enumerate(names)}
    for index, ragged in tf.io.parse_example(records, spec).items() if spec else []:
        name = names[int(index)]
        values = pa.array(ragged.values.numpy(), _TYPES[kinds[name]][1])
        table[name] = pa.ListArray.from_arrays(ragged.row_splits.numpy(), values)
    return pa.table(dict(sorted(table.items())) or {"": pa.nulls(len(records))})
