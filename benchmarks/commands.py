"""The wall time of each command and API call, start-up included, and of a daily run."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
from absl import app

from benchmarks.common import DATA, print_table, settings_for, timed

BIN = Path(sys.executable).parent
CALLS = {
    "run(data=frame), 13,000 rows": "import pandas; "
    "run({'data': {'label': 'Y'}}, 'api', data=pandas.read_csv(sys.argv[1]))",
    "load_config and Result.load": "load_config('full.yaml'); Result.load('full')",
    "tfx_pipeline": "tfx_pipeline('full.yaml', 'full')",
    "kfp_pipeline": "kfp_pipeline('full.yaml', 'fscd')",
    "tfx_components": "tfx_components('full.yaml', 'own')",
    "Gate": "from fscd.models import Gate; Gate({'a': 1})",
}


def main(_: list[str]) -> None:
    small, large = DATA / "raw/coupon.csv.gz", DATA / "kuairand/impressions.parquet"
    commands = {
        "--help": ["--help"],
        "run, with a misspelt key": ["run", "wrong.yaml"],
        "demo": ["demo"],
        "init, 13,000 rows of 25": ["init", small, "--label", "Y", "-o", "small.yaml"],
        "init, KuaiRand": ["init", large, "--label", "is_click", "-o", "large.yaml"],
        "run, 13,000 rows of 25": ["run", "small.yaml", "--output", "small"],
        "run, KuaiRand": ["run", "full.yaml", "--output", "full"],
        "run, KuaiRand, unchanged": ["run", "full.yaml", "--output", "full"],
        "compare, KuaiRand, two budgets": ["compare", "full.yaml", "3%", "6%", "--output", "full"],
        "run, KuaiRand, daily": ["run", "daily.yaml", "--output", "daily"],
        "run, KuaiRand, daily with a catalogue": ["run", "items.yaml", "--output", "items"],
        "refresh": ["refresh", "items/serving", "items.parquet"],
        "run, 13,000 rows, under kfp": ["run", "small.yaml", "--output", "kfp", "--runner", "kfp"],
        "score, 13,000 rows": ["score", "small", small, "-o", "scores.csv"],
        "score, KuaiRand": ["score", "full", large, "-o", "scores.csv"],
        "push": ["push", "full", "--to", "pushed"],
        "rollback": ["rollback", "items/serving"],
        "compile": ["compile", "full.yaml", "--image", "fscd", "-o", "pipeline.yaml"],
    }
    lines = {f"fscd {name}": [BIN / "fscd", *arguments] for name, arguments in commands.items()}
    for name, call in CALLS.items():
        lines[name] = [
            BIN / "python",
            "-c",
            f"import sys; from fscd.pipeline import *; {call}",
            small,
        ]
    frozen = {"select": {"from": "full/selection.json"}}
    configs = {
        "wrong": {"select": {"topk": 1}},
        "full": {"select": {"top_k": 12}},
        "daily": frozen,
        "items": frozen | {"catalogue": {"path": "items.parquet", "id": "video_id"}},
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, own in configs.items():
            Path(folder, f"{name}.yaml").write_text(json.dumps(settings_for("kuairand") | own))
        pd.read_parquet(large).drop_duplicates("video_id").to_parquet(f"{folder}/items.parquet")

        def measure(name: str) -> tuple[str, str]:
            check = "misspelt" not in name
            seconds = timed(
                lambda: subprocess.run(lines[name], cwd=folder, capture_output=True, check=check)
            )
            return name, f"{seconds:.1f}"

        print_table(["command", "seconds"], map(measure, lines))
        full, daily = (
            json.loads(Path(folder, run, "metrics.json").read_text()) for run in ("full", "daily")
        )
    steps = [sum(run["seconds"].values()) for run in (full, daily)]
    print(f"\nSteps take {steps[0]:.1f} s in a full run and {steps[1]:.1f} s in a daily one.")
    print(
        {
            model: {key: full[model][key] for key in ("auc", "gauc")}
            for model in ("pre_ranker", "ranker", "two_tower")
        }
    )


if __name__ == "__main__":
    app.run(main)
