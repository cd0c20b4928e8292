"""ExampleGen and Transform against stock TFX, on one simulated CSV file of 39 fields.

Both start with their imports done, run in this process on Beam's FnApiRunner, and learn
vocabularies with a floor of 10 and 32 quantile buckets.
"""

import statistics
import tempfile
import time
from pathlib import Path

from absl import app, flags, logging
from tfx import v1 as tfx
from tfx.orchestration.portable import launcher

from benchmarks.common import append_csv, criteo_like, kinds_of, print_table, timed
from fscd.components.example_gen import example_gen
from fscd.components.transform import transform
from fscd.schemas.config.data import Data
from fscd.schemas.fields import Declared

ROWS = flags.DEFINE_integer("rows", 100_000, "Rows in the file.")
STOCK = flags.DEFINE_bool("stock", True, "Whether to run the baseline.")


def stock(csv_folder: str, root: str) -> dict[str, float]:
    examples = tfx.components.CsvExampleGen(input_base=csv_folder)
    described = tfx.components.StatisticsGen(examples=examples.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics=described.outputs["statistics"])
    transformed = tfx.components.Transform(
        examples=examples.outputs["examples"],
        schema=schema.outputs["schema"],
        preprocessing_fn="benchmarks.stock.preprocessing_fn",
    )
    seconds, launch = {}, launcher.Launcher.launch

    def timed_launch(self):
        started = time.perf_counter()
        launch(self)
        seconds[self._pipeline_node.node_info.id] = time.perf_counter() - started

    launcher.Launcher.launch = timed_launch
    pipeline = tfx.dsl.Pipeline(
        pipeline_name="stock",
        pipeline_root=root,
        components=[examples, described, schema, transformed],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        # Naming an image spares the baseline from building a package of TFX in each step.
        beam_pipeline_args=["--runner=FnApiRunner", "--sdk_container_image=unused"],
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
    return seconds


def ours(csv_folder: str, names: list[str]) -> tuple[float, float]:
    fields = {name: Declared(**said) for name, said in kinds_of(names).items()}
    with tempfile.TemporaryDirectory() as out:
        return (
            timed(lambda: example_gen.run(f"{out}/a", Data(path=csv_folder, label="label"))),
            timed(lambda: transform.run(f"{out}/a", f"{out}/b", fields)),
        )


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as root:
        table = criteo_like(ROWS.value)
        append_csv(table, Path(folder, "log.csv"))
        runs = [ours(folder, table.column_names) for _ in range(3)]
        own = dict(
            zip(
                ["ExampleGen", "Transform"],
                map(statistics.median, zip(*runs, strict=True)),
                strict=True,
            )
        )
        theirs = stock(folder, root) if STOCK.value else {}
    rows = [(f"stock {step}", seconds) for step, seconds in theirs.items()]
    print_table(
        ["step", "seconds"], rows + [(f"our {step}", seconds) for step, seconds in own.items()]
    )
    print(f"\n{sum(theirs.values()) / sum(own.values()):.1f} times as fast")


if __name__ == "__main__":
    app.run(main)
