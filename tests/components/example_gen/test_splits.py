"""ExampleGen: which rows land where."""

import datetime
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fscd.components.example_gen import intake
from fscd.components.io import beam, blocks, readers, shuffle, store
from fscd.schemas.artifacts import Examples
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from tests import logs, support
from tests.support import ingest


def write(table, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path)
    return path


def test_a_hashed_split_keeps_every_row_and_each_request_whole(tmp_path):
    log = logs.shop(2000)
    splits = ingest(write(log, tmp_path / "log.parquet"), tmp_path / "out", request="request")
    assert [len(own["bid"]) / len(log) for own in splits.values()] == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.02
    )
    assert sum(len(set(own["request"])) for own in splits.values()) == 2000
    rows = {
        bid: tags
        for own in splits.values()
        for bid, tags in zip(own["bid"], own["tags"], strict=True)
    }
    assert rows == {row["bid"]: row["tags"] or None for row in log.to_pylist()}


def test_equal_rows_spread_over_the_splits_and_a_sorted_log_is_mixed(tmp_path):
    log = {"x": [0] * 4000, "click": [0] * 2000 + [1] * 2000}
    splits = ingest(write(log, tmp_path / "log.parquet"), tmp_path / "out")
    assert [np.mean(own["click"]) for own in splits.values()] == pytest.approx([0.5] * 3, abs=0.07)
    assert np.mean(splits["train"]["click"][:400]) == pytest.approx(0.5, abs=0.08)


def test_a_request_goes_to_the_split_of_its_earliest_row(tmp_path):
    late = {"request": [1, 2, 3, 4], "t": [25, 25, 25, 25], "click": [0, 1, 0, 1]}
    write(late, tmp_path / "log/a.parquet")
    write(
        {"request": [1, 5, 2, 6], "t": [9, 9, 10, 19], "click": [1, 0, 0, 1]},
        tmp_path / "log/b.parquet",
    )
    split = {"column": "t", "validation_from": 10, "test_from": 20}
    splits = ingest(tmp_path / "log", tmp_path / "out", request="request", split=split)
    assert [sorted(own["request"]) for own in splits.values()] == [[1, 1, 5], [2, 2, 6], [3, 4]]


