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
from fscd.components.io import batches, store
from fscd.models.batch import Stream, shuffled
from fscd.models.model import Ranker
from fscd.models.training.loop import advance
from fscd.models.training.stepper import Stepper
from fscd.schemas.artifacts import ModelSpec, Split, Statistics
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.encoding import Encoded, Encoding

FIELDS, WIDTH, HIDDEN, BATCH, STEPS = 39, 16, [256, 128], 1024, 128
KEYS = (10_000, 34_000, 1_000_000, 10_000_000)


def ours(ids: np.ndarray, label: np.ndarray, size: int, folder: str):
    field = Encoded(name="", kind="categorical", wire="bytes").but(keys=[""] * (size - 2))
    encoding = Encoding(fields=[field.but(name=f"f{index}") for index in range(FIELDS)])
    columns = {name: ids[:, index] for index, name in enumerate(encoding.names)}
    batches.write_part(f"{folder}/part.arrow", columns | {batches.LABEL: label})
    store.save(Statistics(splits={"train": Split(parts={"part": len(label)})}, fields={}), folder)
    feed = batches.Batches(folder, encoding, "train")
    feed.part = feed.load  # Read the file anew in each pass, as for a log that memory can't hold.
    model = Ranker(encoding, ModelSpec(architecture=Architecture(width=WIDTH, hidden=HIDDEN)))
    stepper, stream = Stepper(model, Training(), len(label)), Stream(shuffled(feed, 0))
    return lambda: advance(stepper, [stream], STEPS)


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
        seconds = [[timed(run) for run in runs.values()] for _ in range(5)]
    rate = dict(zip(runs, STEPS * BATCH / np.min(seconds, axis=0), strict=True))
    table = []
    for keys in KEYS:
        own, others = rate[keys, "ours"], [rate.get((keys, name)) for name in ("Adam", "Adagrad")]
        shown = [f"{other:,.0f} ({own / other:.2f}×)" if other else "" for other in others]
        table.append([f"{keys:,}", f"{own:,.0f}", *shown, f"{own / rate['limit']:.0%}"])
    limit = f"share of the products' {rate['limit']:,.0f}"
    print_table(["keys", "ours", "stock Adam", "stock Adagrad", limit], table)


if __name__ == "__main__":
    app.run(main)
