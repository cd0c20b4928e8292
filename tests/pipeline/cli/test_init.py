"""`fscd init`, on simulated files and on files as their publishers saved them."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from fscd.pipeline import cli
from fscd.schemas.errors import InputError
from tests import logs, support
from tests.support import init


def test_kinds_and_sides_are_inferred(tmp_path):
    pq.write_table(logs.shop(), tmp_path / "log.parquet")
    config, text = init(
        tmp_path / "log.parquet", tmp_path, "--label=click", "--request=request", "--item=item_id"
    )
    expected = logs.SHOP_FIELDS | {
        "bid": {"kind": "numeric", "side": "cross"},
        "query.match": {"kind": "numeric", "side": "cross"},
    }
    assert {
        name: field.model_dump(exclude_unset=True) for name, field in config.fields.items()
    } == expected
    assert "The split is hashed, which flatters a click log" in text


def test_without_requests_the_user_id_tells_the_user_side(tmp_path):
    random = np.random.default_rng(0)
    user, item = random.integers(0, 50, (2, 3000))
    log = {"user_id": user, "age": user % 7, "item_id": item, "match": (user + item) % 5}
    pq.write_table(pa.table(log | {"click": random.integers(0, 2, 3000)}), tmp_path / "log.parquet")
    flags = ["--label=click", "--user=user_id", "--item=item_id"]
    config, _ = init(tmp_path / "log.parquet", tmp_path, *flags)
    sides = {name: field.side for name, field in config.fields.items()}
    assert sides == {"user_id": "user", "age": "user", "item_id": "item", "match": "cross"}


def test_one_row_per_request_tells_no_sides(tmp_path):
    pq.write_table(
        logs.planted(rows=2000).append_column("request", [range(2000)]), tmp_path / "log.parquet"
    )
    config, _ = init(tmp_path / "log.parquet", tmp_path, "--label=click", "--request=request")
    assert {field.side for field in config.fields.values()} == {None}


@pytest.fixture
def messy(tmp_path):
    random, rows = np.random.default_rng(0), 30_000
    x = random.normal(size=rows)
    click = logs.clicks(random, x - 1)
    columns = {
        "row": range(rows),
        "event": [f"e{i:x}" for i in range(rows)],
        "day": [f"2027-01-{1 + i * 10 // rows:02d}" for i in range(rows)],
        "born": random.choice(
            ["1980-05-01", "1990-05-01", "2000-05-01", "2001-05-01", "2002-05-01"], rows
        ),
        "same": ["k"] * rows,
        "late": [0] * 25_000 + [1] * 5000,
        "dwell": np.where(click & (random.random(rows) < 0.1), random.integers(1, 99, rows), 0),
        "x: #1\nnull": [f"{value:.3f}" if i % 50 else "N/A" for i, value in enumerate(x)],
        "country": random.choice(["NA", "DE"], rows),
        "genres": random.choice(["a|b", "b", "c|a|b"], rows),
        "clicked": np.where(click, "yes", "no"),
    }
    pyarrow.csv.write_csv(
        pa.table(columns), tmp_path / "log.csv", pyarrow.csv.WriteOptions(delimiter=";")
    )
    return tmp_path / "log.csv"


def test_what_is_left_out_and_why(messy, tmp_path):
    config, text = init(messy, tmp_path, "--label=clicked")
    assert {name: (f.kind, f.delimiter, f.missing) for name, f in config.fields.items()} == {
        "country": ("categorical", None, []),
        "genres": ("multi", "|", []),
        "late": ("numeric", None, []),
        "x: #1\nnull": ("numeric", None, ["N/A"]),
    }
    for reason in [
        "row: it is a row id",
        "event: it is a row id",
        "same: it is constant",
        "dwell: it gives the label away",
    ]:
        assert reason in text
    assert (config.data.separator, config.data.split.column) == (";", "day")
    assert (
        "2027-01-07"
        <= config.data.split.validation_from
        < config.data.split.test_from
        <= "2027-01-10"
    )
    assert cli.main(["init", str(messy), "--label=clicked", "-o", str(tmp_path / "fscd.yaml")]) == 2
    assert support.steps(config, tmp_path / "out", "Preflight")


def test_a_run_with_inferred_fields_leaves_out_the_same(messy, tmp_path):
    settings = {
        "data": {"path": str(messy), "label": "clicked"},
        "select": {"top_k": 9, "method": "gates"},
        "baselines": {"ranker": False},
    }
    result = support.run(settings, tmp_path / "out")
    assert set(result.selected) == {"country", "genres", "late", "x: #1\nnull"}
    assert any("'dwell' was left out" in note for note in result.metrics.notes)
    assert any("flatters" in note for note in result.metrics.notes)


@pytest.mark.parametrize(
    ("cell", "message"), [("1,5", "may be a number or a list"), ("oops", "is not a number")]
)
def test_an_ambiguous_column_stops_a_run_and_is_explained_by_init(cell, message, tmp_path):
    lines = [f"{i % 7};{cell if i == 300 else i % 300};{i % 2}\n" for i in range(600)]
    (tmp_path / "log.csv").write_text("a;amount;click\n" + "".join(lines))
    with pytest.raises(
        InputError, match=rf"row 301 \(line 302\), column 'amount': '{cell}' {message}"
    ):
        support.prepare(tmp_path / "log.csv", tmp_path)
    config, text = init(tmp_path / "log.csv", tmp_path, "--label=click")
    assert (list(config.fields), message in text) == (["a"], True)


CRITEO = ",".join(["label", *(f"I{i}" for i in range(13)), *(f"C{i}" for i in range(26))])
REAL = {
    "raw/criteo.tsv.gz": (["--label=label", "--columns", CRITEO], {"I0", "C0"}, set()),
    "raw/avazu.csv.gz": (["--label=click"], {"site_id", "app_id"}, {"id", "hour"}),
    "raw/bank.csv.gz": (["--label=y"], {"emp.var.rate", "pdays", "previous", "poutcome"}, set()),
    "raw/census.data.gz": (
        ["--label=income_gt_50k", "--positive=50000+.", "--missing=?"],
        {"education", "major_occupation_code"},
        set(),
    ),
    "raw/coupon.csv.gz": (["--label=Y"], {"age", "car"}, {"toCoupon_GEQ5min"}),
    "kuairand/log.csv.gz": (
        ["--label=is_click"],
        {"tab", "duration_ms"},
        {"play_time_ms", "long_view", "comment_stay_time"},
    ),
}


@pytest.mark.parametrize("name", REAL)
def test_a_publishers_file_runs_unedited(name, tmp_path):
    flags, kept, left_out = REAL[name]
    if "census" in name:
        flags = [*flags, "--columns", support.real_data("raw/census.columns.txt")]
    config, _ = init(support.real_data(name), tmp_path, *flags)
    assert kept <= set(config.fields)
    assert not left_out & set(config.fields)
    baselines = config.baselines.but(ranker=False)
    assert (
        support.run(config.but(baselines=baselines), tmp_path / "out").metrics.pre_ranker.auc > 0.6
    )
