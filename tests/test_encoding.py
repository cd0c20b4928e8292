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
from fscd.components.io.columns import normalize
from fscd.components.transform import encoder, transform, vocabulary
from fscd.models.fields.encoder import Encoder
from fscd.schemas.artifacts import Statistics
from fscd.schemas.config.data import Dialect
from fscd.schemas.config.learning import Vocabulary
from fscd.schemas.encoding import FIRST, MISSING, UNSEEN, Encoded, Encoding
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared
from tests import logs, support

WIRES = {
    "bytes": (st.text(max_size=3), pa.string()),
    "int64": (st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 3), pa.int64()),
    "float": (st.floats(width=32) | st.sampled_from([0.0, -0.0, -1.0, 0.1]), pa.float32()),
}


def in_training(values, field):
    column = normalize(pa.array(values, WIRES[field.wire][1]), Dialect(), delimited=False)
    return encoder.to_wire(column, field)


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
    trained = in_training(seen, field)
    if kind == "numeric":
        field = field.but(edges=vocabulary.edges(vocabulary.sample(trained, 1), buckets=4))
        edges = np.float32(field.edges)
        near = [edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
        others += np.concatenate(near).tolist() if wire == "float" else []
    else:
        counts = vocabulary.frequent(vocabulary.count([trained]), Vocabulary(min_count=1))
        field = field.but(keys=counts["value"].to_pylist())
    field = Encoded.model_validate_json(field.model_dump_json())

    raw = [*seen, *others]
    sent = tf.constant(encoder.to_tensor(pa.array(raw, WIRES[wire][1]), field))
    assert (
        Encoder(field)(sent).numpy().tolist()
        == encoder.Encoder(field)(in_training(raw, field)).to_pylist()
    )


def test_missing_unseen_and_real_values_stay_distinct():
    words = Encoded(name="f", kind="categorical", wire="bytes", keys=["0", "NA"])
    assert encoder.Encoder(words)(pa.array([None, "new", "0", "NA"])).to_pylist() == [
        MISSING,
        UNSEEN,
        2,
        3,
    ]
    numbers = Encoded(name="f", kind="numeric", wire="float", edges=[0, 5])
    ids = encoder.Encoder(numbers)(pa.array([None, -1, 0, 4.9, 5, np.inf], pa.float32()))
    assert ids.to_pylist() == [MISSING, FIRST, FIRST + 1, FIRST + 1, FIRST + 2, FIRST + 2]
    bags = encoder.Encoder(words.but(kind="multi"))(pa.array([None, ["NA", "new"], None, ["0"]]))
    assert bags.to_pylist() == [[MISSING], [3, UNSEEN], [MISSING], [2]]


def edges_of(values, *limits):
    return vocabulary.edges(np.array(values), *limits)


def test_edges_are_quantiles_and_a_common_value_gets_its_own_bucket():
    assert edges_of(np.arange(100.0), 4) == [25, 50, 75]
    assert edges_of(np.arange(100.0), 32, 200) == [20, 40, 60, 80]
    assert edges_of([7.0, 7, 7, 8, 9], 4) == [8, 9]
    assert edges_of([0.0] * 990 + list(range(1, 11)), 4) == [1, 6]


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
    assert learned == {"word": ["often", "floor"], "x": [1], "same": ["k"], "void": []}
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
