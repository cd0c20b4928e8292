"""The AUC that each selector keeps at three budgets, with its fields retrained in one network.

Each peer fills a budget in order of score and of score per cost, and keeps whichever list
retrains better on the validation split. Ours gets one try.
"""

import functools

import numpy as np
from absl import app, flags

from benchmarks import peers
from benchmarks.common import NO_BASELINES, Run, print_table, ranker_auc, spread
from benchmarks.peers import PEERS
from benchmarks.reference import Bench
from fscd.pipeline.cache.plan import code_fingerprint
from fscd.schemas.selection import Selection

BUDGETS = {"kuairand": (3, 6, 12), "census": (8, 15, 30)}

SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")
DATA_SETS = flags.DEFINE_list("data_sets", list(BUDGETS), "Which to run.")
METHODS = flags.DEFINE_list("methods", [*PEERS, "ours"], "Which to run.")
FRONTIER = flags.DEFINE_bool("frontier", False, "Whether to check the frontier by retraining.")
SPLIT = flags.DEFINE_enum("split", "test", ["test", "validation"], "Tune on validation alone.")


def peer_result(bench: Bench, method: str, percent: int, seed: int) -> dict[str, float]:
    scorings = bench.remember(
        f"{method} {seed} {code_fingerprint()}",
        functools.partial(PEERS[method], bench, seed),
        peers,
    )
    own, lists = np.array(list(bench.costs.own.values())), []
    for scores in map(np.array, scorings):
        for key in (scores, scores / own):
            order = [bench.names[index] for index in np.argsort(-key, kind="stable")]
            lists.append(bench.costs.fill(order, None, bench.costs.total * percent / 100))
    return max((bench.retrain(names, seed) for names in lists), key=lambda r: r["validation_auc"])


def our_selection(bench: Bench, percent: int, seed: int) -> Selection:
    select = {"budget": f"{percent}%"}
    run = Run.of(bench.name, "Selector", seed=seed, select=select, baselines=NO_BASELINES)
    return run.load(Selection, "Selector")


def our_result(bench: Bench, percent: int, seed: int) -> dict[str, float]:
    selection = our_selection(bench, percent, seed)
    print(f"{bench.name} {percent}% seed {seed}: {selection.selected}", flush=True)
    return bench.retrain(selection.selected, seed)


def compare(bench: Bench) -> None:
    auc, gauc, budgets = f"{SPLIT.value}_auc", f"{SPLIT.value}_gauc", BUDGETS[bench.name]
    whole = [bench.retrain(bench.names, seed) for seed in range(SEEDS.value)]
    table = []
    for method in METHODS.value:
        run = our_result if method == "ours" else functools.partial(peer_result, method=method)
        results = [
            [run(bench, percent=p, seed=seed) for p in budgets] for seed in range(SEEDS.value)
        ]
        aucs = np.array([[result[auc] for result in own] for own in results])
        row = [method, *map(spread, aucs.T), spread([w[auc] for w in whole] - aucs.mean(axis=1))]
        if gauc in whole[0]:
            row.append(
                max(w[gauc] - r[gauc] for w, own in zip(whole, results, strict=True) for r in own)
            )
        table.append(row)
    everything = ", ".join(
        f"{k} {np.mean([w[k] for w in whole]):.4f}" for k in (auc, gauc) if k in whole[0]
    )
    header = [f"{bench.name}: all fields {everything}", *(f"{p}%" for p in budgets), "shortfall"]
    print_table(header + ["worst GAUC gap"] * (gauc in whole[0]), table)


def check_frontier(bench: Bench) -> None:
    """How far the frontier's estimates are from retraining, on the validation split."""
    points = our_selection(bench, BUDGETS[bench.name][1], 0).frontier[::2]
    errors = [p.estimated_auc - bench.retrain(p.fields, 0)["validation_auc"] for p in points]
    print(
        f"\n{len(points)} points: estimated minus retrained AUC is {np.mean(errors):+.4f} "
        f"on average, and from {min(errors):+.4f} to {max(errors):+.4f}."
    )


def main(_: list[str]) -> None:
    for name in DATA_SETS.value:
        bench = Bench(name)
        compare(bench)
        if "ours" in METHODS.value and SPLIT.value == "test":
            runs = (
                Run.of(name, "Baselines", seed=s, baselines={"two_tower": False})
                for s in range(SEEDS.value)
            )
            print(f"\nOur own ranker, on all fields: AUC {spread(map(ranker_auc, runs))}.")
        if FRONTIER.value:
            check_frontier(bench)


if __name__ == "__main__":
    app.run(main)
