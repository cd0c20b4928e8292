"""TFRecord files of `tf.Example`, as Arrow batches of list columns."""

import contextlib
import tempfile
from collections.abc import Collection, Iterator

import pyarrow as pa
import tensorflow as tf

from fscd.components.io import store
from fscd.schemas.errors import InputError

_BATCH_ROWS = 4096
_TYPES = {
    "bytes_list": (tf.string, pa.binary()),
    "int64_list": (tf.int64, pa.int64()),
    "float_list": (tf.float32, pa.float32()),
}


def batches(uri: str, gzipped: bool, columns: Collection[str] | None) -> Iterator[pa.Table]:
    from google.protobuf.message import DecodeError

    with contextlib.ExitStack() as stack:
        path = uri
        if store.is_remote(uri):
            path = f"{stack.enter_context(tempfile.TemporaryDirectory())}/records"
            store.copy(uri, path)
        records = tf.data.TFRecordDataset(path, "GZIP" if gzipped else "").batch(_BATCH_ROWS)
        row = 0
        try:
            for batch in records:
                yield _parse(batch, columns)
                row += len(batch)
        except (tf.errors.OpError, DecodeError) as error:
            cause = getattr(error, "message", str(error)).rpartition("}}")[2].strip()
            raise InputError(
                f"{uri}, after row {row}: {cause[:200]}. The file must be whole, hold tf.Examples, "
                "and give each feature one type."
            ) from None


def _parse(batch: tf.Tensor, columns: Collection[str] | None) -> pa.Table:
    records = batch.numpy()
    # Protobuf merges messages that are joined, which lists every feature in a single call.
    features = tf.train.Example.FromString(b"".join(records)).features.feature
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
    for index, ragged in tf.io.parse_example(batch, spec).items() if spec else []:
        name = names[int(index)]
        values = pa.array(ragged.values.numpy(), _TYPES[kinds[name]][1])
        table[name] = pa.ListArray.from_arrays(ragged.row_splits.numpy(), values)
    return pa.table(dict(sorted(table.items())) or {"": pa.nulls(len(records))})
