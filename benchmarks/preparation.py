"""ExampleGen and Transform against stock TFX, on one simulated CSV file of 39 fields.

Each side is one first run of a pipeline under TFX's LocalDagRunner, with ML Metadata, on Beam's
FnApiRunner and with its imports done. Both learn vocabularies with a floor of 10, and 32 buckets.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

from absl import app, flags, logging
from tfx import v1 as tfx

from benchmarks.common import append_csv, criteo_like, kinds_of, print_table, timed
from fscd.pipeline import tfx_components

ROWS = flags.DEFINE_list("rows", ["100000"], "In the file.")


def stock(csv_folder: str) -> list:
    examples = tfx.components.CsvExampleGen(input_base=csv_folder)
    described = tfx.components.StatisticsGen(examples=examples.outputs["examples"])
    schema = tfx.components.SchemaGen(statistics=described.outputs["statistics"])
    transformed = tfx.components.Transform(
        examples=examples.outputs["examples"],
        schema=schema.outputs["schema"],
        preprocessing_fn="benchmarks.stock.preprocessing_fn",
    )
    return [examples, described, schema, transformed]


def ours(csv_folder: str, names: list[str], root: str) -> list:
    settings = {"data": {"path": csv_folder, "label": "label"}, "fields": kinds_of(names)}
    components = tfx_components(settings, root)
    return [components["ExampleGen"], components["Transform"]]


def seconds(build: Callable[[str], list]) -> float:
    def run() -> None:
        store = tfx.orchestration.metadata.sqlite_metadata_connection_config(f"{root}/metadata.db")
        # Naming an image spares the baseline from building a package of TFX in each step.
        options = ["--runner=FnApiRunner", "--sdk_container_image=unused"]
        pipeline = tfx.dsl.Pipeline("timed", root, store, build(root), beam_pipeline_args=options)
        tfx.orchestration.LocalDagRunner().run(pipeline)

    with tempfile.TemporaryDirectory() as root:
        return timed(run)


def row(rows: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        table = criteo_like(rows)
        append_csv(table, Path(folder, "log.csv"))
        own = seconds(lambda root: ours(folder, table.column_names, root))
        theirs = seconds(lambda _: stock(folder))
    return [f"{rows:,}", f"{own:.1f}", f"{theirs:.0f}", f"{theirs / own:.0f}"]


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.ERROR)
    print_table(["rows", "our s", "stock s", "ratio"], map(row, map(int, ROWS.value)))


if __name__ == "__main__":
    app.run(main)
