"""What is inferred from a log's values: codes, outcomes, positions, times and sides."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fscd.components.io import store
from fscd.pipeline import cli
from fscd.schemas.artifacts import Statistics
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from tests import logs, support
from tests.support import init


def inferred(folder, columns, fields=None, **data):
    folder.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), folder / "log.parquet")
    encoded = support.prepare(folder / "log.parquet", folder, fields, **data)
    kinds = {field.name: field.kind for field in store.load(Encoding, encoded).fields}
    return kinds, store.load(Statistics, encoded)


def test_codes_are_told_from_measurements_by_their_clicks(tmp_path):
    random, rows = np.random.default_rng(0), 30_000
    brand, item = random.integers(0, 300, (2, rows))
    age, noise = random.integers(18, 90, rows), random.integers(0, 300, rows)
    effects = random.normal(size=(2, 300))
    # An item's play count tells the item, but it is a count.
    plays = np.exp(random.normal(8, 2, 300)).astype(int)[item]
    click = logs.clicks(random, effects[0, brand] + effects[1, item] + np.sin(age / 4) - 1)
    columns = {"brand": brand, "age": age, "plays": plays, "noise": noise, "click": click}
    kinds, _ = inferred(tmp_path, columns)
    assert kinds == dict.fromkeys(["age", "plays", "noise"], "numeric") | {"brand": "categorical"}


def test_outcomes_are_told_by_lift_when_clicks_are_rare(tmp_path):
    random, rows = np.random.default_rng(0), 60_000
    loyal = random.random(rows) < 0.05
    click = random.random(rows) < np.where(loyal, 0.06, 0.018)

    def flag(among_clicks, among_others):
        return random.random(rows) < np.where(click, among_clicks, among_others)

    columns = {"loyal": loyal, "saved": flag(0.3, 0.0027), "near": flag(0.2, 0.015)}
    columns |= {"is_like": flag(0.2, 0.015), "click": click}
    assert click[columns["saved"]].mean() == pytest.approx(0.69, abs=0.05)
    kinds, statistics = inferred(tmp_path / "inferred", columns)
    assert (set(kinds), set(statistics.review)) == ({"loyal", "near"}, {"near"})
    assert "gives the label away" in statistics.left_out["saved"]
    kinds, statistics = inferred(tmp_path / "declared", columns, {"saved": {}})
    assert set(kinds) == {"saved"}
    assert "'saved' may give the label away" in statistics.notes[0]


def test_display_positions_are_left_out(tmp_path):
    random, rows = np.random.default_rng(0), 2000
    columns = {
        "request": np.arange(rows) // 5,
        "n": np.arange(rows) % 5 + 1,
        "display_position": random.integers(0, 30, rows),
        "slot": np.arange(rows) // 5 % 3,
        "stars": random.integers(1, 6, rows),
        "click": random.integers(0, 2, rows),
    }
    kinds, statistics = inferred(tmp_path, columns, request="request")
    assert set(kinds) == {"slot", "stars"}
    assert all("position" in statistics.left_out[name] for name in ("n", "display_position"))


@pytest.mark.parametrize("name", ["log.parquet", "log.csv", "twice.csv"])
def test_the_index_of_pandas_is_left_out(name, tmp_path):
    log = logs.planted(rows=2000).select(["cheap", "click"]).to_pandas()
    log = pd.concat([log[log.click == c].reset_index(drop=True) for c in (1, 0)])
    log.to_parquet(tmp_path / "log.parquet")
    log.to_csv(tmp_path / "log.csv")
    pd.read_csv(tmp_path / "log.csv").to_csv(tmp_path / "twice.csv", index=False)
    assert list(init(tmp_path / name, tmp_path, "--label=click")[0].fields) == ["cheap"]


START = datetime.datetime(2026, 11, 25, tzinfo=datetime.UTC)
MOMENTS = [START + datetime.timedelta(minutes=i * 14.4, microseconds=i % 2) for i in range(1000)]


def timed_log(folder, cells):
    log = logs.planted(rows=1000).select(["cheap", "click"]).to_pandas()
    log.assign(time=cells).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


@pytest.mark.parametrize(
    "spell",
    [
        lambda moment: f"{moment.replace(tzinfo=None)} UTC",
        lambda moment: f"{moment.day} {moment:%b %Y}",
        "{:%B %d, %Y %I:%M %p}".format,
        lambda moment: f"{moment:%d-%b-%y}".upper(),
        "{:%a, %d %b %Y %H:%M:%S GMT}".format,
    ],
)
def test_dates_that_can_be_read_in_one_way_need_no_setting(spell, tmp_path):
    config, _ = init(timed_log(tmp_path, list(map(spell, MOMENTS))), tmp_path, "--label=click")
    split = config.data.split
    assert (split.validation_from, split.test_from) == ("2026-12-02", "2026-12-03")
    assert list(config.fields) == ["cheap"]


@pytest.mark.parametrize(
    ("spell", "odd"),
    [
        (lambda moment: int(moment.timestamp()), 0),
        (lambda moment: int(moment.timestamp()), 1_800_000_000_000),
        (str, 0),
        (str, "unknown"),
        (str, ""),
    ],
)
def test_an_odd_time_is_named_and_changes_nothing_else(spell, odd, tmp_path):
    path = timed_log(tmp_path, [odd if i == 70 else spell(own) for i, own in enumerate(MOMENTS)])
    config, text = init(path, tmp_path, "--label=click")
    assert (config.data.split.column, list(config.fields)) == ("time", ["cheap"])
    assert "row 71 (line 72), column 'time'" in text
    with pytest.raises(InputError, match=r"row 71 \(line 72\), column 'time'"):
        support.ingest(path, tmp_path / "out", split={"column": "time"})


def test_a_spreadsheets_day_numbers_are_dates(tmp_path):
    path = timed_log(tmp_path, [46_351 + row // 100 for row in range(1000)])
    config, _ = init(path, tmp_path, "--label=click")
    assert (config.data.split.test_from, list(config.fields)) == ("46359", ["cheap"])


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.1f}%", "1\xa0{:03.0f},50"])
def test_formatted_numbers_are_not_taken_for_categories(form, tmp_path):
    log = {"price": [form.format(row % 200) for row in range(1000)], "click": [0, 1] * 500}
    with pytest.raises(InputError, match=r"row 1, column 'price': .* a formatted number"):
        inferred(tmp_path, log)


def test_a_date_format_that_fails_names_the_row(tmp_path, capsys):
    path = timed_log(tmp_path, [f"{moment:%d/%m/%Y}" for moment in MOMENTS])
    command = ["init", str(path), "--label=click", "-o", str(tmp_path / "fscd.yaml")]
    assert cli.main([*command, "--date-format=%m/%d/%Y"]) == 2
    assert "row 1 (line 2), column 'time': '25/11/2026'" in capsys.readouterr().err
    assert cli.main(command) == 0
    assert "--date-format" in capsys.readouterr().out


def test_one_odd_cell_that_changes_a_side_is_named(tmp_path):
    log = logs.shop(200).select(["request", "age", "bid", "click"]).to_pydict()
    log["age"][8 * 57] = 0
    log["rare"] = np.arange(1600) % 100 == 0
    _, statistics = inferred(tmp_path, log, request="request")
    [note] = statistics.notes
    assert "'age' is not on the user side" in note
    assert "within request 57" in note


def test_a_config_in_the_logs_own_folder_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pq.write_table(logs.planted(rows=2000), "log.parquet")
    (tmp_path / "README.md").write_text("Our clicks, as exported.\n")
    config, _ = init(".", tmp_path, "--label=click")
    for _ in range(2):
        assert "Transform" in support.steps(config, tmp_path / "fscd-output/fscd", "Transform")
