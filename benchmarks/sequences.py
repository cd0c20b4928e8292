"""Attention over a user's history: ours, beside plain Keras that repeats it for each candidate.

Simulated ids, width 8 and 128-64 hidden units. Training has lists of 32, and is timed in rows a
second. `rank` has 1,000 candidates, and runs on one thread in TensorFlow's C++ loader.
"""

import tempfile

import numpy as np
import pyarrow as pa
import tensorflow as tf
import tf_keras as keras
from absl import app

from benchmarks import stock
from benchmarks.common import print_table, timed
from benchmarks.training import BATCH, feed_and_model, passes
from fscd.components.io import parts
from fscd.components.io.weights import weights_of
from fscd.components.serving.export import export, inputs_for
from fscd.schemas.artifacts import Inputs
from fscd.schemas.encoding import Encoded, candidate_column, match_column
from tests.c_loader import Session

KEYS, LIST, ROWS, CANDIDATES = 20_000, 32, 32 * BATCH, 1000


def plain_model(length: int) -> keras.Model:
    history, item = keras.Input([length], dtype="int64"), keras.Input([], dtype="int64")
    table = keras.layers.Embedding(KEYS + 2, 8)
    keys, query = table(history), table(item)
    mean = keras.layers.Attention()([query[:, None], keys])[:, 0]
    return keras.Model(
        [history, item], stock.network([128, 64])(tf.concat([query, mean, mean * query], 1))
    )


def compare(length: int, folder: str) -> list[object]:
    random, request = np.random.default_rng(0), np.arange(ROWS, dtype=np.uint64) // LIST
    history, item = random.integers(2, KEYS, (ROWS // LIST, length)), random.integers(2, KEYS, ROWS)
    label = (random.random(ROWS) < 0.3).astype(np.float32)
    field = Encoded(
        name="item", kind="categorical", side="item", wire="int64", keys=list(map(str, range(KEYS)))
    )
    sequence = field.but(
        name="history",
        kind="sequence",
        side="user",
        length=length,
        keys_of="item",
        candidate=field.bare(),
    )
    columns = {
        "item": item,
        "history": pa.array(list(history.astype(np.uint16))).take(request),
        candidate_column("history"): item,
        match_column("history"): np.zeros(ROWS, np.uint16),
        parts.REQUEST: request + 1,
        parts.label_column("label"): label,
    }
    feed, model = feed_and_model(folder, columns, [field, sequence], by_request=True)
    plain = stock.compiled(plain_model(length), keras.optimizers.legacy.Adagrad())
    rows = (
        tf.data.Dataset.from_tensor_slices(((history[request], item), label)).batch(BATCH).cache()
    )
    trainings = [passes(feed, model), lambda: plain.fit(rows, verbose=0)]
    ours, theirs = ROWS / np.min([[timed(own) for own in trainings] for _ in range(3)], axis=0)

    @tf.function
    def rank(history, item):
        return {"score": plain([tf.repeat(history, tf.shape(item)[1], axis=0), item[0]])}

    specs = (
        tf.TensorSpec([None, length], tf.int64, "history"),
        tf.TensorSpec([None, None], tf.int64, "item"),
    )
    tf.saved_model.save(plain, f"{folder}/plain", {"rank": rank.get_concrete_function(*specs)})
    export(weights_of(model), Inputs(fields=inputs_for(model.encoding)), f"{folder}/ours")
    given = {"history": history[:1], "item": item[None, :CANDIDATES]}
    calls = [
        Session(f"{folder}/{name}", threads=1).prepare("rank", given) for name in ("ours", "plain")
    ]
    fast, slow = 1e3 * np.median([[timed(call) for call in calls] for _ in range(50)], axis=0)
    return [
        length,
        f"{ours:,.0f}",
        f"{theirs:,.0f}",
        f"{ours / theirs:.1f}",
        f"{fast:.2f}",
        f"{slow:.2f}",
        f"{slow / fast:.1f}",
    ]


def main(_: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        header = ["ids", "our rows/s", "plain rows/s", "ratio", "our ms", "plain ms", "ratio"]
        print_table(header, [compare(length, f"{folder}/{length}") for length in (50, 500)])


if __name__ == "__main__":
    app.run(main)
