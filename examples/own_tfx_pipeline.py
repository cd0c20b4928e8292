"""Our components between stock ones, in a TFX pipeline of your own.

Usage: python own_tfx_pipeline.py CSV_FOLDER LABEL ROOT
"""

import sys

# First, since it selects the Keras that TFRS needs before TFX loads TensorFlow.
from fscd.pipeline import tfx_components

# isort: split
import tensorflow as tf
import tensorflow_transform as tft
from tfx import v1 as tfx

# Naming an image keeps the stock executors from building a package of TFX for workers.
BEAM = ["--runner=FnApiRunner", "--sdk_container_image=unused"]


def preprocessing_fn(inputs: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
    """Standardizes floats and numbers the words. Integers, such as the label, stay as they are."""
    outputs = dict(inputs)
    for name, values in inputs.items():
        if values.dtype == tf.float32:
            outputs[name] = tft.scale_to_z_score(values)
        elif values.dtype == tf.string:
            outputs[name] = tft.compute_and_apply_vocabulary(values, num_oov_buckets=1)
    return outputs


def build(csv_folder: str, label: str, root: str) -> tfx.dsl.Pipeline:
    example_gen = tfx.components.CsvExampleGen(input_base=csv_folder)
    raw = example_gen.outputs["examples"]
    raw_statistics = tfx.components.StatisticsGen(examples=raw).with_id("RawStatistics")
    schema = tfx.components.SchemaGen(statistics=raw_statistics.outputs["statistics"])
    transform = tfx.components.Transform(
        examples=raw,
        schema=schema.outputs["schema"],
        preprocessing_fn=f"{__name__}.preprocessing_fn",
        disable_statistics=True,
    )
    config = {"data": {"label": label}, "select": {"top_k": 4}}
    # The export holds the Transform's graph. Without a Transform, pass `raw` here.
    ours = tfx_components(
        config, f"{root}/fscd", examples=transform.outputs["transformed_examples"]
    )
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
        components=[example_gen, raw_statistics, schema, transform, statistics, *ours.values()],
        metadata_connection_config=tfx.orchestration.metadata.sqlite_metadata_connection_config(
            f"{root}/metadata.db"
        ),
        enable_cache=True,
        beam_pipeline_args=BEAM,
    )


if __name__ == "__main__":
    tfx.orchestration.LocalDagRunner().run(build(*sys.argv[1:]))
