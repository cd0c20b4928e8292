"""The paper's comparisons, on KuaiRand and on the simulated log, as means over three seeds."""

import tempfile
from collections import defaultdict

import numpy as np
from absl import app, flags

from benchmarks.common import NO_BASELINES, Run, print_table
from fscd.components.io.batches import Batches
from fscd.components.io.weights import load_model
from fscd.components.training import fine_tuner
from fscd.models import metrics
from fscd.models.batch import sample
from fscd.schemas.artifacts import SAVED_MODEL, SOURCE, Gates
from fscd.schemas.config.learning import FineTuning
from fscd.schemas.results import MODELS, Evaluation
from fscd.schemas.selection import Selection

DATA_SETS = flags.DEFINE_list("data_sets", ["kuairand", "simulated"], "Which to run.")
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
        run = Run.of(name, "Evaluator", seed=seed, select={"top_k": k}, baselines=baselines)
        found, selection = run.load(Evaluation, "Evaluator"), run.load(Selection, "Selector")
        for key, title in MODELS.items():
            if model := getattr(found, key):
                ours = key == "pre_ranker"
                share = selection.cost / selection.total_cost if ours else np.nan
                figures = [model.auc, model.gauc, model.recall or np.nan, share, model.scoring_ms]
                yield f"K = {k}" if ours else title, figures
    yield "Random order", [0.5, 0.5, found.recall.random, np.nan, np.nan]


def starts(name: str, seed: int):
    """Ways to fine-tune the top 12, judged on the validation split."""
    run = Run.of(name, "Selector", seed=seed, select={"top_k": 12})
    folders, config = run.folders, run.config
    inputs = [folders[step] for step in ("Selector", "ExampleGen", "Transform")]
    warm = {"gated": folders["Trainer"]}
    ways = {
        "cold": (0, {}),
        "warm": (0, warm),
        "warm, distilled": (0.5, warm | {"baselines": folders["Baselines"]}),
    }
    for way, (share, more) in ways.items():
        with tempfile.TemporaryDirectory() as out:
            fine_tuner.run(
                *inputs, out, FineTuning(distill=share), config.model, config.train, seed, **more
            )
            model = load_model(f"{out}/{SAVED_MODEL}/{SOURCE}")
        rows = sample(Batches(folders["Transform"], model.encoding, "validation"), 10**9)
        scored = rows.label, metrics.sigmoid(model.logits(rows)), rows.weight
        yield way, [metrics.auc(*scored), metrics.logloss(*scored)]


TABLES = {
    ranks_by_cost_type: ["mean rank", "in the top 24"],
    against_k: ["AUC", "GAUC", "recall of the ranker's top 5", "share of cost", "ms"],
    starts: ["validation AUC", "validation log loss"],
}


def main(_: list[str]) -> None:
    for name in DATA_SETS.value:
        results = {measure: defaultdict(list) for measure in TABLES}
        for seed in range(3):
            for measure, rows in results.items():
                for title, figures in measure(name, seed):
                    rows[title].append(figures)
        for measure, rows in results.items():
            print_table(
                [name, *TABLES[measure]],
                ([title, *np.mean(own, axis=0)] for title, own in rows.items()),
            )


if __name__ == "__main__":
    app.run(main)
