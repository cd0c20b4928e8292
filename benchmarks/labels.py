"""Each of four labels in one model of `examples/kuairand_feed.yaml`, against a model of its own."""

from collections import defaultdict

from absl import app, flags

from benchmarks.common import DATA, NO_BASELINES, WORK, Run, print_table, spread
from examples.kuairand_feed import feed
from fscd.pipeline import load_config
from fscd.schemas.results import Evaluation, Quality

SEEDS = flags.DEFINE_integer("seeds", 3, "How many.")


def main(_: list[str]) -> None:
    config, path = load_config("examples/kuairand_feed.yaml"), WORK / "feed.parquet"
    WORK.mkdir(parents=True, exist_ok=True)
    feed(DATA / "kuairand").to_parquet(path, index=False)
    together, alone = defaultdict(list), defaultdict(list)
    settings = {"fields": config.fields, "select": config.select, "baselines": NO_BASELINES}

    def quality(name: str, labels: dict, seed: int) -> Quality:
        data = config.data.but(path=str(path), label=labels)
        run = Run.of(f"feed-{name}", "Evaluator", data=data, seed=seed, **settings)
        return run.load(Evaluation, "Evaluator").pre_ranker

    for seed in range(SEEDS.value):
        shared = quality("all", config.data.label, seed).labels
        for name, label in config.data.label.items():
            together[name].append(shared[name])
            alone[name].append(quality(name, {name: label}, seed))
            print(name, seed, shared[name].auc, alone[name][-1].auc, flush=True)
    print_table(
        ["Test AUC", "One model", "A model of its own", "Standard error of an AUC"],
        (
            [
                name,
                *(spread(q.auc for q in own) for own in (both, alone[name])),
                both[0].errors["auc"],
            ]
            for name, both in together.items()
        ),
    )


if __name__ == "__main__":
    app.run(main)
