"""Our components between stock ones, in a TFX pipeline of your own.

Usage: python own_tfx_pipeline.py CSV_FOLDER LABEL ROOT
"""

import sys

# First, since it selects the Keras that TFRS needs before TFX loads TensorFlow.
from fscd.pipeline import tfx_components

# isort: split
from tfx import v1 as tfx

# Naming an image keeps the stock executors from building a package of TFX for workers.
BEAM = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def build(csv_folder: str, label: str, root: str) -> tfx.dsl.Pipeline:
    example_gen = tfx.components.CsvExampleGen(input_base=csv_folder)
    config = {"data": {"label": label}, "select": {"top_k": 4}}
    ours = tfx_components(config, f"{root}/fscd", examples=example_gen.outputs["examples"])
    statistics = tfx.components.StatisticsGen(examples=ours["ExampleGen"].outputs["examples"])
    folder = tfx.proto.PushDestination.Filesystem(base_directory=f"{root}/serving")
    ours["Pusher"] = tfx.components.Pusher(
        model=ours["FineTuner"].outputs["model"],
        model_blessing=ours["Validator"].outputs["blessing"],
        push_destination=tfx.proto.PushDestination(filesystem=folder),
    )
    return tfx.dsl.Pipeline(
        pipeline_name="own",
        pipeline_root=f"{root}/artifacts",
        components=[example_gen, statistics, *ours.values()],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        beam_pipeline_args=BEAM,
    )


if __name__ == "__main__":
    tfx.orchestration.LocalDagRunner().run(build(*sys.argv[1:]))
