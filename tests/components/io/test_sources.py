"""Which files are read, and in which formats."""

import bz2
import gzip
import json
import lzma
import pickle
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.feather
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from tensorflow_serving.apis.input_pb2 import ExampleListWithContext

from fscd.components.example_gen import intake
from fscd.components.io import delimited, shuffle, sources, typed
from fscd.components.io.readers import Reader
from fscd.pipeline import cli, load_config
from fscd.schemas.config.data import LIST_ID, Dialect
from fscd.schemas.errors import InputError
from tests import logs, support

TITLES = ['tv 55" black', '"hi", friend', r"C:\dir", "x, y\\", "2027-01-01", None]
LOG = pa.table(
    {
        "request": np.arange(400) // 4,
        "title": [TITLES[i % 6] for i in range(400)],
        "day": ["2027-01-01", "2027-01-02"] * 200,
        "price": [i % 7 + 0.5 if i % 11 else None for i in range(400)],
        "click": [i // 3 % 2 for i in range(400)],
    }
)
FIELDS = {"title": {}, "day": {"kind": "categorical"}, "price": {}}


def written(write, table=LOG):
    sink = pa.BufferOutputStream()
    write(table, sink)
    return sink.getvalue().to_pybytes()


def streamed(table, sink):
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


def lines(separator, cell):
    rows = [LOG.column_names, *(row.values() for row in LOG.to_pylist())]
    cells = ([r"\N" if value is None else cell(str(value)) for value in row] for row in rows)
    return "".join(separator.join(row) + "\n" for row in cells).encode()


def as_spark_quotes(text):
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"' if '"' in text or "," in text else text


CSV = written(pyarrow.csv.write_csv)
JSON = "".join(
    json.dumps({key: value for key, value in row.items() if value is not None}) + "\n"
    for row in LOG.to_pylist()
).encode()
READ = {
    "orc": written(pyarrow.orc.write_table),
    "feather": written(pyarrow.feather.write_feather),
    "arrows": written(streamed),
    "jsonl": JSON,
    "jsonl.gz": gzip.compress(JSON),
    "csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "csv.lz4": pa.compress(CSV, "lz4", asbytes=True),
    "csv.br": pa.compress(CSV, "brotli", asbytes=True),
    "csv.bz2": bz2.compress(CSV),
    "zlib-with-no-suffix": zlib.compress(CSV),
    "hive": lines("\x01", str),
    "spark": lines(",", as_spark_quotes),
}


def prepared(path):
    folder = support.prepare(path, f"{path}-out", FIELDS, request="request")
    return support.encoded_rows(folder), (path.parent / folder / "encoding.json").read_text()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "log.parquet"
    pq.write_table(LOG, path)
    return prepared(path)


@pytest.mark.parametrize("suffix", READ)
def test_a_format_gives_what_parquet_does(suffix, clean, tmp_path, monkeypatch):
    monkeypatch.setattr(typed, "_JSON_BYTES", 5000)
    (tmp_path / f"log.{suffix}").write_bytes(READ[suffix])
    assert prepared(tmp_path / f"log.{suffix}") == clean


def test_a_zlib_tfrecord_gives_what_parquet_does(clean, tmp_path):
    support.write_tfrecord(LOG, tmp_path / "log", "ZLIB")
    assert prepared(tmp_path / "log") == clean


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_escapes_are_undone_wherever_a_block_ends(size):
    text, unescape = rb'"a\"b\\",\N,"\\\"",c\d' + b"\\", delimited._Unescape()
    blocks = [*(text[start : start + size] for start in range(0, len(text), size)), b""]
    found = b"".join(unescape(pa.py_buffer(block)) for block in blocks)
    assert found == rb'"a""b\",\N,"\""",c\d' + b"\\"


def test_a_late_backslash_quote_names_the_setting_that_reads_it(tmp_path):
    (tmp_path / "log").write_text("a,click\n" + "x,0\nx,1\n" * 100 + '"5\\" tv",1\n')
    with pytest.raises(InputError, match=r"line 202.*Spark.*data.escaped"):
        support.ingest(tmp_path / "log", tmp_path / "a")
    splits = support.ingest(tmp_path / "log", tmp_path / "b", escaped=True)
    assert {cell for own in splits.values() for cell in own["a"]} == {"x", '5" tv'}


@pytest.mark.parametrize("spelling", ["^A", r"\001", r"\x01", r"\u0001"])
def test_hives_separator_can_be_typed(spelling):
    assert Dialect(separator=spelling).separator == "\x01"


NAMED = {
    "an xz archive": lzma.compress(CSV),
    "an Avro file": b"Obj\x01\x04\x14avro.codec\x08null",
    "a Python pickle": pickle.dumps(LOG.to_pydict()),
    "an SQLite database": b"SQLite format 3\0\x10\0",
    "one JSON document": json.dumps(LOG.to_pylist()).encode(),
    "LIBSVM or LETOR": b"1 qid:7 1:0.5 2:3\n",
    "a parquet file inside gzip": gzip.compress(written(pq.write_table)),
    "each key values of one type": b'{"a": 1, "click": 0}\n{"a": "x", "click": 1}\n',
}


@pytest.mark.parametrize("name", NAMED)
def test_another_format_is_refused_by_name(name, tmp_path):
    (tmp_path / "log").write_bytes(NAMED[name])
    with pytest.raises(InputError, match=name):
        support.ingest(tmp_path / "log", tmp_path / "out")


@pytest.mark.parametrize("first", ["ORCID", "ORC", "BZh", "Obj", "x^2", "[a]"])
def test_a_header_is_not_taken_for_a_formats_first_bytes(first, tmp_path):
    (tmp_path / "log").write_text(f"{first},click\n1,0\n")
    assert Reader(sources.Source(str(tmp_path / "log")), Dialect(), []).names() == [first, "click"]


def write_records(path, messages):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for message in messages:
            writer.write(message.SerializeToString())


def examples(table):
    return [tf.train.Example.FromString(record) for record in support.to_examples(table)]


def test_a_sequence_example_keeps_its_feature_lists(tmp_path):
    log, records = logs.shop(50).select(["request", "history", "bid", "click"]), []
    for example, history in zip(examples(log.drop_columns("history")), log["history"], strict=True):
        records.append(tf.train.SequenceExample(context=example.features))
        for item in history.as_py():
            steps = records[-1].feature_lists.feature_list["history"]
            steps.feature.add().int64_list.value.append(item)
    write_records(tmp_path / "sequences", records)
    support.write_tfrecord(log, tmp_path / "plain")
    found, plain = (
        support.ingest(tmp_path / n, tmp_path / f"{n}-out") for n in ("sequences", "plain")
    )
    assert found == plain
    assert any(found["train"]["history"])


def test_each_example_list_is_a_request(tmp_path):
    log = logs.shop(100)
    users, items = examples(log.select(["age"])), examples(log.select(["bid", "click"]))
    lists = [
        ExampleListWithContext(context=users[row], examples=items[row : row + 8])
        for row in range(0, len(log), 8)
    ]
    write_records(tmp_path / "log", lists)
    assert cli.main(["init", str(tmp_path / "log"), "--label=click", "-o", f"{tmp_path}/c"]) == 0
    config = load_config(tmp_path / "c")
    assert config.data.request == LIST_ID
    assert {name: own.side for name, own in config.fields.items()} == {
        "age": "user",
        "bid": "cross",
    }
    splits = support.ingest(tmp_path / "log", tmp_path / "out", request=LIST_ID).values()
    assert sum(len(set(own[LIST_ID])) for own in splits) == 100
    rows = {row for own in splits for row in zip(own["age"], own["bid"], strict=True)}
    assert rows == set(zip(*(np.float32(log[name]) for name in ("age", "bid")), strict=True))


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("path", ["", "/data/day=1", "/data/*/*.parquet"])
@pytest.mark.parametrize(
    ("name", "mark"),
    [
        ("Delta Lake", "_delta_log/00000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/v1.metadata.json"),
    ],
)
def test_a_table_that_keeps_deleted_rows_is_refused(name, mark, path, tmp_path):
    touch(tmp_path, f"lake/table/{mark}", "lake/table/data/day=1/a.parquet", "lake/plain/b.csv")
    for pattern in (f"{tmp_path}/lake/table{path}", f"{tmp_path}/lake"):
        with pytest.raises(InputError, match=f"{name} table"):
            sources.find(pattern, "data.path")
    assert len(sources.find(f"{tmp_path}/lake/*/*.csv", "data.path")) == 1


def test_links_repeat_no_file(tmp_path):
    log = tmp_path / "log"
    touch(tmp_path, "log/day=1/a.csv", "log/day=2/a.csv", "elsewhere/a.csv")
    links = {"current": "day=2", "self": ".", "day=1/up": "../..", "a.csv": "day=1/a.csv"}
    for name, target in (links | {"day=3": "../elsewhere"}).items():
        (log / name).symlink_to(target)
    assert sources.find(str(log), "data.path") == [
        sources.Source(f"{log}/day={day}/a.csv", (("day", day),)) for day in "123"
    ]
    assert len(sources.find(f"{log}/current", "data.path")) == 1


def test_a_dangling_link_and_a_second_copy_are_refused(tmp_path):
    touch(tmp_path, "a/log.csv", "b/log.csv", "b/log.csv.gz")
    (tmp_path / "a/day=2").symlink_to("gone")
    for pattern in ("a", "a/day=*/*.csv"):
        with pytest.raises(InputError, match=r"day=2 is a link to .*gone, which doesn't exist"):
            sources.find(f"{tmp_path}/{pattern}", "data.path")
    with pytest.raises(InputError, match=r"log.csv and log.csv.gz in .* two copies"):
        sources.find(f"{tmp_path}/b", "data.path")
    assert len(sources.find(f"{tmp_path}/b/*.gz", "data.path")) == 1


def test_small_files_are_shuffled_as_few_blocks_and_keep_their_places(tmp_path, monkeypatch):
    (tmp_path / "log").mkdir()
    for index in range(100):
        form = pq.write_table if index % 2 else pyarrow.csv.write_csv
        form(LOG[4 * index : 4 * index + 4], tmp_path / f"log/{index:03d}")
    pq.write_table(LOG, tmp_path / "whole")
    expected, spills, write = prepared(tmp_path / "whole"), [], shuffle.write
    monkeypatch.setattr(intake, "_BUNDLE_FILES", 50)
    monkeypatch.setattr(
        shuffle, "write", lambda table, uri: (spills.append(uri), write(table, uri))
    )
    assert prepared(tmp_path / "log") == expected
    assert sum("block-" in uri for uri in spills) == 4  # Two bundles, in two formats each.

    (tmp_path / "log/076").write_text("request,title,day,price,click\n1,a,b,2,0\n\n1,a,b,2,\n")
    with pytest.raises(InputError, match=r"076, row 2 \(line 4\), column 'click'"):
        support.ingest(tmp_path / "log", tmp_path / "out")
