"""The scoring time that the Selector predicts beside the export's: one thread, 3,000 rows."""

import tempfile

import numpy as np
from absl import app

from benchmarks.common import print_table, timed
from fscd.components.io.weights import weights_of
from fscd.components.selection.latency import Clock
from fscd.components.serving.export import export, inputs_for
from fscd.models.model import Model
from fscd.schemas.artifacts import Inputs, ModelSpec
from fscd.schemas.config.learning import Architecture
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import Encoded, Encoding
from tests.c_loader import Session

CANDIDATES, KEYS = 3000, 10_000


def row(wire: str, count: int, network: Architecture, folder: str) -> list[object]:
    random, keys = np.random.default_rng(0), list(map(str, range(KEYS)))
    field = Encoded(name="", kind="categorical", wire=wire, keys=keys, cleaned=True)
    if wire == "float":
        field = field.but(
            kind="numeric", keys=[], edges=list(range(0, KEYS, 280)), interpolated=True
        )
    encoding = Encoding(fields=[field.but(name=f"f{number}") for number in range(count)])
    model = weights_of(Model(encoding, ModelSpec(architecture=network)))
    export(model, Inputs(fields=inputs_for(encoding)), folder)
    values = random.integers(0, KEYS, (count, 1, CANDIDATES))
    values = (
        values.astype("S").astype(object)
        if wire == "bytes"
        else values.astype("f" if wire == "float" else "q")
    )
    call = Session(folder, threads=1).prepare(
        "rank", dict(zip(encoding.names, values, strict=True))
    )
    measured = 1e3 * np.median([timed(call) for _ in range(60)])
    predicted = Clock(Costs(own={}, candidates=CANDIDATES), encoding, []).scoring_ms(
        encoding.names, network
    )
    return [
        f"{count} × {wire}",
        network.width,
        network.hidden,
        f"{predicted:.2f}",
        f"{measured:.2f}",
    ]


def main(_: list[str]) -> None:
    sizes = Architecture().sizes()[::2]
    cases = [
        (wire, count, size)
        for wire in ("bytes", "int64", "float")
        for count in (4, 24)
        for size in sizes
    ]
    with tempfile.TemporaryDirectory() as folder:
        rows = [row(*case, f"{folder}/{number}") for number, case in enumerate(cases)]
    print_table(["fields", "width", "hidden", "predicted ms", "measured ms"], rows)


if __name__ == "__main__":
    app.run(main)
