"""Candidate lists, from their files to Transform's parts. All the data is simulated."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fscd.components.io import examples, parts, shuffle, sources, store
from fscd.pipeline import load_config
from fscd.pipeline.cache.plan import plan
from fscd.pipeline.runners.execute import execute
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.config.data import SPLITS
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from tests import support
from tests.support import init

REQUESTS, SIZE, SHOWN = 120, 12, 3


def funnel():
    """The lists, and a log of their first rows. Only the lists hold the brand `unshown`."""
    random, rows = np.random.default_rng(0), REQUESTS * SIZE
    request, shown = np.arange(rows) // SIZE, np.arange(rows) % SIZE < SHOWN
    lists = pd.DataFrame(
        {
            "request": request,
            "age": random.integers(18, 30, REQUESTS)[request],
            "brand": np.where(shown, random.choice(["a", "b"], rows), "unshown"),
            "price": random.random(rows) + 10 * ~shown,
            "ranker": random.normal(0, 50, rows),
        }
    )
    log = lists[shown].drop(columns="ranker")
    return log.assign(click=np.arange(len(log)) % 2), lists


def settings(folder, log, lists, fields=None, **data):
    """A config with the log as CSV and the lists as Parquet."""
    lists.to_parquet(folder / "lists.parquet", index=False)
    told = {"candidates": str(folder / "lists.parquet"), "request": "request"}
    if log is not None:
        log.to_csv(folder / "log.csv", index=False)
        told |= {"path": str(folder / "log.csv"), "label": "click"}
    return {"data": told | {"ranker_score": "ranker"} | data, "fields": fields}


def prepared(folder, *frames, **more):
    jobs = support.steps(settings(folder, *frames, **more), folder / "out", "Transform")
    return jobs["ExampleGen"].out, jobs["Transform"].out


def column(folder, split, name, lists):
    read = examples.read_split(folder, split, [name], 10**9, lists)
    return [value for part in read for value in part[name].to_pylist()]


def requests(folder, lists):
    return [set(map(int, column(folder, split, "request", lists))) for split in SPLITS]


def test_lists_follow_a_hashed_split_and_stay_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(shuffle, "RANGE_CELLS", 3000)
    log, lists = funnel()
    raw, encoded = prepared(tmp_path, log, lists.sample(frac=1, random_state=0))
    assert requests(raw, lists=True) == requests(raw, lists=False)
    assert sum(map(len, requests(raw, lists=True))) == REQUESTS

    statistics, scores = store.load(Statistics, encoded), []
    assert len(statistics.lists["train"].parts) > 1
    for name, own in zip(SPLITS, requests(raw, lists=True), strict=True):
        assert statistics.lists[name].requests == statistics.splits[name].requests == len(own)
        for stem in statistics.lists[name].parts:
            part = parts.Part(f"{encoded}/{stem}", [parts.RANKER_SCORE])
            assert set(part.sizes) == {SIZE}
            scores += part[parts.RANKER_SCORE].to_pylist()
            once = pa.ipc.open_file(f"{encoded}/{stem}.requests.arrow").schema.names
            assert ("age" in once, "price" in once) == (True, False)
    assert sorted(scores) == sorted(lists.ranker)


def test_keys_and_edges_cover_the_lists_and_a_score_is_no_field(tmp_path):
    log, lists = funnel()
    lists["tower"] = np.random.default_rng(1).normal(size=len(lists))
    log["tower"] = np.where(log.click, 0.5, np.nan)
    raw, encoded = prepared(tmp_path, log.assign(late=log.price), lists, scores={"two": "tower"})
    fields = {field.name: field for field in store.load(Encoding, encoded).fields}
    assert set(fields) == {"age", "brand", "price"}
    assert set(fields["brand"].keys) == {"a", "b", "unshown"}
    prices = np.float32(column(raw, "train", "price", lists=True))
    assert (fields["price"].edges[0], fields["price"].edges[-1]) == (prices.min(), prices.max())
    assert "absent from the lists" in store.load(Statistics, encoded).left_out["late"]
    names = [parts.label_column("click"), parts.score_column("two"), parts.RANKER_SCORE]
    part = parts.Part(f"{encoded}/Split-train/part-000000", names)
    click, tower, ranker = (part[name].to_numpy() for name in names)
    assert (np.isnan(tower) == (click == 0)).all()
    assert np.isnan(ranker).all()


def test_lists_with_no_time_take_their_requests(tmp_path):
    log, lists = funnel()
    log = log.assign(day=20270101 + log.request // 40)[log.request != 119]
    raw, encoded = prepared(tmp_path, log, lists, split={"column": "day"})
    assert requests(raw, lists=True) == [{*range(40), 119}, {*range(40, 80)}, {*range(80, 119)}]
    described, test_day = store.load(Examples, raw), pd.Timestamp("2027-01-03").timestamp()
    assert described.notes[0].startswith("1 lists went to training")
    assert (described.day, described.lists["test"].first_time) == (86_400, test_day)
    times = parts.Part(f"{encoded}/Lists-test/part-000000", [examples.TIME])[examples.TIME]
    assert set(times.to_pylist()) == {test_day}


def test_a_lists_own_time_counts_only_where_the_log_has_no_row(tmp_path):
    log, lists = funnel()
    log = log.assign(day=20270101 + log.request // 40)[log.request != 0]
    raw, _ = prepared(tmp_path, log, lists.assign(day="2027-01-03"), split={"column": "day"})
    assert requests(raw, lists=True) == [{*range(1, 40)}, {*range(40, 80)}, {0, *range(80, 120)}]


def test_lists_follow_the_logs_given_splits(tmp_path):
    log, lists = funnel()
    path = {name: str(tmp_path / f"{name}.parquet") for name in SPLITS}
    for number, name in enumerate(SPLITS):
        log[log.request % 3 == number].to_parquet(path[name], index=False)
    raw, _ = prepared(tmp_path, None, lists, path=path, label="click")
    assert requests(raw, lists=True) == [set(range(number, REQUESTS, 3)) for number in range(3)]

    for name in SPLITS:
        log.to_parquet(path[name], index=False)
    with pytest.raises(InputError, match="share their values of 'request'"):
        prepared(tmp_path, None, lists, path=path, label="click")


def test_lists_alone_are_the_splits_even_if_one_is_huge(tmp_path):
    _, lists = funnel()
    huge = lists[lists.request == 0].sample(100_000, replace=True, random_state=0)
    _, encoded = prepared(tmp_path, None, pd.concat([lists, huge.assign(request=999)]))
    statistics = store.load(Statistics, encoded)
    assert (statistics.lists, statistics.targets) == (statistics.splits, [])
    stems = [stem for split in statistics.lists.values() for stem in split.parts]
    sizes = np.concatenate([parts.Part(f"{encoded}/{stem}", []).sizes for stem in stems])
    assert sorted(sizes) == [SIZE] * REQUESTS + [100_000]


def without(frame, name, row):
    return frame.assign(**{name: frame[name].where(frame.index != row)})


FAULTS = {
    "row 8, column 'ranker': the score is missing": (lambda f: without(f, "ranker", 7), {}),
    "row 8, column 'request': the request id is missing": (lambda f: without(f, "request", 7), {}),
    "data.ranker_score: .*lists.parquet has no column": (lambda f: f.drop(columns="ranker"), {}),
    "fields: .*lists.parquet has no column 'price'": (
        lambda f: f.drop(columns="price"),
        {"fields": ["price"]},
    ),
    "'price' can't be used, since it is absent from the lists": (
        lambda f: f.assign(price=None),
        {"fields": ["price"]},
    ),
    "No column can be a field(?s:.*)absent from the lists": (
        lambda f: f[["request", "ranker"]],
        {},
    ),
    "the validation split has no lists.* not in the click log": (
        lambda f: f.assign(request=f.request + 1000),
        {"split": {"column": "day"}},
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_in_the_lists_is_named(message, tmp_path):
    (log, lists), (change, more) = funnel(), FAULTS[message]
    with pytest.raises(InputError, match=message):
        prepared(tmp_path, log.assign(day=log.request // 40), change(lists), **more)


def test_a_log_of_text_and_lists_of_real_lists_share_their_keys(tmp_path):
    log, lists = funnel()
    lists["tags"] = [[1, 2 + row % 3] for row in range(len(lists))]
    _, encoded = prepared(tmp_path, log.assign(tags="[1, 5]"), lists, fields=["tags"])
    assert set(store.load(Encoding, encoded).fields[0].keys) == set("12345")


def test_only_the_planned_files_are_read_and_they_are_listed_once(tmp_path, monkeypatch):
    _, lists = funnel()
    (tmp_path / "lists").mkdir()
    config = settings(tmp_path / "lists", None, lists, candidates=str(tmp_path / "lists"))
    listed, find = [], sources.find
    monkeypatch.setattr(sources, "find", lambda *own: listed.append(own) or find(*own))
    path = plan(load_config(config), str(tmp_path / "out"))["ExampleGen"]
    pq.write_table(pa.table(lists), tmp_path / "lists/later.parquet")
    assert examples.count_rows(store.load(Examples, execute(path).out)) == len(lists)
    assert len(listed) == 1


@pytest.mark.parametrize("with_log", [True, False])
def test_init_writes_the_lists_their_scores_and_a_funnel(with_log, tmp_path):
    log, lists = funnel()
    data = settings(tmp_path, log, lists.assign(tower=lists.price))["data"]
    first = data["path"] if with_log else f"--candidates={data['candidates']}"
    flags = ["--label=click", "--candidates", data["candidates"]] if with_log else []
    flags += ["--request=request", "--ranker-score=ranker", "--score=two tower=tower"]
    config, _ = init(first, tmp_path, *flags)
    assert (config.data.candidates, config.data.path) == (
        data["candidates"],
        first if with_log else None,
    )
    assert (config.data.scores, config.funnel.candidates) == ({"two tower": "tower"}, SIZE)
    assert {name: own.side for name, own in config.fields.items()} == {
        "age": "user",
        "brand": "cross",
        "price": "cross",
    }
