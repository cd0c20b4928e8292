"""The paper's comparisons, by the paper's method, over several seeds.

FSCD's gates start in the order of their costs and the others' don't, which is part of the method.
"""

import tempfile
from collections import defaultdict

import numpy as np
from absl import app, flags

from benchmarks.common import NO_BASELINES, Run, print_table, spread
from fscd.components.io.batches import Prepared
from fscd.components.io.weights import load_model
from fscd.components.training import fine_tuner
from fscd.models import metrics
from fscd.models.training.feed import sample
from fscd.schemas.artifacts import SAVED_MODEL, SOURCE, Gates
from fscd.schemas.config.learning import FineTuning
from fscd.schemas.job import Site
from fscd.schemas.results import Evaluation
from fscd.schemas.selection import Selection

DATA_SETS = flags.DEFINE_list("data_sets", ["kuairand"], "Which to run.")
SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")
GATES = {
    "FSCD": {},
    "Dropout-FR": {"method": "dropout"},
    "DFS": {"method": "dfs", "learning_rate": 0.01},
}


def ranks_by_cost_type(name: str, seed: int):
    """Table 2: each type's mean rank, and how many of the top 24 it has."""
    for method, gate in GATES.items():
        run = Run.of(name, "Trainer", seed=seed, gate=gate, baselines=NO_BASELINES)
        gates, by_type = run.load(Gates, "Trainer"), defaultdict(list)
        for rank, index in enumerate(np.argsort(gates.scores)[::-1], 1):
            field = run.config.fields[gates.names[index]]
            by_type[
                f"{'user' if field.side == 'user' else 'item or cross'}, {field.compute}"
            ].append(rank)
        for kind, ranks in sorted(by_type.items()):
            yield (
                f"{method}: {kind} ({len(ranks)})",
                [np.mean(ranks), np.sum(np.array(ranks) <= 24)],
            )


def against_k(name: str, seed: int):
    """Tables 3 and 4."""
    for k in (4, 48, 12):
        baselines = {} if k == 12 else NO_BASELINES
        run = Run.of(
            name,
            "Evaluator",
            seed=seed,
            select={"top_k": k, "method": "gates"},
            baselines=baselines,
        )
        found, selection = run.load(Evaluation, "Evaluator"), run.load(Selection, "Selector")
        for key, (title, model) in found.models.items():
            ours = key == "pre_ranker"
            share = selection.cost / selection.total_cost if ours else np.nan
            figures = [
                model.auc,
                model.gauc,
                model.recall or np.nan,
                share,
                model.scoring_ms or np.nan,
            ]
            yield f"K = {k}" if ours else title, figures
    yield "Random order", [0.5, 0.5, found.recall.random, np.nan, np.nan]


def starts(name: str, seed: int):
    """Ways to fine-tune the top 12, judged on the validation split."""
    run = Run.of(name, "Selector", seed=seed, select={"top_k": 12, "method": "gates"})
    folders, config = run.folders, run.config
    warm = {"gated": folders["Trainer"]}
    ways = {
        "cold": (0, {}),
        "warm": (0, warm),
        "warm, distilled": (0.5, warm | {"teacher": folders["Baselines"]}),
    }
    for way, (share, more) in ways.items():
        with tempfile.TemporaryDirectory() as out:
            inputs = [folders[step] for step in ("Selector", "ExampleGen", "Transform")]
            learning = config.model.settled(), config.train, config.funnel, seed
            fine_tuner.run(*inputs, out, FineTuning(distill=share), *learning, Site(), [], **more)
            model = load_model(f"{out}/{SAVED_MODEL}/{SOURCE}")
        rows = sample(Prepared(folders["Transform"]).feed(model, "log", "validation"), 10**9)
        scored = *rows.labels.values(), model.scores_for(rows)["score"], rows.weight
        yield way, [metrics.auc(*scored).value, metrics.logloss(*scored)]


TABLES = {
    ranks_by_cost_type: ["mean rank", "in the top 24"],
    against_k: ["AUC", "GAUC", "recall of the ranker's top 5", "share of cost", "ms"],
    starts: ["validation AUC", "validation log loss"],
}


def main(_: list[str]) -> None:
    for name in DATA_SETS.value:
        results = {measure: defaultdict(list) for measure in TABLES}
        for seed in range(SEEDS.value):
            for measure, rows in results.items():
                for title, figures in measure(name, seed):
                    rows[title].append(figures)
        for measure, rows in results.items():
            print_table(
                [name, *TABLES[measure]],
                ([title, *map(spread, np.transpose(own))] for title, own in rows.items()),
            )


if __name__ == "__main__":
    app.run(main)
