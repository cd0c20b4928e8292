"""Time and peak memory of `fscd run` on simulated CSV logs of growing size.

Every model trains for one epoch, so that the work is in proportion to the rows. Memory is the
proportional set size of all the run's processes together, sampled twice a second.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from absl import app, flags

from benchmarks.common import NO_BASELINES, append_csv, criteo_like, kinds_of, print_table

CASES = flags.DEFINE_list(
    "cases",
    ["1000000x39x1", "10000000x39x1", "10000000x39x40", "100000x1000x1"],
    "Rows x fields x files.",
)
STEPS = ["ExampleGen", "Transform", "Trainer", "Selector", "FineTuner", "Evaluator"]


def write_log(folder: Path, rows: int, fields: int, files: int) -> list[str]:
    chunk = min(rows // files, 10**7 // fields // 10**4 * 10**4)
    for number in range(rows // chunk):
        table = criteo_like(chunk, fields // 3, fields - fields // 3, seed=number)
        append_csv(table, folder / f"part-{number % files}.csv")
    return table.column_names


def memory(process: psutil.Process) -> int:
    try:
        return sum(p.memory_full_info().pss for p in [process, *process.children(recursive=True)])
    except psutil.Error:
        return 0


def measure(case: str) -> list[object]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "log").mkdir()
        names = write_log(folder / "log", *map(int, case.split("x")))
        settings = {
            "data": {"path": "log", "label": "label"},
            "fields": kinds_of(names),
            "select": {"top_k": 12},
        }
        (folder / "c.yaml").write_text(
            json.dumps(settings | {"train": {"max_epochs": 1}, "baselines": NO_BASELINES})
        )
        command = [Path(sys.executable).parent / "fscd", "run", "c.yaml", "--output", "out"]
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            peak = max(peak, memory(process))
            time.sleep(0.5)
        total = time.perf_counter() - started
        seconds = json.loads((folder / "out/metrics.json").read_text())["seconds"]
    return [case, *(f"{seconds[step]:.0f}" for step in STEPS), f"{total:.0f}", f"{peak / 1e9:.2f}"]


def main(_: list[str]) -> None:
    print_table(
        ["rows x fields x files", *STEPS, "whole run, s", "peak GB"], map(measure, CASES.value)
    )


if __name__ == "__main__":
    app.run(main)
