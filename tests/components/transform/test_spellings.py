"""However a log spells a value, the model learns what it learns from clean Parquet."""

import decimal
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fscd.components.io import store
from fscd.components.io.readers import Reader
from fscd.components.io.sources import Source
from fscd.components.io.tables import wire_blocks
from fscd.components.serving import scoring
from fscd.schemas.config.data import Dialect
from fscd.schemas.encoding import Encoding, weights_column
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Field
from tests import logs, support

ROWS = 600
RANDOM = np.random.default_rng(0)
CLICKS = RANDOM.integers(0, 2, ROWS)
IDS = [None if i % 9 == 0 else int(RANDOM.integers(10_000_000, 10_000_020)) for i in range(ROWS)]
WORDS = [None if i % 9 == 0 else str(RANDOM.choice(["NA", "DE", "New York"])) for i in range(ROWS)]
NUMBERS = [(1 + RANDOM.choice(12, i % 5, replace=False)).tolist() for i in range(ROWS)]
TAGS = [[f"t{number}" for number in own] for own in NUMBERS]
PHRASES = [[["a, b", "é", "it's", "c d"][number % 4] for number in own] for own in NUMBERS]


def prepare(folder, cells, form, field=None, requests=True):
    """Prepares a log of one field, `x_id`."""
    folder.mkdir(exist_ok=True)
    log = {"x_id": cells, "click": CLICKS} | ({"request": range(ROWS)} if requests else {})
    if form == "csv":
        pd.DataFrame(log, dtype=object).to_csv(folder / "log", index=False)
    else:
        pq.write_table(pa.table(log), folder / "log")
    fields = None if field is None else {"x_id": field}
    return support.prepare(folder / "log", folder, fields, request="request" if requests else None)


def learned(folder):
    [field] = store.load(Encoding, folder).fields
    return field.kind, field.keys, support.encoded_rows(folder)


def spelled(values, spell, null=""):
    return [null if value is None else spell(value) for value in values]


def padded(values, pad=0):
    return [*values, *[pad] * (8 - len(values))]


SINGLE = {
    **{f"{null} among ids": (IDS, spelled(IDS, str, null), "csv") for null in ("None", "NA", "?")},
    "Hive": (IDS, spelled(IDS, str, r"\N"), "csv"),
    "pandas": (IDS, spelled(IDS, "{}.0".format, "NaN"), "csv"),
    "pandas' astype(str)": (IDS, spelled(IDS, "{}.0".format, "nan"), "parquet"),
    "Spark's doubles": (IDS, spelled(IDS, lambda i: f"{i / 1e7:.7f}E7", "null"), "csv"),
    "decimals": (
        IDS,
        pa.array(spelled(IDS, decimal.Decimal, None), pa.decimal128(38, 9)),
        "parquet",
    ),
    **{
        f"{null} among words": (WORDS, spelled(WORDS, str, null), "csv")
        for null in ("NULL", "None")
    },
    "CHAR columns": (WORDS, spelled(WORDS, "{:10}".format, None), "parquet"),
}


@pytest.mark.parametrize("name", SINGLE)
def test_a_value_is_learned_and_not_its_spelling(name, tmp_path):
    true, written, form = SINGLE[name]
    found = learned(prepare(tmp_path / "found", written, form, requests=False))
    assert found == learned(prepare(tmp_path / "clean", true, "parquet", requests=False))
    assert set(found[1]) == {str(value) for value in true if value is not None}


