"""MSLR at three budgets of its published costs, with default settings, beside LightGBM.

Every query is tested once, in one of four folds. `lists` learns a LambdaRank ranker's order,
`grades` learns from the grades alone, and `ranker` is our all-fields model on a binary label.
"""

from collections import defaultdict
from functools import partial

import numpy as np
import pyarrow as pa
from absl import app, flags
from sklearn.metrics import roc_auc_score

from benchmarks import mslr_data
from benchmarks.common import NO_BASELINES, WORK, Run, print_table, ranker_auc, remembered, spread
from benchmarks.mslr_data import FOLDS, FUNNEL, Fold, by_query
from fscd.components.io.wire import all_to_wire
from fscd.components.serving.inference import Served
from fscd.schemas.artifacts import SAVED_MODEL

PARTS = flags.DEFINE_list("parts", ["lists", "grades", "ranker"], "Which to run.")
PERCENTS = flags.DEFINE_list("percents", ["2", "5", "15"], "The budgets.")
SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")
PEERS = flags.DEFINE_bool("peers", True, "Whether to run LightGBM.")
GATES = flags.DEFINE_bool("gates_alone", False, "Whether to add `select.method: gates`.")


def files(number: int) -> dict[str, str]:
    paths = {split: f"{WORK}/mslr-{number}-{split}.parquet" for split in Fold._fields}
    WORK.mkdir(parents=True, exist_ok=True)
    for path, frame in zip(paths.values(), mslr_data.fold(number), strict=True):
        frame.to_parquet(path, index=False)
    return paths


def ours(number: int, name: str, data: dict, seed: int, **more: object) -> np.ndarray:
    """The exported model's scores of the fold's test rows, in their order."""
    settings = {"fields": mslr_data.FIELDS, "funnel": FUNNEL, "baselines": NO_BASELINES} | more
    run = Run.of(
        f"mslr-{name}-{number}",
        "FineTuner",
        data=data | {"request": "query"},
        seed=seed,
        **settings,
    )
    served, test = Served(f"{run.folders['FineTuner']}/{SAVED_MODEL}"), mslr_data.fold(number).test
    columns = {field.name: pa.array(test[field.name]) for field in served.inputs.fields}
    return served.call("rank", all_to_wire(columns, served.inputs.fields))["score"]


def measure(part: str, percents: list[int]) -> dict[tuple[str, int], np.ndarray]:
    """For each method and budget, `[recall or NDCG, seed, query]`."""
    found = defaultdict(lambda: defaultdict(list))
    for number in range(FOLDS):
        fold, paths = mslr_data.fold(number), files(number)
        data = {"candidates": paths, "ranker_score": "ranker"}
        if part == "grades":
            data = {"path": paths, "label": {"grade": {"kind": "grade"}}}
        for seed in range(SEEDS.value):
            scores = [("the ranker", 100, fold.test.ranker.to_numpy())]
            for method in ["search", "gates"][: 1 + GATES.value]:
                for percent in percents:
                    select = {"budget": f"{percent}%", "method": method}
                    scores.append(
                        (f"ours, {method}", percent, ours(number, part, data, seed, select=select))
                    )
            if PEERS.value:
                peers = mslr_data.peers(fold, percents, seed, distilled=part == "lists")
                scores += remembered(
                    f"{part} {number} {percents} {seed}", partial(list, peers), mslr_data
                )
            for name, percent, own in scores:
                found[name, percent][seed].append(by_query(fold.test, own))
    return {
        key: [
            np.array([np.concatenate([f[m] for f in folds]) for folds in own.values()])
            for m in (0, 1)
        ]
        for key, own in found.items()
    }


def report(part: str, percents: list[int]) -> None:
    found = measure(part, percents)
    for metric, title in enumerate(["Recall of the top 10 in 30", "NDCG@10"]):
        rows = defaultdict(list)
        for (name, _), own in found.items():
            rows[name].append(spread(own[metric].mean(axis=1), 3))
        for percent in percents if PEERS.value else []:
            peers = [own[metric] for (n, p), own in found.items() if p == percent and "GBM" in n]
            gaps = (found["ours, search", percent][metric] - max(peers, key=np.mean)).mean(axis=0)
            half = 1.96 * gaps.std(ddof=1) / np.sqrt(len(gaps))
            rows["ours minus the best peer"].append(
                f"{gaps.mean():+.3f} ({gaps.mean() - half:+.3f} to {gaps.mean() + half:+.3f})"
            )
        print_table(
            [f"{part}: {title}", *(f"{p}%" for p in percents)],
            ([n, *own] for n, own in rows.items()),
        )


def all_fields() -> None:
    """AUC on `grade > 0`, as the mean over folds."""
    found, names = defaultdict(lambda: np.zeros(SEEDS.value)), list(mslr_data.costs().own)
    for number in range(FOLDS):
        fold, paths = mslr_data.fold(number), files(number)
        data = {"path": paths, "label": {"grade": {"at_least": 1}}, "request": "query"}
        for seed in range(SEEDS.value):
            settings = {"fields": mslr_data.FIELDS, "baselines": {"two_tower": False}, "seed": seed}
            run = Run.of(f"mslr-ranker-{number}", "Baselines", data=data, **settings)
            found["ours"][seed] += ranker_auc(run) / FOLDS
            scores = mslr_data.boost(fold, names, "binary", seed).predict(fold.test[names])
            found["LightGBM"][seed] += roc_auc_score(fold.test.grade > 0, scores) / FOLDS
    print_table(["All fields", "AUC"], ([name, spread(own)] for name, own in found.items()))


def main(_: list[str]) -> None:
    for part in PARTS.value:
        if part == "ranker":
            all_fields()
        else:
            report(part, [5] if part == "grades" else list(map(int, PERCENTS.value)))


if __name__ == "__main__":
    app.run(main)
