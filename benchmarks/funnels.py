"""Recall of the ranker's top 10 in the top 100 of 1,000, on two simulated funnels.

Each seed simulates anew 3,000 requests of 10 shown rows, and keeps the whole lists of 400. All
pre-rankers have 25% of the feature cost, and are tested on the same whole lists.
"""

import functools
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from absl import app, flags

from benchmarks import feed_funnel
from benchmarks.common import NO_BASELINES, WORK, Run, print_table, spread
from fscd.pipeline import load_config
from fscd.pipeline.cli import simulate
from fscd.schemas.results import Evaluation

FUNNELS = {"ads": functools.partial(simulate.funnel, others=20), "feed": feed_funnel.funnel}

NAMES = flags.DEFINE_list("funnels", list(FUNNELS), "Which to run.")
SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")


def recalls(name: str, seed: int) -> dict[str, float]:
    simulated = FUNNELS[name](requests=3000, logged=400, candidates=1000, seed=100 + seed)
    folder = f"{WORK}/funnel-{name}-{seed}"
    config = load_config(simulate.write(simulated, folder))
    data = config.data.but(split=config.data.split.but(test_days=2))
    settings = {"data": data, "fields": config.fields, "funnel": config.funnel, "seed": seed}
    budget = {"budget": "25%"}

    # Only the shown rows as training lists, and the whole ones to test on.
    last_days = pc.unique(simulated.clicks["date"]).sort()[-2:]
    shown = simulated.clicks.drop_columns("click")
    lists = [
        shown.filter(~pc.field("date").isin(last_days)),
        simulated.lists.filter(pc.field("date").isin(last_days)),
    ]
    pq.write_table(pa.concat_tables(lists), f"{folder}/shown.parquet")
    ways = {
        "whole lists: gates and search (the default)": {"baselines": {}},
        "whole lists: gates alone": {"select": budget | {"method": "gates"}},
        # Gates that can't move leave the fields in the order of their costs.
        "whole lists: search alone": {"gate": {"learning_rate": 1e-9}},
        "the ranker's scores of shown rows": {
            "data": data.but(candidates=f"{folder}/shown.parquet")
        },
        "clicks (train.objective: labels)": {"train": {"objective": "labels"}},
    }
    found = {}
    for way, more in ways.items():
        own = settings | {"select": budget, "baselines": NO_BASELINES} | more
        measured = Run.of(f"funnel-{name}", "Evaluator", **own).load(Evaluation, "Evaluator")
        found[way] = measured.recall.value
        if measured.two_tower:
            found["two-tower on whole lists, with all user and item fields"] = (
                measured.two_tower.recall
            )
    print(name, seed, found, flush=True)
    return found


def main(_: list[str]) -> None:
    rows = defaultdict(list)
    for name in NAMES.value:
        found = [recalls(name, seed) for seed in range(SEEDS.value)]
        for way in found[0]:
            rows[way].append(spread((own[way] for own in found), 3))
    print_table(["Trained on", *NAMES.value], ([way, *own] for way, own in rows.items()))


if __name__ == "__main__":
    app.run(main)
