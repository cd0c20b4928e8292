"""What a large vocabulary takes to export, and to load in TensorFlow's C++ loader.

One simulated field of text ids, at width 8. Memory is how far loading and one request raise a fresh
process's peak, and includes the embeddings.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.common import print_table, timed
from fscd.components.io.weights import weights_of
from fscd.components.serving.export import export, inputs_for
from fscd.models.model import Model
from fscd.schemas.artifacts import Inputs, ModelSpec
from fscd.schemas.config.learning import Architecture
from fscd.schemas.encoding import Encoded, Encoding
from tests.c_loader import Session

COUNTS = flags.DEFINE_list("keys", ["1000000", "20000000"], "How many.")


def peak_mb() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1e3


def write(count: int, folder: str) -> tuple[float, float]:
    keys = [f"user-{number:012x}" for number in range(count)]
    field = Encoded(name="id", kind="categorical", wire="bytes", cleaned=True).but(keys=keys)
    model = weights_of(Model(Encoding(fields=[field]), ModelSpec(architecture=Architecture())))
    seconds = timed(lambda: export(model, Inputs(fields=inputs_for(model.encoding)), folder))
    return seconds, peak_mb()


def load(folder: str) -> tuple[float, float]:
    before, request = peak_mb(), {"id": np.array([[b"user-000000000007"]], object)}
    seconds = timed(lambda: Session(folder).prepare("rank", request)())
    return seconds, peak_mb() - before


def row(count: int) -> list[str]:
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as folder, fresh:
        figures = *fresh.submit(write, count, folder).result(), *fresh.submit(load, folder).result()
        graph = Path(folder, "saved_model.pb").stat().st_size / 1e6
    return [f"{count:,}", f"{graph:.2f}", *(f"{own:,.1f}" for own in figures)]


def main(_: list[str]) -> None:
    header = ["keys", "graph MB", "export s", "export's peak MB", "load s", "load MB"]
    print_table(header, map(row, map(int, COUNTS.value)))


if __name__ == "__main__":
    app.run(main)
