"""One request's latency on one thread, through TensorFlow's C++ loader, which the server uses.

100 simulated string fields (60 user, 32 item, 8 cross) with 10 to 100,000 keys each, and a
catalogue of 100,000 items. Each form cycles through 20 requests, and the forms take turns, so that
a noisy moment falls on all alike.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from absl import app, flags

from benchmarks import stock
from benchmarks.common import print_table, timed
from fscd.components.serving import catalogue
from fscd.components.serving.export import export, inputs_of
from fscd.models.model import Ranker
from fscd.schemas.artifacts import Input, ModelSpec
from fscd.schemas.config.data import Data
from fscd.schemas.config.learning import Architecture
from fscd.schemas.encoding import Encoded, Encoding
from tests.c_loader import Session
from tests.support import to_examples

ITEMS = 100_000
SIDES = {
    f"{side}_{i}": side
    for side, count in [("user", 60), ("item", 32), ("cross", 8)]
    for i in range(count)
}
SIZES = [10, 30, 30, 100, 100, 1000, 10_000, 100_000]
KEYS = {name: [f"{key:x}" for key in range(SIZES[int(name.split("_")[1]) % 8])] for name in SIDES}

WIDTH = flags.DEFINE_integer("width", 16, "Of each embedding. Hidden units are 16 and 8 times it.")
SCORED_ROWS = flags.DEFINE_integer("scored_rows", 1_000_000, "Rows for `fscd score`.")
random = np.random.default_rng(0)


def skewed(values: list[str], count: int) -> pa.Array:
    return pa.array(values).take((len(values) ** random.random(count)).astype(int) - 1)


def export_all(folder: str, items: pa.Table) -> None:
    width, hidden = WIDTH.value, [16 * WIDTH.value, 8 * WIDTH.value]
    fields = [
        Encoded(name=n, kind="categorical", side=s, wire="bytes", keys=KEYS[n])
        for n, s in SIDES.items()
    ]
    model = Ranker(
        Encoding(fields=fields), ModelSpec(architecture=Architecture(width=width, hidden=hidden))
    )
    inputs = inputs_of(model, Data(path="", label="click"))
    export(model, inputs, f"{folder}/plain")
    pq.write_table(items, f"{folder}/items.parquet")
    item_id = Input(name="item_id", tensor="item_id", kind="categorical", side="item", wire="bytes")
    inputs = inputs.but(
        item_id=item_id, fields=[f.but(in_catalogue=f.side == "item") for f in inputs.fields]
    )
    catalogue.rebuild(f"{folder}/plain", inputs, f"{folder}/items.parquet", f"{folder}/ours")
    stock.export_examples_model(KEYS, width, hidden, f"{folder}/stock")
    user = {name: keys for name, keys in KEYS.items() if SIDES[name] == "user"}
    stock.export_two_tower(user, items["item_id"].to_pylist(), width, hidden, f"{folder}/two_tower")


def request(sessions: dict[str, Session], items: pa.Table, count: int) -> dict:
    shown = items.take(random.choice(ITEMS, count, replace=False))
    columns = dict(zip(shown.column_names, shown.columns, strict=True))
    for name, side in SIDES.items():
        if side != "item":
            columns[name] = (
                skewed(KEYS[name], count)
                if side == "cross"
                else pa.repeat(skewed(KEYS[name], 1)[0], count)
            )
    examples = {"examples": np.array(to_examples(pa.table(columns).select(list(SIDES))), object)}
    tensors = {
        name: column.cast(pa.binary()).to_numpy(zero_copy_only=False)
        for name, column in columns.items()
    }

    def of(*sides: str) -> dict[str, np.ndarray]:
        own = {name: values for name, values in tensors.items() if SIDES.get(name, "id") in sides}
        return {
            name: values[:1] if SIDES.get(name) == "user" else values[None]
            for name, values in own.items()
        }

    return {
        "stock": sessions["stock"].prepare("serving_default", examples),
        "serving_default": sessions["ours"].prepare("serving_default", examples),
        "rank": sessions["ours"].prepare("rank", of("user", "item", "cross")),
        "rank_catalogue": sessions["ours"].prepare("rank_catalogue", of("user", "id", "cross")),
        "two-tower": sessions["two_tower"].prepare("serving_default", of("user", "id")),
    }


def latencies(sessions: dict[str, Session], items: pa.Table, count: int) -> list[list[object]]:
    requests = [request(sessions, items, count) for _ in range(20 if count <= 1000 else 4)]
    times = {form: [] for form in requests[0]}
    for _ in range(10):
        for form, own in times.items():
            requests[-1][form]()
            own += [1e3 * timed(forms[form]) for forms in requests]
    median = {form: np.median(own) for form, own in times.items()}
    return [
        [
            f"{count:,}",
            form,
            f"{median[form]:.2f}",
            f"{np.quantile(own, 0.99):.2f}",
            f"{median['stock'] / median[form]:.1f}",
            f"{median[form] / median['two-tower']:.1f}",
        ]
        for form, own in times.items()
    ]


def main(_: list[str]) -> None:
    columns = {name: skewed(KEYS[name], ITEMS) for name, side in SIDES.items() if side == "item"}
    items = pa.table({"item_id": [f"i{number}" for number in range(ITEMS)], **columns})
    with tempfile.TemporaryDirectory() as folder:
        export_all(folder, items)
        sessions = {
            name: Session(f"{folder}/{name}", threads=1) for name in ("stock", "ours", "two_tower")
        }
        header = [
            "candidates",
            "form",
            "median ms",
            "p99 ms",
            "times stock's speed",
            "times two-tower's time",
        ]
        print_table(
            header,
            [row for count in (100, 1000, 10_000) for row in latencies(sessions, items, count)],
        )

        if rows := SCORED_ROWS.value:
            pq.write_table(
                pa.table({name: skewed(keys, rows) for name, keys in KEYS.items()}),
                f"{folder}/rows.parquet",
            )
            command = [
                Path(sys.executable).parent / "fscd",
                "score",
                "plain",
                "rows.parquet",
                "-o",
                "scores.parquet",
            ]
            seconds = timed(lambda: subprocess.run(command, cwd=folder, check=True))
            print(f"`fscd score` on {rows:,} rows of 100 fields: {seconds:.1f} s")


if __name__ == "__main__":
    app.run(main)
