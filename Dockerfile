# The image for Kubeflow's tasks. Its `beam` stage serves Beam's workers on Dataflow, Flink or Spark.
FROM python:3.12-slim-trixie AS base

# tfx.txt has Beam's Google Cloud packages, which a task needs to start a job on Dataflow.
# plain.txt is smaller, and also installs on Arm.
ARG LOCK=requirements/tfx.txt
COPY ${LOCK} /tmp/requirements.txt
# With GPU=1, TensorFlow gets the CUDA libraries, which take several GB.
ARG GPU=
# The image has no compiler. The three packages that have no wheel are pure Python.
RUN pip install --no-cache-dir --no-deps --only-binary :all: \
        --no-binary google-apitools,kfp-server-api,rouge-score --requirement /tmp/requirements.txt \
    && if [ -n "$GPU" ]; then pip install --no-cache-dir --only-binary :all: 'tensorflow[and-cuda]'; fi

COPY setup.py pyproject.toml README.md LICENSE /tmp/fscd/
COPY src /tmp/fscd/src
COPY schemas /tmp/fscd/schemas
COPY models /tmp/fscd/models
COPY components /tmp/fscd/components
COPY pipeline /tmp/fscd/pipeline
RUN pip install --no-cache-dir --no-deps /tmp/fscd && rm -r /tmp/fscd /tmp/requirements.txt

ENV TF_USE_LEGACY_KERAS=1 OPENBLAS_NUM_THREADS=1

# Beam's boot program writes to folders that the runner mounts for root, so this stage stays root.
FROM base AS beam
COPY --from=apache/beam_python3.12_sdk:2.79.0 /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM base
RUN useradd --create-home --uid 1000 fscd
# Kubeflow stages artifacts in these folders. Before release 2.3 it doesn't mount them itself.
RUN install --directory --owner fscd /gcs /minio /s3
USER 1000
WORKDIR /home/fscd
CMD ["fscd", "--help"]