DAYS = [datetime.datetime(2022, 4, 28, 13) + datetime.timedelta(i // 2) for i in range(20)]
EPOCH = [int(day.replace(tzinfo=datetime.UTC).timestamp()) for day in DAYS]


@pytest.mark.parametrize(
    ("column", "more"),
    [
        (DAYS, {}),
        (pa.array(EPOCH, pa.timestamp("s", "Asia/Tokyo")), {}),
        ([day.date() for day in DAYS], {}),
        ([f"{day:%Y-%m-%dT%H:%M}+02:00" for day in DAYS], {}),
        ([int(f"{day:%Y%m%d}") for day in DAYS], {}),
        ([int(f"{day:%Y%m%d%H}") for day in DAYS], {}),
        ([seconds * 1000 for seconds in EPOCH], {}),
        ([f"{day:%d/%m/%Y}" for day in DAYS], {"format": "%d/%m/%Y"}),
    ],
)
def test_times_in_any_form_split_at_fixed_and_relative_moments(column, more, tmp_path):
    path = write({"when": column, "row": range(20), "click": [0, 1] * 10}, tmp_path / "log.parquet")
    fixed, relative = (
        {"validation_from": 20220503, "test_from": "2022-05-06"},
        {"validation_days": 3, "test_days": 2},
    )
    for name, split in [("fixed", fixed), ("relative", relative)]:
        splits = ingest(path, tmp_path / name, split={"column": "when"} | split | more)
        assert [sorted(own["row"]) for own in splits.values()] == [
            [*range(10)],
            [*range(10, 16)],
            [*range(16, 20)],
        ]


def test_an_ambiguous_date_names_its_row_and_the_setting(tmp_path):
    path = write({"when": ["01/02/2024"] * 2, "click": [0, 1]}, tmp_path / "log.parquet")
    with pytest.raises(
        InputError, match=r"row 1, column 'when': '01/02/2024' .* data.split.format"
    ):
        ingest(path, tmp_path / "out", split={"column": "when"})


def test_given_splits_are_kept_and_a_missing_validation_split_comes_from_train(tmp_path):
    paths = {
        name: str(
            write({"from": [name] * 900, "click": [0, 1] * 450}, tmp_path / f"{name}.parquet")
        )
        for name in ("train", "validation", "test")
    }
    assert {s: Counter(rows["from"]) for s, rows in ingest(paths, tmp_path / "a").items()} == {
        s: {s: 900} for s in paths
    }
    del paths["validation"]
    carved = ingest(paths, tmp_path / "b")["validation"]["from"]
    assert set(carved) == {"train"}
    assert len(carved) == pytest.approx(100, abs=30)


@pytest.mark.parametrize("mode", ["in_memory", "multi_processing", "our processes"])
def test_file_order_sharding_and_workers_change_nothing(mode, tmp_path, monkeypatch):
    log = logs.shop(400)
    mixed = log.take(np.random.default_rng(0).permutation(len(log)))
    for index in range(4):
        write(
            mixed[index * 800 : index * 800 + 800].select(log.column_names[:: (-1) ** index]),
            tmp_path / f"many/{index}.parquet",
        )
    one = support.prepare(write(log, tmp_path / "log.parquet"), tmp_path / "a", logs.SHOP_FIELDS)
    workers = [f"--direct_running_mode={mode}", "--direct_num_workers=2"]
    if mode == "our processes":
        workers = []
        monkeypatch.setattr(beam.loky, "cpu_count", lambda: 2)
        monkeypatch.setattr(beam, "_CELLS_PER_WORKER", 1)
        monkeypatch.setattr(beam, "_CELLS_FOR_PROCESSES", 1)
        monkeypatch.setattr(shuffle, "write", None)  # Only a fresh process can do the work.
    many = support.prepare(tmp_path / "many", tmp_path / "b", logs.SHOP_FIELDS, beam=workers)
    assert store.load(Encoding, one) == store.load(Encoding, many)
    assert support.encoded_rows(one) == support.encoded_rows(many)


def test_text_that_repeats_is_stored_as_codes_and_read_as_it_was(tmp_path, monkeypatch):
    """`mostly` repeats in all blocks but the last, and `seldom` only in the first."""
    random, row = np.random.default_rng(0), np.arange(8000)
    log = pa.table(
        {
            "click": random.integers(0, 2, 8000),
            "mostly": pa.array(np.where(row < 6000, row % 5, row).astype(str), mask=row % 7 == 0),
            "seldom": np.where(row < 2000, row % 3, row).astype(str),
            "number": pa.array((row % 40 / 4).astype(str), mask=row % 9 == 0),
        }
    )
    path = write(log, tmp_path / "log.parquet")
    fields = {name: {"kind": "categorical"} for name in log.column_names[1:]}
    fields["number"] = {"kind": "numeric"}
    monkeypatch.setattr(readers, "BLOCK_CELLS", 8000)
    monkeypatch.setattr(blocks, "_WIDE_BLOCK_ROWS", 1)
    coded = support.prepare(path, tmp_path / "coded", fields)
    stored = pq.ParquetFile(next((tmp_path / "coded/examples/Split-train").iterdir()))
    columns = map(stored.metadata.row_group(0).column, range(4))
    assert [own.has_dictionary_page for own in columns] == [False, True, True, False]
    assert stored.schema_arrow.field("mostly").type.value_type == pa.string()

    monkeypatch.setattr(intake, "is_coded", lambda column: False)
    plain = support.prepare(path, tmp_path / "plain", fields)
    assert store.load(Encoding, coded) == store.load(Encoding, plain)
    assert support.encoded_rows(coded) == support.encoded_rows(plain)


def test_a_log_that_takes_several_shuffle_passes_loses_nothing(tmp_path, monkeypatch):
    path = write(logs.shop(300), tmp_path / "log.parquet")
    expected = ingest(path, tmp_path / "small", request="request")
    monkeypatch.setattr(shuffle, "BITS", 2)
    monkeypatch.setattr(readers, "BLOCK_CELLS", 3000)
    monkeypatch.setattr(shuffle, "RANGE_CELLS", 1500)
    found = ingest(path, tmp_path / "large", request="request")
    assert len(store.load(Examples, str(tmp_path / "large")).splits["train"].parts) > 16
    for split, rows in expected.items():
        assert sorted(zip(found[split]["bid"], found[split]["request"], strict=True)) == sorted(
            zip(rows["bid"], rows["request"], strict=True)
        )


def test_request_ids_may_restart_in_each_given_split(tmp_path):
    log = {"request": np.arange(80) // 4, "click": [0, 1] * 40}
    paths = {
        name: str(write(log | {"from": [name] * 80}, tmp_path / f"{name}.parquet"))
        for name in ("train", "validation", "test")
    }
    splits = ingest(paths, tmp_path / "out", request="request")
    assert {s: Counter(rows["from"]) for s, rows in splits.items()} == {s: {s: 80} for s in paths}


def test_a_null_marker_is_no_request(tmp_path):
    log = {"request": [r"\N", "None"] * 500, "x": range(1000), "click": [0, 0, 1, 1] * 250}
    splits = ingest(write(log, tmp_path / "log.parquet"), tmp_path / "out", request="request")
    assert [len(own["x"]) for own in splits.values()] == pytest.approx([800, 100, 100], abs=40)