LISTS = {
    **{f"joined by {m!r}": (TAGS, [m.join(own) for own in TAGS]) for m in (", ", " ", "^", "\x02")},
    "numbers with commas": (NUMBERS, [",".join(map(str, own)) for own in NUMBERS]),
    "Python": (PHRASES, list(map(str, PHRASES))),
    "Python's floats and None": (NUMBERS, [str([*map(float, own), None]) for own in NUMBERS]),
    "NumPy": (TAGS, [str(np.array(own)) for own in TAGS]),
    "NumPy's scalars": (NUMBERS, [str(list(np.array(own))) for own in NUMBERS]),
    "JSON": (PHRASES, list(map(json.dumps, PHRASES))),
    "PostgreSQL": (TAGS, ["{" + ",".join([*own, "NULL"]) + "}" for own in TAGS]),
    "Spark": (TAGS, [f"WrappedArray({', '.join(own)})" for own in TAGS]),
    "weights": (TAGS, [",".join(f"{t}:0.{i}" for t in own) for i, own in enumerate(TAGS)]),
    "a Hive map": (TAGS, ["\x02".join(f"{t}\x032" for t in own) for own in TAGS]),
    "padded text": (NUMBERS, ["|".join(map(str, padded(own))) for own in NUMBERS]),
    "padded lists": (NUMBERS, [padded(own) for own in NUMBERS]),
    "padded in front": (NUMBERS, [padded(own[::-1], -1)[::-1] for own in NUMBERS]),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_is_learned_and_not_its_spelling(name, tmp_path):
    true, written = LISTS[name]
    form = "csv" if isinstance(written[1], str) else "parquet"
    found = learned(prepare(tmp_path / "found", written, form))
    for part in found[2].values():
        part.pop(weights_column("x_id"), None)
    assert found == learned(prepare(tmp_path / "clean", true, "parquet"))
    assert (found[0], set(found[1])) == ("multi", {str(value) for own in true for value in own})


@pytest.mark.parametrize(
    "values",
    [
        ["New York", "York", "New Delhi", "Los Angeles"],
        ["Paris, France", "Lyon, France", "Rome, Italy"],
        ["0", "[1,10)", "[10,100)", "(0,1]", "[100,1k)"],
        ["(none)", "(direct)", "(not set)"],
    ],
)
def test_phrases_and_intervals_are_no_lists(values, tmp_path):
    cells = [values[i % len(values)] for i in range(ROWS)]
    kind, keys, _ = learned(prepare(tmp_path, cells, "csv"))
    assert (kind, set(keys)) == ("categorical", set(values))


def test_a_real_0_and_a_real_none_are_kept(tmp_path):
    lists = [RANDOM.integers(0, 3, 4).tolist() for _ in range(ROWS)]
    assert "0" in learned(prepare(tmp_path / "lists", lists, "parquet"))[1]
    pools = [["None", "Indoor", None][i % 3] for i in range(ROWS)]
    assert set(learned(prepare(tmp_path / "pools", pools, "csv"))[1]) == {"None", "Indoor"}


def test_whole_numbers_after_a_colon_are_weights_only_if_declared(tmp_path):
    cells = ["|".join(f"{tag}:2" for tag in own) for own in TAGS]
    assert "t1:2" in learned(prepare(tmp_path / "ids", cells, "csv"))[1]
    folder = prepare(tmp_path / "weights", cells, "csv", {"weighted": True})
    assert "t1" in learned(folder)[1]


def test_uuids_are_read_in_their_usual_spelling(tmp_path):
    ids = spelled(IDS, lambda number: uuid.UUID(int=number**5), None)
    stored = pa.array(spelled(ids, lambda own: own.bytes, None), pa.binary(16))
    clean = learned(prepare(tmp_path / "clean", spelled(ids, str, None), "parquet"))
    assert learned(prepare(tmp_path / "bytes", stored, "parquet")) == clean
    assert learned(prepare(tmp_path / "typed", stored.cast(pa.uuid()), "parquet")) == clean


LARGE = spelled(IDS, lambda number: number * 10**11 + 1, None)
REFUSED = {
    "float64": (spelled(LARGE, float, None), "parquet", None, "row 2, column 'x_id': floats have"),
    "float32": (
        pa.array(spelled(IDS, lambda i: 9.0 * i, None), pa.float32()),
        "parquet",
        {},
        "rounded",
    ),
    "pandas' CSV": (spelled(LARGE, float), "csv", None, r"line 3\), column 'x_id': floats have"),
    "a spreadsheet": (spelled(IDS, lambda i: f"{i * 1e5:.5E}"), "csv", None, "rounded"),
    "a wrong delimiter": (
        ["^".join(own) for own in TAGS],
        "csv",
        {"kind": "multi", "delimiter": "|"},
        r"delimiter '\|' never occurs in 'x_id'. Its cells look separated by '\^'",
    ),
    "a shortened array": ([str(np.arange(2000))] * ROWS, "csv", None, "was cut short"),
    "fractions": (["0.5|" * (i % 3) + "1.5" for i in range(ROWS)], "csv", None, "differ in length"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_values_that_cannot_be_recovered_are_refused(name, tmp_path):
    cells, form, field, message = REFUSED[name]
    with pytest.raises(InputError, match=message):
        prepare(tmp_path, cells, form, field)


def test_a_selection_of_lists_that_had_no_delimiter_can_be_declared_again(tmp_path):
    [field] = store.load(
        Encoding, prepare(tmp_path / "a", WORDS[1:2] * ROWS, "csv", {"kind": "multi"})
    ).fields
    again = prepare(tmp_path / "b", WORDS[1:2] * ROWS, "csv", field.declared().model_dump())
    assert store.load(Encoding, again).fields == [field]


def test_a_field_of_the_first_release_is_read_as_it_was(tmp_path):
    price = pa.array([decimal.Decimal("7.00")] * 2)
    pq.write_table(pa.table({"a": ["A  ", "NULL"], "b": price}), tmp_path / "log")
    reader = Reader(Source(str(tmp_path / "log")), Dialect(), [])

    def read(**more):
        fields = [Field(name=name, kind="categorical", wire="bytes", **more) for name in "ab"]
        [block] = wire_blocks([reader], fields, "")
        return pa.table(block).to_pydict()

    assert read() == {"a": ["A  ", "NULL"], "b": ["7.00"] * 2}
    assert read(cleaned=True) == {"a": ["A", None], "b": ["7"] * 2}


def test_a_messy_log_gives_the_clean_ones_selection_and_scores(tmp_path):
    log = logs.shop(500).to_pandas().drop(columns=["item_id", "query.match", "noise"])
    log["shop_id"] = pd.array([None if b < 0.2 else int(1000 + 5 * b) for b in log.pop("bid")])
    log.to_parquet(tmp_path / "clean")
    log.assign(
        shop_id=log.shop_id.astype(float),
        country=log.country + "  ",
        tags=[json.dumps(list(own)) for own in log.tags],
        history=["^".join(map(str, own)) for own in log.history],
    ).to_csv(tmp_path / "messy", index=False, na_rep=r"\N")

    selections, scores = [], []
    for name in ("clean", "messy"):
        settings = {
            "data": {"path": str(tmp_path / name), "label": "click", "request": "request"},
            "select": {"top_k": 5, "keep": ["tags", "shop_id"]},
            "baselines": {"ranker": False, "two_tower": False},
        }
        result = support.run(settings, tmp_path / f"{name}-out")
        selections.append(set(result.selected))
        for data in ["clean", "messy"][: len(selections)]:
            out = tmp_path / "scores.parquet"
            scoring.score(result.saved_model, str(tmp_path / data), str(out), Dialect())
            scores.append(pq.read_table(out)["score"].to_numpy())
    assert selections[0] == selections[1] >= {"age", "shop_id", "tags"}
    assert scores[1] == pytest.approx(scores[0], abs=1e-5)
    assert scores[2] == pytest.approx(scores[0], abs=1e-5)
