"""Data sets, and small helpers that the benchmarks share."""

import os
import pickle
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.csv

from fscd.components.evaluation import predictions
from fscd.components.io import store
from fscd.pipeline import load_config
from fscd.pipeline.cache.plan import plan
from fscd.pipeline.cli import simulate
from fscd.pipeline.runners.execute import execute
from fscd.schemas.artifacts import Manifest
from fscd.schemas.config.config import Config

DATA = Path(os.environ.get("FSCD_DATA", "../shared/data")).absolute()
WORK = Path(os.environ.get("FSCD_BENCHMARK_WORK", "build/benchmarks")).absolute()


def timed(function: Callable[[], object]) -> float:
    started = time.perf_counter()
    function()
    return time.perf_counter() - started


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print("\n| " + " | ".join(header) + " |\n|" + "---|" * len(header))
    for row in rows:
        cells = (f"{cell:.4f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)


def spread(values: Iterable[float], digits: int = 4) -> str:
    """The mean over seeds, and their standard deviation."""
    values = list(values)
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=len(values) > 1):.{digits}f}"


def settings_for(name: str) -> dict:
    """The data and fields of `kuairand`, `census` or `simulated`."""
    if name == "simulated":
        config = load_config(simulate.write(simulate.funnel(), f"{WORK}/simulated-log"))
        return {"data": config.data, "fields": config.fields, "funnel": config.funnel}
    if name == "census":
        path = {s: f"{DATA}/census/{s}.parquet" for s in ("train", "validation", "test")}
        data = {"path": path, "label": "income_gt_50k"}
    else:
        data = {
            "path": f"{DATA}/kuairand/impressions.parquet",
            "label": "is_click",
            "user": ["user_id", "tab"],
            "split": {"column": "date", "validation_from": 20220504, "test_from": 20220506},
        }
    return {"data": data, "fields": f"{DATA}/{name}/fields.csv"}


@dataclass
class Run:
    """Some steps of the real graph, run in this process and cached under `WORK`."""

    config: Config
    folders: dict[str, str]

    @classmethod
    def of(cls, name: str, until: str, **settings: object) -> "Run":
        """`settings` with no `data` are laid over those of the data set `name`."""
        config = load_config(settings if "data" in settings else settings_for(name) | settings)
        folders = {}
        for step, job in plan(config, f"{WORK}/{name}").items():
            folders[step] = execute(job).out
            if step == until:
                break
        return cls(config, folders)

    def load(self, kind, step: str):
        return store.load(kind, self.folders[step])

    def scores(self, table: str = predictions.LISTS):
        """The Evaluator's test rows, and each model's scores of them."""
        return predictions.read(self.folders["Evaluator"], table)

    def seconds(self, *steps: str) -> float:
        return sum(self.load(Manifest, step).seconds[step] for step in steps)


NO_BASELINES = {"ranker": False, "two_tower": False}


def criteo_like(rows: int, numeric: int = 13, categorical: int = 26, seed: int = 0) -> pa.Table:
    """A simulated log: counts with gaps, and skewed hexadecimal ids of 10 to 1,000,000 values."""
    random = np.random.default_rng(seed)
    columns, logit = {}, np.full(rows, -1.5)
    for index in range(numeric):
        values = random.normal(size=rows)
        logit += 0.4 * values * (index < 3)
        counts = np.exp(2 + 1.5 * values).astype(np.int64)
        columns[f"I{index}"] = pa.array(counts, mask=random.random(rows) < 0.1)
    for index in range(categorical):
        keys = (10.0 ** (1 + index % 6)) ** random.random(rows)
        distinct, place = np.unique(keys.astype(np.int64), return_inverse=True)
        logit += 0.4 * np.sin(distinct)[place] * (index < 4)
        names = [f"{(key * 2654435761 + index) % 2**32:08x}" for key in distinct.tolist()]
        columns[f"C{index}"] = pa.array(names).take(place)
    return pa.table({"label": (random.logistic(size=rows) < logit).astype(np.int64), **columns})


def append_csv(table: pa.Table, path: Path) -> None:
    """Adds rows to a CSV file. Nothing is quoted, since stock TFX keeps a header's quotes."""
    if not path.exists():
        path.write_text(",".join(table.column_names) + "\n")
    with path.open("ab") as file:
        options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
        pyarrow.csv.write_csv(table, file, options)


def kinds_of(names: Iterable[str]) -> dict[str, dict[str, str]]:
    kinds = {"I": "numeric", "C": "categorical"}
    return {name: {"kind": kinds[name[0]]} for name in names if name != "label"}


def ranker_auc(run: Run) -> float:
    """The test AUC of the all-fields ranker that a run's Baselines trained."""
    from sklearn.metrics import roc_auc_score

    from fscd.components.io.batches import Prepared
    from fscd.components.io.weights import load_model
    from fscd.models.training.feed import sample

    model = load_model(f"{run.folders['Baselines']}/ranker")
    rows = sample(Prepared(run.folders["Transform"]).feed(model, "log", "test"), 10**9)
    return roc_auc_score(*rows.labels.values(), model.scores_for(rows)["score"])


def remembered(key: str, compute: Callable[[], object], *modules: ModuleType) -> object:
    """A result that is kept on disk, for as long as the code of these modules stays the same."""
    code = [store.fingerprint(module.__file__) for module in modules]
    file = WORK / "results" / store.digest(key, code)
    if not file.exists():
        store.write(str(file), pickle.dumps(compute()))
    return pickle.loads(file.read_bytes())
