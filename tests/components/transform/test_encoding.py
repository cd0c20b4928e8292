"""What Transform learns, and that training and serving apply it alike."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from fscd.components.io import shuffle, store
from fscd.components.io.normal import normalize
from fscd.components.io.wire import keys_in, to_tensor, to_wire
from fscd.components.transform import encoder, transform, vocabulary
from fscd.models.fields import categorical, multi, sequence
from fscd.models.fields.edges import Edges
from fscd.models.fields.keys import DTYPES
from fscd.schemas.artifacts import Statistics
from fscd.schemas.config.data import Dialect
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import (
    FIRST,
    MISSING,
    UNSEEN,
    Encoded,
    Encoding,
    candidate_column,
    match_column,
    weights_column,
)
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from tests import logs, support

PIECES = [*"ab|,; \t\x0b\xa0?'\"[]{}", "7", "7.0", ":0.5", "-1", "NULL", "nan"]
SPELLINGS = st.lists(st.sampled_from(PIECES), max_size=5).map("".join) | st.just(r"\N")
WIRES = {
    "bytes": (st.text(max_size=3) | SPELLINGS, pa.string()),
    "int64": (st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), pa.int64()),
    "float": (st.floats(width=32) | st.sampled_from([0.0, -0.0, -1.0, 0.1]), pa.float32()),
}


def in_training(values, field):
    column = normalize(pa.array(values, WIRES[field.wire][1]), Dialect(), delimited=False)
    return to_wire(column, field)


def with_keys(field, trained, min_count=1):
    counts = vocabulary.count([keys_in(trained, field)])
    frequent = vocabulary.frequent(counts, Vocabulary(min_count=min_count))
    return field.but(keys=frequent["value"].to_pylist())


def as_lists(bags):
    return [own.tolist() for own in np.split(bags.values.numpy(), np.cumsum(bags.sizes)[:-1])]


@settings(max_examples=150)
@given(st.data())
def test_training_and_serving_give_a_value_the_same_id(data):
    kind = data.draw(st.sampled_from(["numeric", "categorical"]))
    wire = data.draw(st.sampled_from(["int64", "float"] if kind == "numeric" else list(WIRES)))
    values = st.lists(WIRES[wire][0] | st.none(), min_size=1, max_size=30)
    seen, others = data.draw(values), data.draw(values)
    field = Encoded(
        name="f", kind=kind, wire=wire, missing=data.draw(st.sampled_from([[], ["-1", "?"]]))
    )
    field = field.but(cleaned=True, zero_fractions=data.draw(st.booleans()))
    trained = in_training(seen, field)
    if kind == "numeric":
        knots = vocabulary.knots(vocabulary.Numbers.of(trained, 1), buckets=4)
        field = field.but(edges=knots, interpolated=data.draw(st.booleans()))
        edges = np.float32(field.edges)
        near = [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
        others += np.concatenate(near).tolist() if wire == "float" else []
    else:
        field = with_keys(field, trained)
    field = Encoded.model_validate_json(field.model_dump_json())

    raw = [*seen, *others]
    sent = tf.constant(to_tensor(pa.array(raw, WIRES[wire][1]), field))
    if kind == "numeric":
        served = Edges([field])({"f": sent})["positions"][:, 0]
    else:
        served = categorical._Encoder([field], [0])({"f": sent})["ids"][:, 0]
    expected = encoder.encoder_of(field)(in_training(raw, field)).to_pylist()
    assert served.numpy().tolist() == pytest.approx(expected, abs=1e-5)


def test_fields_that_share_a_look_up_table_keep_their_own_ids():
    sent = {
        "int64": [7, 8, 9],
        "bytes": [" 7", "8", "9 "],
        "float": [7.0, 8.0, 9.0],
    }
    wires = ["int64", "bytes", "float", "bytes", "int64"]
    keys = [["7"], ["9", "7"], ["8"], ["8"], ["9", "8"]]
    fields = [
        Encoded(name=str(place), kind="categorical", wire=wire, keys=own, cleaned=True)
        for place, (wire, own) in enumerate(zip(wires, keys, strict=True))
    ]
    raw = {
        field.name: tf.constant(np.array(sent[field.wire]), DTYPES[field.wire]) for field in fields
    }
    ids = categorical._Encoder(fields, [0, 10, 20, 30, 40])(raw)["ids"]
    assert ids.numpy().T.tolist() == [
        [2, 1, 1],
        [13, 11, 12],
        [21, 22, 21],
        [31, 32, 31],
        [41, 43, 42],
    ]


def test_numbers_find_their_edges_however_close_those_lie():
    random = np.random.default_rng(0)
    samples = [1.7e9 + 1e5 * random.random(999), random.normal(size=999), -random.pareto(1, 999)]
    raw = {str(place): np.float32(own) for place, own in enumerate(samples)}
    fields = [
        Encoded(name=name, kind="numeric", wire="float", interpolated=True).but(
            edges=np.unique(own[:200]).tolist()
        )
        for name, own in raw.items()
    ]
    found = Edges(fields)(tf.nest.map_structure(tf.constant, raw))["positions"].numpy().T
    for field, own in zip(fields, found, strict=True):
        expected = FIRST + np.interp(raw[field.name], field.edges, range(len(field.edges)))
        assert own == pytest.approx(expected, abs=1e-4)


@settings(max_examples=200)
@given(st.data())
def test_training_and_serving_cut_a_list_into_the_same_ids(data):
    bracketed = data.draw(st.booleans())
    field = Encoded(
        name="f",
        kind="multi",
        wire="bytes",
        delimiter=data.draw(st.sampled_from([",", " "] if bracketed else [None, "|", " ", ", "])),
        missing=data.draw(st.sampled_from([[], ["-1", "?"]])),
        cleaned=True,
        bracketed=bracketed,
        weighted=data.draw(st.booleans()),
        zero_fractions=data.draw(st.booleans()),
    )
    text = SPELLINGS | SPELLINGS.map("[{}]".format) | st.just(r'["\u00e9", "a, b"]')
    raw = data.draw(st.lists(st.lists(text, max_size=3), min_size=1, max_size=8))
    lists = pa.array(raw, pa.list_(pa.string()))
    trained = to_wire(normalize(lists, Dialect(), delimited=False), field)
    field = with_keys(field, trained)

    expected = encoder.encoder_of(field).columns({"f": trained})
    served = multi._Encoder([field], [0])({"f": tf.constant(to_tensor(lists, field))})
    assert as_lists(served["ids"]) == expected["f"].to_pylist()
    if field.weighted:
        assert as_lists(served["weights"]) == expected[weights_column("f")].to_pylist()


def test_weights_survive_on_the_way_to_a_signature():
    field = Encoded(name="f", kind="multi", wire="bytes", delimiter="|", weighted=True)
    field = field.but(keys=["a", "x:1"], cleaned=True)
    sent = to_tensor(to_wire(pa.array(["a=0.5|NULL:3|x:1:2", None, "a"]), field), field)
    served = multi._Encoder([field], [0])({"f": tf.constant(sent)})
    assert as_lists(served["ids"]) == [[2, 3], [MISSING], [2]]
    assert as_lists(served["weights"]) == [[0.5, 2], [1], [1]]


@settings(max_examples=100)
@given(st.data())
def test_training_and_serving_cut_and_match_a_sequence_alike(data):
    wire = data.draw(st.sampled_from(list(WIRES)))
    values = st.sampled_from(data.draw(st.lists(WIRES[wire][0], min_size=1, max_size=5)))
    rows = st.tuples(st.lists(values, max_size=6), values | st.none())
    histories, own = zip(*data.draw(st.lists(rows, min_size=1, max_size=8)), strict=True)
    column = Encoded(name="id", kind="categorical", wire=wire, cleaned=True)
    field = with_keys(column, in_training(own, column), min_count=2).but(
        name="f",
        kind="sequence",
        keys_of="id",
        candidate=column.bare(),
        length=data.draw(st.integers(1, 4)),
        delimiter=data.draw(st.sampled_from([None, "|"])),
        missing=data.draw(st.sampled_from([[], ["-1", "?"]])),
    )
    lists = pa.array(histories, pa.list_(WIRES[wire][1]))
    wired = to_wire(normalize(lists, Dialect(), delimited=False), field)
    expected = encoder.encoder_of(field).columns({"f": wired, "id": in_training(own, column)})

    sent = {"f": to_tensor(lists, field), "id": to_tensor(pa.array(own, WIRES[wire][1]), column)}
    served = sequence._Encoder(field, 0)({name: tf.constant(raw) for name, raw in sent.items()})
    assert as_lists(served["ids"]) == expected["f"].to_pylist()
    assert served["candidate"].numpy().tolist() == expected[candidate_column("f")].to_pylist()
    assert served["match"].numpy().tolist() == expected[match_column("f")].to_pylist()


def test_every_signature_trims_splits_and_knows_null_markers(tmp_path):
    log = logs.shop(300)
    tags = ["|".join(own) for own in log["tags"].to_pylist()]
    pq.write_table(log.drop_columns("tags").append_column("tags", [tags]), tmp_path / "log.parquet")
    fields = {name: logs.SHOP_FIELDS[name] for name in ("country", "item_id", "tags")}
    pq.write_table(logs.items().select(["item_id"]), tmp_path / "items.parquet")
    result = support.run(
        {
            "data": {"path": str(tmp_path / "log.parquet"), "label": "click"},
            "fields": fields,
            "select": {"top_k": 3, "method": "gates"},
            "train": {"max_epochs": 2},
            "baselines": {"ranker": False, "two_tower": False},
            "catalogue": {"path": str(tmp_path / "items.parquet"), "id": "item_id"},
        },
        tmp_path / "out",
    )
    signatures = tf.saved_model.load(result.saved_model).signatures

    def scores(country, item, tags):
        row = {"country": [country], "item_id": [item], "tags": [tags]}
        found = [signatures["serving_default"](tf.constant(support.to_examples(pa.table(row))))]
        tensors = {k: tf.constant(v if k == "country" else [v]) for k, v in row.items()}
        found += [signatures[name](**tensors) for name in ("rank", "rank_catalogue")]
        return [outputs["score"].numpy().item() for outputs in found]

    plain = scores("DE", "a3", ["p", "q"])
    assert scores("DE  ", " a3", ["p | q"]) == pytest.approx([plain[0]] * 3, abs=1e-6)
    assert scores(r"\N", "a3", ["NULL"]) == pytest.approx(scores("", "a3", [""]), abs=1e-6)
    assert scores("new", "a3", ["new"]) != pytest.approx(plain, abs=1e-4)


def test_missing_unseen_and_real_values_stay_distinct():
    words = Encoded(name="f", kind="categorical", wire="bytes", keys=["0", "NA"])
    assert encoder.encoder_of(words)(pa.array([None, "new", "0", "NA"])).to_pylist() == [
        MISSING,
        UNSEEN,
        2,
        3,
    ]
    numbers = Encoded(name="f", kind="numeric", wire="float", edges=[0, 5])
    ids = encoder.encoder_of(numbers)(pa.array([None, -1, 0, 4.9, 5, np.inf], pa.float32()))
    assert ids.to_pylist() == [MISSING, FIRST, FIRST + 1, FIRST + 1, FIRST + 2, FIRST + 2]
    bags = encoder.encoder_of(words.but(kind="multi"))(pa.array([None, ["NA", "new"], None, ["0"]]))
    assert bags.to_pylist() == [[MISSING], [3, UNSEEN], [MISSING], [2]]


def edges_of(values, *limits):
    return vocabulary.edges(np.array(values), *limits)


def test_edges_are_quantiles_and_a_common_value_gets_its_own_bucket():
    assert edges_of(np.arange(100.0), 4) == [25, 50, 75]
    assert edges_of([7.0, 7, 7, 8, 9], 4) == [8, 9]
    assert edges_of([0.0] * 990 + list(range(1, 11)), 4) == [1, 6]


def knots_of(values, *limits):
    return vocabulary.knots(vocabulary.Numbers.of(pa.array(values, pa.float32()), 1), *limits)


def test_knots_reach_both_ends_and_keep_a_common_value_apart():
    assert knots_of([*range(100), np.inf], 4) == [0, 6, 25, 50, 75, 92, 97, 99]
    assert knots_of(range(100), 32, 160) == knots_of(range(100), 4)
    assert knots_of([7, 7, 7, 8, 9], 4) == [7, 8, 9]
    assert {-1, 0, 1} <= set(knots_of([0] * 900 + list(range(-500, 500)), 8))
    unsampled = np.ones(4 * vocabulary.SAMPLE_SIZE)
    unsampled[1:3] = -5, 5
    assert knots_of(unsampled, 4) == [-5, 1, 5]


def test_the_encoding_comes_from_the_training_split_alone_with_a_floor(tmp_path):
    day = np.repeat([1, 2, 3], 100)
    word = ["often"] * 60 + ["floor"] * 10 + [f"rare{i % 10}" for i in range(30)] + ["later"] * 200
    columns = {"word": word, "x": np.where(day == 1, np.arange(300) % 2, 99.0), "same": ["k"] * 300}
    table = pa.table(
        columns | {"void": pa.nulls(300), "day": day, "click": np.arange(300) % 3 == 0}
    )
    pq.write_table(table, tmp_path / "log.parquet")
    fields = {"word": {}, "x": {}, "same": {}, "void": {"kind": "numeric"}}
    folder = support.prepare(
        tmp_path / "log.parquet", tmp_path, fields, 10, split={"column": "day"}
    )
    learned = {
        field.name: field.keys or field.edges for field in store.load(Encoding, folder).fields
    }
    assert learned == {"word": ["often", "floor"], "x": [0, 1], "same": ["k"], "void": []}
    statistics = store.load(Statistics, folder).fields
    assert [statistics["word"].rates[split].unseen for split in ("train", "test")] == [0.3, 1]
    assert statistics["void"].rates["train"].missing == 1


@pytest.mark.parametrize("range_cells", [2**23, 600])
def test_keys_are_the_most_frequent_values_however_the_counts_are_shuffled(
    range_cells, tmp_path, monkeypatch
):
    monkeypatch.setattr(shuffle, "BITS", 2)
    monkeypatch.setattr(shuffle, "RANGE_CELLS", range_cells)
    random = np.random.default_rng(0)
    log = {name: random.zipf(1.3, 3000) for name in "ab"} | {"click": random.integers(0, 2, 3000)}
    pq.write_table(pa.table(log), tmp_path / "log.parquet")
    train = support.ingest(tmp_path / "log.parquet", tmp_path / "examples")["train"]
    fields = dict.fromkeys("ab", Declared(kind="categorical"))
    settings = Vocabulary(min_count=2, max_keys=40)
    transform.run(str(tmp_path / "examples"), str(tmp_path / "encoded"), fields, settings)
    for field in store.load(Encoding, str(tmp_path / "encoded")).fields:
        counts = Counter(map(str, train[field.name]))
        assert field.keys == sorted(counts, key=lambda key: (-counts[key], key))[:40]


def test_a_user_field_that_varies_within_a_request_is_refused_by_name(tmp_path):
    pq.write_table(logs.shop(100), tmp_path / "log.parquet")
    fields = logs.SHOP_FIELDS | {"bid": {"side": "user"}, "tags": {"side": "user"}}
    with pytest.raises(InputError, match="'bid', 'tags' can't have the side `user`"):
        support.prepare(tmp_path / "log.parquet", tmp_path / "a", fields, request="request")
    [note] = store.load(
        Statistics, support.prepare(tmp_path / "log.parquet", tmp_path / "b", fields)
    ).notes
    assert note.startswith("Sides are unchecked")
