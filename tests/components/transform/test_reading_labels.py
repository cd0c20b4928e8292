"""Binary labels, grades and amounts, from their cells to Transform's parts, on simulated logs."""

import numpy as np
import pandas as pd
import pytest

from fscd.components.io import parts, store
from fscd.schemas.artifacts import Statistics
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.labels import Label
from tests import support
from tests.support import init

ROWS = 600
RANDOM = np.random.default_rng(0)
LOG = pd.DataFrame(
    {
        "x": RANDOM.random(ROWS),
        "day": np.arange(ROWS) // 200,
        "click": RANDOM.integers(0, 2, ROWS),
        "stars": RANDOM.integers(0, 5, ROWS),
        "event": RANDOM.choice(["view", "skip", "cart", "buy"], ROWS),
        "w": RANDOM.integers(1, 4, ROWS),
    }
)
LOG["seconds"] = np.where(LOG.click, RANDOM.exponential(30, ROWS).round(1), np.nan)


def written(folder, log=LOG):
    log.to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


def test_several_labels_keep_their_values_gaps_and_totals(tmp_path):
    label = {
        "stars": {"kind": "grade", "weight": 2},
        "seconds": {"kind": "amount"},
        "event": {"positive": ["cart", "buy"]},
        "click": {"at_least": 1},
    }
    folder = support.prepare(
        written(tmp_path), tmp_path, label=label, weight="w", split={"column": "day"}
    )
    assert store.load(Encoding, folder).names == ["x"]
    train = LOG[:200].assign(event=LOG.event[:200].isin(["cart", "buy"]))[list(label)]
    part = parts.Part(f"{folder}/Split-train/part-000000", list(map(parts.label_column, label)))
    found = np.transpose([part[parts.label_column(name)].to_numpy() for name in label])
    expected = train.to_numpy(np.float32)
    np.testing.assert_array_equal(*(own[np.lexsort(own.T)] for own in (found, expected)))

    statistics, watched = store.load(Statistics, folder), LOG[:200].dropna()
    stars, seconds, *_ = statistics.targets
    assert (stars.name, stars.kind, stars.weight, stars.unit) == ("stars", "grade", 2, 4)
    assert seconds.unit == pytest.approx(np.average(watched.seconds, weights=watched.w))
    assert statistics.splits["train"].labels["seconds"].present == len(watched)


def changed(name, rows, value):
    return LOG.assign(**{name: LOG[name].astype(object).where(~LOG.index.isin(rows), value)})


GRADE, AMOUNT = {"stars": {"kind": "grade"}}, {"click": 1, "seconds": {"kind": "amount"}}
FAULTS = {
    r"row 6 .*'stars': the grade '2.5' is not a whole": (changed("stars", [5], 2.5), GRADE),
    r"row 6 .*'stars': the label is missing": (changed("stars", [5], None), GRADE),
    r"row 6 .*'seconds': the amount '-1' is not": (changed("seconds", [5], -1), AMOUNT),
    r"row 6 .*'seconds': the label 'long' is not a number": (
        changed("seconds", [5], "long"),
        AMOUNT,
    ),
    "The test split has no row with the label 'seconds'": (
        changed("seconds", range(400, 600), None),
        AMOUNT,
    ),
    "validation split has only one class: all its 200 rows have 3 in 'stars'": (
        changed("stars", range(200, 400), 3),
        GRADE,
    ),
    "'stars' has only one class, with 0 clicks": (LOG, {"stars": {"at_least": 9}}),
    "more than two values.* grade or amount": (LOG, "stars"),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_bad_label_is_named(message, tmp_path):
    log, label = FAULTS[message]
    with pytest.raises(InputError, match=message):
        support.ingest(written(tmp_path, log), tmp_path / "out", label, split={"column": "day"})


FLAGS = {
    "--label=click --label=stars --label=seconds": {
        "click": Label(),
        "stars": Label(kind="grade"),
        "seconds": Label(kind="amount"),
    },
    "--label=stars:amount": {"stars": Label(kind="amount")},
    "--label=stars>=3": {"stars": Label(at_least=3)},
    "--label=event --positive=cart --positive=buy": {"event": Label(positive=["cart", "buy"])},
    "--label=click --label=event --positive=event=buy": {
        "click": Label(),
        "event": Label(positive=["buy"]),
    },
}


@pytest.mark.parametrize("flags", FLAGS)
def test_init_takes_and_infers_labels(flags, tmp_path):
    config, _ = init(written(tmp_path), tmp_path, *flags.split())
    assert list(config.data.labels.items()) == list(FLAGS[flags].items())
    assert not config.data.labels.keys() & config.fields.keys()


def test_init_takes_a_stray_value_for_a_mistake_and_not_for_a_grade(tmp_path):
    path = written(tmp_path, changed("click", [5], 2))
    said = support.command("init", path, "--label=click", "-o", tmp_path / "a.yaml", status=2)
    assert "row 6" in said
