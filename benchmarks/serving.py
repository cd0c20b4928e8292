"""One request's latency on one thread, through TensorFlow's C++ loader, which the server uses.

100 simulated fields: 60 user and 32 item fields of text with 10 to 100,000 keys each, and 8 cross
fields, which are numbers unless `--text` says otherwise. One text in 20 is unseen. There is a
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
from fscd.components.io.weights import weights_of
from fscd.components.serving.export import export, inputs_for
from fscd.components.serving.item_table import rebuild
from fscd.models.model import Model
from fscd.schemas.artifacts import Input, Inputs, ModelSpec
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

WIDTH = flags.DEFINE_integer("width", 4, "Of each embedding.")
HIDDEN = flags.DEFINE_list("hidden", ["32", "16"], "The hidden units. All forms have the same.")
TEXT = flags.DEFINE_bool("text", False, "Whether cross fields are text too.")
COUNTS = flags.DEFINE_list("candidates", ["100", "1000", "10000"], "In a request.")
SCORED_ROWS = flags.DEFINE_integer("scored_rows", 1_000_000, "Rows for `fscd score`.")
random = np.random.default_rng(0)


def skewed(values: list[str], count: int) -> pa.Array:
    places = (len(values) ** random.random(count)).astype(int) - 1
    return pa.array([*values, "unseen"]).take(
        np.where(random.random(count) < 0.05, len(values), places)
    )


def is_number(name: str) -> bool:
    return SIDES[name] == "cross" and not TEXT.value


def values(name: str, count: int) -> pa.Array:
    return pa.array(random.normal(size=count)) if is_number(name) else skewed(KEYS[name], count)


def export_all(folder: str, items: pa.Table) -> None:
    width, hidden = WIDTH.value, list(map(int, HIDDEN.value))
    edges = np.linspace(-3, 3, 36).tolist()
    fields = [
        Encoded(name=n, kind="numeric", wire="float", edges=edges, interpolated=True)
        if is_number(n)
        else Encoded(name=n, kind="categorical", side=s, wire="bytes", keys=KEYS[n], cleaned=True)
        for n, s in SIDES.items()
    ]
    spec = ModelSpec(architecture=Architecture(width=width, hidden=hidden))
    model = weights_of(Model(Encoding(fields=fields), spec))
    inputs = Inputs(fields=inputs_for(model.encoding))
    export(model, inputs, f"{folder}/plain")
    item_id = Input(
        name="item_id",
        tensor="item_id",
        kind="categorical",
        side="item",
        wire="bytes",
        cleaned=True,
    )
    inputs = inputs.but(
        item_id=item_id, fields=[f.but(in_catalogue=f.side == "item") for f in inputs.fields]
    )
    table = {name: items[name].combine_chunks() for name in items.column_names}
    rebuild(model, inputs, table, f"{folder}/ours")
    stock.export_examples_model(
        {n: edges if is_number(n) else own for n, own in KEYS.items()},
        width,
        hidden,
        f"{folder}/stock",
    )
    user = {name: keys for name, keys in KEYS.items() if SIDES[name] == "user"}
    stock.export_two_tower(user, items["item_id"].to_pylist(), width, hidden, f"{folder}/two_tower")


def request(sessions: dict[str, Session], items: pa.Table, count: int) -> dict:
    shown = items.take(random.choice(ITEMS, count, replace=False))
    columns = dict(zip(shown.column_names, shown.columns, strict=True))
    for name, side in SIDES.items():
        if side != "item":
            columns[name] = (
                values(name, count)
                if side == "cross"
                else pa.repeat(skewed(KEYS[name], 1)[0], count)
            )
    examples = {"examples": np.array(to_examples(pa.table(columns).select(list(SIDES))), object)}
    tensors = {
        name: column.cast(pa.binary() if column.type == pa.string() else pa.float32()).to_numpy(
            zero_copy_only=False
        )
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
            [row for count in map(int, COUNTS.value) for row in latencies(sessions, items, count)],
        )

        if rows := SCORED_ROWS.value:
            pq.write_table(
                pa.table({name: values(name, rows) for name in KEYS}),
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
