"""Training rows per second: 39 fields of width 16, 256-128 hidden units, batches of 1,024.

Ids are simulated and skewed. Ours come from the encoded files on disk, and are shuffled on the
way. The baselines' come from memory. Each figure is the best of three passes, after a warm-up.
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
from fscd.models.ranker import Ranker
from fscd.models.rows import Stream, shuffled
from fscd.models.stepper import Stepper
from fscd.models.training import advance
from fscd.schemas.artifacts import ModelSpec, Split, Statistics
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.learning import Architecture, Training

FIELDS, WIDTH, HIDDEN, BATCH, STEPS = 39, 16, [256, 128], 1024, 192


def rate(run, steps: int = STEPS) -> float:
    run()
    return steps * BATCH / min(timed(run) for _ in range(3))


def ours(ids: np.ndarray, label: np.ndarray, size: int) -> float:
    keys = [""] * (size - 2)
    fields = [
        Encoded(name=f"f{i}", kind="categorical", wire="bytes").but(keys=keys)
        for i in range(FIELDS)
    ]
    encoding = Encoding(fields=fields)
    with tempfile.TemporaryDirectory() as folder:
        columns = {field.name: ids[:, index] for index, field in enumerate(fields)}
        batches.write_part(f"{folder}/part.arrow", columns | {batches.LABEL: label})
        store.save(
            Statistics(splits={"train": Split(parts={"part": len(label)})}, fields={}), folder
        )
        feed = batches.Batches(folder, encoding, "train")
        feed.part = (
            feed.load
        )  # Read the file anew in each pass, as for a log that memory can't hold.
        model = Ranker(encoding, ModelSpec(architecture=Architecture(width=WIDTH, hidden=HIDDEN)))
        stepper, stream = Stepper(model, Training(), len(label)), Stream(shuffled(feed, 0))
        return rate(lambda: advance(stepper, [stream], STEPS))


def theirs(ids: np.ndarray, label: np.ndarray, size: int, optimizer, steps: int = STEPS) -> float:
    model = stock.compiled(stock.model([size] * FIELDS, WIDTH, HIDDEN), optimizer)
    rows = stock.batches(ids[: steps * BATCH], label[: steps * BATCH])
    return rate(lambda: model.fit(rows, verbose=0), steps)


def matrix_products() -> float:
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

    return rate(run)


def main(_: list[str]) -> None:
    random, limit, table = np.random.default_rng(0), matrix_products(), []
    label = (random.random(STEPS * BATCH) < 0.3).astype(np.float32)
    for keys in (10_000, 34_000, 1_000_000, 10_000_000):
        size = keys // FIELDS
        ids = (size ** random.random((len(label), FIELDS))).astype(np.int32)
        own, others = ours(ids, label, size), ["", ""]
        if keys in (34_000, 1_000_000):
            adam = theirs(
                ids, label, size, keras.optimizers.legacy.Adam(), 64 if keys > 10**5 else STEPS
            )
            adagrad = theirs(ids, label, size, keras.optimizers.legacy.Adagrad())
            others = [f"{other:,.0f} ({own / other:.2f}×)" for other in (adam, adagrad)]
        table.append([f"{keys:,}", f"{own:,.0f}", *others, f"{own / limit:.0%}"])
    print_table(["keys", "ours", "stock Adam", "stock Adagrad", f"share of {limit:,.0f}"], table)


if __name__ == "__main__":
    app.run(main)
