"""Whether the choice holds still over seeds, and whether more budget ever gives a worse model."""

import itertools
import shutil

from absl import app, flags

from benchmarks import mslr, mslr_data
from benchmarks.common import NO_BASELINES, WORK, Run, print_table, settings_for
from fscd.components.evaluation import evidence, predictions
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.selection import Selection

PARTS = flags.DEFINE_list("checks", ["seeds", "budgets", "reasons"], "Which to run.")


def over_seeds() -> None:
    """KuaiRand at 6%. The first seed's model goes live, as does any later one on other fields."""
    shutil.rmtree(WORK / "stability-live", ignore_errors=True)
    settings = {"select": {"budget": "6%"}, "serving": {"path": f"{WORK}/stability-live"}}
    live, changes = set(), 0
    for seed in range(5):
        run = Run.of("kuairand", "Selector", seed=seed, baselines=NO_BASELINES, **settings)
        chosen = set(run.load(Selection, "Selector").selected)
        if chosen != live:
            changes += len(chosen ^ live) * bool(live)
            live = chosen
            Run.of("kuairand", "Pusher", seed=seed, baselines=NO_BASELINES, **settings)
    print(f"Over five seeds, {changes} of {len(live)} fields came or went.")


def over_budgets(name: str, settings: dict, percents: list[int]) -> None:
    """Each budget's test figure, and its paired difference from the one before."""
    found = []
    for percent in percents:
        select = {"budget": f"{percent}%"}
        run = Run.of(
            f"budgets-{name}", "Evaluator", select=select, baselines=NO_BASELINES, **settings
        )
        if "funnel" in settings:
            truth, scores = run.scores()
            figure = evidence.Lists(truth, Funnel(**settings["funnel"]), 0).measure(
                scores["pre_ranker"]
            )["recall"]
        else:
            truth, scores = run.scores(predictions.of_label())
            figure = evidence.measure(scores["pre_ranker"], truth)["auc"]
        chosen = run.load(Selection, "Selector")
        found.append((percent, len(chosen.selected), chosen.cost / chosen.total_cost, figure))
    steps = [
        "",
        *(
            "{:+.4f} to {:+.4f}".format(*(b[3] - a[3]).interval())
            for a, b in itertools.pairwise(found)
        ),
    ]
    rows = [
        [f"{p}%", n, f"{spent:.1%}", own.value, step]
        for (p, n, spent, own), step in zip(found, steps, strict=True)
    ]
    print_table([name, "fields", "spent", "recall or AUC", "step"], rows)


def reasons() -> None:
    """KuaiRand at 3%: some dropped fields' stated gains, beside those of retraining with them."""
    settings = {"baselines": NO_BASELINES, "model": {"width": 8, "hidden": [64, 32]}}
    chosen = Run.of("kuairand", "Selector", select={"budget": "3%"}, **settings).load(
        Selection, "Selector"
    )

    def loss(names: list[str]) -> float:
        select = {"top_k": len(names), "keep": names}
        truth, scores = Run.of("kuairand", "Evaluator", select=select, **settings).scores(
            predictions.of_label()
        )
        return evidence.measure(scores["pre_ranker"], truth)["logloss"].value

    before, rows = loss(chosen.selected), []
    for verdict in ("too dear", "covered", "little signal"):
        fields = sorted((f for f in chosen.fields if f.verdict == verdict), key=lambda f: -f.gain)
        for field in fields[:: max(1, len(fields) // 2)][:2]:
            retrained = 1 - loss([*chosen.selected, field.name]) / before
            rows.append([field.name, verdict, f"{field.gain:.2%}", f"{retrained:.2%}"])
    print_table(["dropped field", "verdict", "stated gain", "retrained, on test rows"], rows)


def main(_: list[str]) -> None:
    if "seeds" in PARTS.value:
        over_seeds()
    if "budgets" in PARTS.value:
        data = {"candidates": mslr.files(0), "ranker_score": "ranker", "request": "query"}
        settings = {"data": data, "fields": mslr_data.FIELDS, "funnel": mslr_data.FUNNEL}
        over_budgets("MSLR", settings, [1, 2, 5, 15, 40])
        over_budgets("KuaiRand", settings_for("kuairand"), [2, 3, 6, 12, 25])
    if "reasons" in PARTS.value:
        reasons()


if __name__ == "__main__":
    app.run(main)
