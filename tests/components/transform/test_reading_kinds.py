"""Sequences, vectors, weights and vocabularies, from simulated files to Transform's parts."""

import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from fscd.components.io import parts, store
from fscd.components.io.readers import Reader
from fscd.components.io.sources import Source
from fscd.components.io.tables import wire_blocks
from fscd.components.io.weights import read_arrays
from fscd.components.io.wire import to_tensor
from fscd.pipeline import load_config
from fscd.pipeline.cache.context import Context
from fscd.pipeline.cache.plan import jobs_for
from fscd.schemas.artifacts import STARTS, Statistics
from fscd.schemas.config.data import Dialect
from fscd.schemas.encoding import (
    FIRST,
    MISSING,
    UNSEEN,
    Encoding,
    candidate_column,
    match_column,
    weights_column,
)
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Field
from tests import support
from tests.support import init

ROWS = 1200
RANDOM = np.random.default_rng(0)
HISTORIES = [RANDOM.integers(100, 160, size % 9).tolist() for size in range(ROWS // 4)]
VECTORS = (RANDOM.normal(0, 3, (ROWS, 3)) * 8).round() / 8
LOG = pd.DataFrame(
    {
        "request": np.arange(ROWS) // 4,
        "click": RANDOM.integers(0, 2, ROWS),
        # A row's weight tells which row it is, once they have been shuffled.
        "row": np.arange(ROWS) + 1,
        "video_id": RANDOM.integers(100, 160, ROWS),
        "history": [own for own in HISTORIES for _ in range(4)],
    }
)


def prepared(folder, log, fields, form="parquet", min_count=1):
    """The encoded fields by name, and Transform's folder."""
    folder.mkdir(exist_ok=True)
    if form == "tfrecord":
        support.write_tfrecord(pa.table(log), folder / "log")
    else:
        getattr(log, f"to_{form}")(folder / "log", index=False)
    out = support.prepare(
        folder / "log", folder, fields, min_count, request="request", weight="row"
    )
    return {field.name: field for field in store.load(Encoding, out).fields}, out


def training_rows(out, *names):
    """For each training row: its place in the log, and its values in some columns."""
    part = parts.Part(f"{out}/Split-train/part-000000", [parts.WEIGHT, *names])
    places = (part[parts.WEIGHT].to_numpy() - 1).astype(int)
    return zip(places, *(part[name].to_pylist() for name in names), strict=True)


def test_a_sequence_is_cut_newest_first_and_matches_even_rare_keys(tmp_path):
    declared = {"history": {"side": "user", "keys": "video_id", "length": 5}}
    fields, out = prepared(tmp_path, LOG, declared, min_count=17)
    [history] = fields.values()
    assert (history.kind, history.wire, history.candidate.name) == ("sequence", "int64", "video_id")
    names = ["history", candidate_column("history"), match_column("history")]
    rows = list(training_rows(out, *names))
    counts = LOG.video_id[[row for row, *_ in rows]].value_counts()
    assert set(history.keys) == set(map(str, counts.index[counts >= 17]))
    ids = {int(key): number for number, key in enumerate(history.keys, FIRST)}
    for row, encoded, candidate, match in rows:
        recent, video = LOG.history[row][::-1][:5], LOG.video_id[row]
        assert encoded == ([ids.get(key, UNSEEN) for key in recent] or [MISSING])
        assert candidate == ids.get(video, UNSEEN)
        assert match == (recent.index(video) + 1 if video in recent else 0)
    assert any(match and candidate == UNSEEN for *_, candidate, match in rows)


def test_a_sequences_length_is_the_longest_seen_up_to_512(tmp_path):
    log = LOG.assign(long=[" ".join(["a"] * (600 if row < 80 else 1)) for row in range(ROWS)])
    declared = {"history": {"kind": "sequence"}, "long": {"kind": "sequence", "delimiter": " "}}
    fields, _ = prepared(tmp_path, log, declared)
    assert (fields["history"].length, fields["long"].length) == (8, 512)


def test_init_infers_sequences_and_vectors_where_it_is_safe(tmp_path):
    log = LOG.drop(columns="row").assign(
        related=[HISTORIES[row] for row in RANDOM.integers(0, len(HISTORIES), ROWS)],
        other_ids=[[key + 500 for key in own] for own in LOG.history],
        vector=VECTORS.tolist(),
        ragged=[own[: 1 + row % 3] for row, own in enumerate(VECTORS.tolist())],
    )
    log.to_parquet(tmp_path / "log.parquet")
    config, text = init(tmp_path / "log.parquet", tmp_path, "--label=click", "--request=request")
    assert {name: (own.kind, own.keys, own.length) for name, own in config.fields.items()} == {
        "video_id": ("categorical", None, None),
        "history": ("sequence", "video_id", 8),
        "related": ("multi", None, None),
        "other_ids": ("multi", None, None),
        "vector": ("vector", None, 3),
    }
    assert "ragged: it holds lists of fractions that differ in length" in text


FROM_LISTS = Field(name="v", kind="vector", wire="float", length=3, cleaned=True)
SPELLINGS = {
    "a list": ("parquet", list),
    "a tf.Example": ("tfrecord", list),
    "JSON": ("csv", str),
    "NumPy": ("csv", lambda own: str(np.array(own))),
    **{repr(m): ("csv", lambda own, m=m: m.join(map(str, own))) for m in "|, "},
}


def with_vectors(spell, odd=None):
    """Every tenth is missing, and the eighth may be `odd`."""
    vectors = [odd if odd and row == 7 else own for row, own in enumerate(VECTORS.tolist())]
    cells = [spell(own) if row % 10 else None for row, own in enumerate(vectors)]
    return LOG.drop(columns="history").assign(v=cells)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_vector_is_read_however_it_is_written(name, tmp_path):
    form, spell = SPELLINGS[name]
    fields, out = prepared(tmp_path, with_vectors(spell), None, form)
    rows, found = map(np.array, zip(*training_rows(out, "v"), strict=True))
    expected = np.where(rows[:, None] % 10, VECTORS[rows], np.nan)
    np.testing.assert_array_equal(found, expected)
    assert (fields["v"].kind, fields["v"].wire, fields["v"].length) == ("vector", "float", 3)
    assert fields["v"].scale == pytest.approx(np.sqrt(np.nanmean(expected**2)))
    rates = store.load(Statistics, out).fields["v"].rates["train"]
    assert (rates.missing, rates.unseen) == (np.mean(rows % 10 == 0), 0)

    # A file to score, or a catalogue, may be written in another way than the log was.
    [block] = wire_blocks(
        [Reader(Source(str(tmp_path / "log")), Dialect(), ["v"])], [FROM_LISTS], ""
    )
    np.testing.assert_array_equal(to_tensor(block["v"], FROM_LISTS)[rows], expected)


@pytest.mark.parametrize("name", ["a list", "JSON"])
def test_a_vector_of_the_wrong_length_is_named_by_its_row(name, tmp_path):
    form, spell = SPELLINGS[name]
    message = "log, row 8.*, column 'v': the vector has 2 numbers, but its length is 3"
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, with_vectors(spell, odd=[0.5, 1.5]), None, form)
    reader = Reader(Source(str(tmp_path / "log")), Dialect(), ["v"])
    with pytest.raises(InputError, match=message):
        list(wire_blocks([reader], [FROM_LISTS], ""))


def test_a_marker_stands_for_a_whole_vector_and_not_for_a_number_in_one(tmp_path):
    log = LOG.assign(v=["-1", "0.5|-1"] * (ROWS // 2))
    _, out = prepared(tmp_path, log, {"v": {"kind": "vector", "missing": "-1"}})
    for row, vector in training_rows(out, "v"):
        np.testing.assert_array_equal(vector, [0.5, -1] if row % 2 else [np.nan] * 2)


def test_weights_stand_beside_their_ids(tmp_path):
    cells = ["a:0.5|NULL:9|b", None, "b:-2e1"]
    log = LOG.assign(tags=cells * (ROWS // 3))
    fields, out = prepared(tmp_path, log, {"tags": {"weighted": True, "width": 3}})
    assert (fields["tags"].keys, fields["tags"].width) == (["b", "a"], 3)
    expected = [([3, 2], [0.5, 1]), ([MISSING], [1]), ([2], [-20])]
    for row, *found in training_rows(out, "tags", weights_column("tags")):
        assert tuple(found) == expected[row % 3]


TABLE = pd.DataFrame({"key": [150, 999, 101], "count": 7, "start": [[1, 2.0], [3, 4], [5, 9]]})
VOCABULARIES = {
    "keys.txt": lambda path: path.write_text("150\r\n999\r\n\r\n101\r\n"),
    "keys.gz": lambda path: path.write_bytes(gzip.compress(b"150\n999\n101")),
    "keys.csv": lambda path: TABLE[["key"]].to_csv(path, index=False),
    "starts.csv": lambda path: TABLE.to_csv(path, index=False),
    "starts.parquet": TABLE.drop(columns="count").rename(columns={"key": "id"}).to_parquet,
}


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_vocabulary_gives_the_keys_and_a_frozen_sequence_keeps_them(name, tmp_path):
    VOCABULARIES[name](tmp_path / name)
    declared = {"video_id": {"vocabulary": str(tmp_path / name)}, "history": {"keys": "video_id"}}
    fields, out = prepared(tmp_path / "first", LOG, declared)
    assert fields["video_id"].keys == fields["history"].keys == ["150", "999", "101"]
    frozen = {"history": fields["history"].bare().declared().model_dump()}
    again, later = prepared(tmp_path / "frozen", LOG, frozen)
    assert again == {"history": fields["history"]}
    if name.startswith("starts"):
        assert fields["video_id"].width == fields["history"].width == 2
        for folder in (out, later):
            starts = read_arrays(f"{folder}/{STARTS}")["embedding/video_id"]
            assert starts.tolist() == [[0, 0], [3, 5], *TABLE.start]


@pytest.mark.parametrize(
    ("text", "more", "message"),
    [
        ("key\n150\n150.0\n", {}, "has '150' more than once"),
        ("150\nsome\n", {}, "line 2: 'some' is not a number"),
        ("1\n2\n", {}, "no training value is among the keys"),
        ("id,count\n150,3\n", {}, "needs a header that names its keys 'key' or 'video_id'"),
        ("key,e\n150,1|2\n", {"width": 4}, "have 2 values, but `width` is 4"),
        ("key,e\n150,1|2\n151,1|2\n152,1|2|3\n", {}, r"row 3 \(line 4\), column 'e': the vector"),
    ],
)
def test_a_bad_vocabulary_is_named(text, more, message, tmp_path):
    (tmp_path / "keys.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, LOG, {"video_id": {"vocabulary": str(tmp_path / "keys.csv")} | more})


@pytest.mark.parametrize(
    ("column", "message"),
    [({"side": "user"}, "must be the candidate's id"), ({"width": 2}, "need one width")],
)
def test_keys_that_cannot_be_shared_are_refused(column, message, tmp_path):
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, LOG, {"video_id": column, "history": {"keys": "video_id", "width": 4}})


def test_a_field_list_takes_the_new_columns_and_its_vocabulary_is_watched(tmp_path):
    LOG.to_parquet(tmp_path / "log.parquet")
    (tmp_path / "fields.csv").write_text(
        "name,kind,keys,length,width,vocabulary\nhistory,sequence,video_id,4,6,keys.txt\n"
    )
    data = {"path": str(tmp_path / "log.parquet"), "label": "click"}
    config = load_config({"data": data, "fields": str(tmp_path / "fields.csv")})
    said = config.fields["history"]
    assert (said.keys, said.length, said.width) == ("video_id", 4, 6)
    folders = set()
    for text in ("150", "151"):
        (tmp_path / "keys.txt").write_text(text)
        folders.add(jobs_for(Context(config, str(tmp_path / "out")))[0]["Transform"].out)
    assert len(folders) == 2
