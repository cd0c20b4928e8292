"""Training rows per second: 39 fields of width 16, 256-128 hidden units, batches of 1,024.

Ids are simulated and skewed. Ours come from the encoded files on disk, and are shuffled on the
way. The baselines' come from memory. The contenders take turns, and each figure is the best of
five passes.
"""

import itertools
import tempfile

import numpy as np
import tensorflow as tf
import tf_keras as keras
from absl import app

from benchmarks import stock
from benchmarks.common import print_table, timed
from fscd.components.io import parts, store
from fscd.components.io.batches import Prepared
from fscd.models.model import Model
from fscd.models.training.feed import Stream
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Lesson, Stepper
from fscd.schemas.artifacts import ModelSpec, Split, Statistics
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.labels import Goal

FIELDS, WIDTH, HIDDEN, BATCH, STEPS = 39, 16, [256, 128], 1024, 128
KEYS = (10_000, 34_000, 1_000_000, 10_000_000)


def feed_and_model(folder: str, columns: dict, fields: list[Encoded], by_request: bool, **shape):
    """Writes one part of encoded rows. The feed reads it anew in each pass, as for a large log."""
    users = [field.name for field in fields if field.side == "user"]
    parts.write(f"{folder}/part", columns, users if parts.REQUEST in columns else [])
    rows = len(columns[parts.label_column("label")])
    store.save(Statistics(splits={"train": Split(parts={"part": rows})}, fields={}), folder)
    spec = ModelSpec(architecture=Architecture(**shape), goal=Goal(by_request=by_request))
    model = Model(Encoding(fields=fields), spec)
    feed = Prepared(folder).feed(model, "log", "train")
    feed.part = feed.load
    return feed, model


def passes(feed, model):
    stepper = Stepper(model, Training(), [Lesson(feed)], STEPS * BATCH)
    stream = Stream(feed, 0)
    return lambda: advance(stepper, [stream], sum(feed.sizes) // BATCH)


def keyed(name: str, size: int, side: str = "cross") -> Encoded:
    return Encoded(name=name, kind="categorical", side=side, wire="bytes").but(
        keys=[""] * (size - 2)
    )


def ours(ids: np.ndarray, label: np.ndarray, size: int, folder: str):
    fields = [keyed(f"f{index}", size) for index in range(FIELDS)]
    columns = {field.name: ids[:, index] for index, field in enumerate(fields)}
    columns[parts.label_column("label")] = label
    return passes(*feed_and_model(folder, columns, fields, False, width=WIDTH, hidden=HIDDEN))


def lists(label: np.ndarray, folder: str, by_request: bool):
    """Lists of 100 with 60 user and 40 other fields of 1,000 keys, on the default network."""
    random, request = np.random.default_rng(0), np.arange(len(label), dtype=np.uint64) // 100
    fields = [keyed(f"f{index}", 1000, "user" if index < 60 else "cross") for index in range(100)]
    columns = {parts.label_column("label"): label} | (
        {parts.REQUEST: request + 1} if by_request else {}
    )
    for field in fields:
        ids = (1000 ** random.random(len(label))).astype(np.uint16)
        columns[field.name] = ids[request] if field.side == "user" else ids
    return passes(*feed_and_model(folder, columns, fields, by_request))


def theirs(ids: np.ndarray, label: np.ndarray, size: int, optimizer):
    model = stock.compiled(stock.model([size] * FIELDS, WIDTH, HIDDEN), optimizer)
    rows = stock.batches(ids, label)
    return lambda: model.fit(rows, verbose=0)


def matrix_products():
    """The three products of each layer in a step, and nothing else."""
    sizes = [FIELDS * WIDTH, *HIDDEN, 1]
    xs = [tf.Variable(tf.random.normal([BATCH, size])) for size in sizes]
    ws = [tf.Variable(tf.random.normal(shape)) for shape in itertools.pairwise(sizes)]

    @tf.function
    def run():
        results = [
            tf.zeros_like(like)
            for x, y, w in zip(xs, xs[1:], ws, strict=False)
            for like in (y, x, w)
        ]
        for _ in tf.range(STEPS):
            tf.autograph.experimental.set_loop_options(parallel_iterations=1)
            layers = zip(xs, xs[1:], ws, strict=False)
            results = [
                product
                for x, y, w in layers
                for product in (
                    x @ w,
                    tf.matmul(y, w, transpose_b=True),
                    tf.matmul(x, y, transpose_a=True),
                )
            ]
        return results

    return run


def main(_: list[str]) -> None:
    random, adams = np.random.default_rng(0), keras.optimizers.legacy
    label = (random.random(STEPS * BATCH) < 0.3).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        runs = {"limit": matrix_products()}
        for keys in KEYS:
            size = keys // FIELDS
            given = (size ** random.random((len(label), FIELDS))).astype(np.int32), label, size
            runs[keys, "ours"] = ours(*given, f"{folder}/{keys}")
            for optimizer in (adams.Adam, adams.Adagrad) if keys in KEYS[1:3] else ():
                runs[keys, optimizer.__name__] = theirs(*given, optimizer())
        runs |= {
            way: lists(label, f"{folder}/{way}", way == "request") for way in ("request", "row")
        }
        seconds = [[timed(run) for run in runs.values()] for _ in range(5)]
    rate = dict(zip(runs, STEPS * BATCH / np.min(seconds, axis=0), strict=True))
    table = []
    for keys in KEYS:
        own, others = rate[keys, "ours"], [rate.get((keys, name)) for name in ("Adam", "Adagrad")]
        shown = [f"{other:,.0f} ({own / other:.2f}×)" if other else "" for other in others]
        table.append([f"{keys:,}", f"{own:,.0f}", *shown, f"{own / rate['limit']:.0%}"])
    limit = f"share of the products' {rate['limit']:,.0f}"
    print_table(["keys", "ours", "stock Adam", "stock Adagrad", limit], table)
    print(f"\nRows a second: {rate['request']:,.0f} by request, {rate['row']:,.0f} by row.")


if __name__ == "__main__":
    app.run(main)
