"""The sections of the config that say where a model goes and where the pipeline runs."""

from typing import Annotated

import pydantic

from fscd.schemas.base import Record, Text, Texts

Share = Annotated[float, pydantic.Field(ge=0, le=1)]
ModelName = Annotated[str, pydantic.Field(pattern=r"^[A-Za-z0-9][\w-]*$")]


class Serving(Record):
    """The `serving` section: where versions go, and what a new one must pass."""

    path: str | None = None
    """The folder that a server watches. Without it, a run writes only to its output folder."""
    name: ModelName = "pre_ranker"
    """The model's name on the server."""
    keep: Annotated[int, pydantic.Field(ge=2)] = 5
    """How many versions, and how many rejected runs, clean-up leaves."""
    auc_margin: Share = 0.005
    """How far AUC and GAUC may fall below the live model's, beyond chance."""
    recall_margin: Share = 0.01
    """How far recall may fall below the live model's, beyond chance."""
    beat: Text | None = None
    """One of `data.scores`, such as the live two-tower's, which a model must beat to be pushed."""
    calibration_margin: pydantic.NonNegativeFloat = 0.25
    """How far predicted clicks may be from real ones, as a share, beyond chance."""
    rate_margin: Share = 0.2
    """How far a field's missing or unseen rate may rise above the live version's. Also the share
    of test rows whose item the catalogue may lack."""
    min_row_ratio: Share = 0.5
    """The fewest rows, in all and on the newest day, as a share of the live version's. Also the
    share of the live catalogue's items that a refresh must keep."""


class Catalogue(Record):
    """The `catalogue` section: an item table to build into the model."""

    path: str
    """A file, folder or glob with one row for each item."""
    id: Text
    """The item id's column, in the table and in the log."""


class Resources(Record):
    """What a Kubeflow task asks for."""

    cpu: Text | None = None
    """Cores, such as `4`."""
    memory: Text | None = None
    """Memory, such as `16G`."""
    gpus: pydantic.NonNegativeInt = 0
    """GPUs, for the steps that train."""
    gpu_type: str = "nvidia.com/gpu"
    """The GPU's resource name, or its accelerator type on Vertex AI."""
    retries: pydantic.NonNegativeInt = 0
    """How many times a failed task is tried again."""


class Volume(Record):
    """A persistent volume that every task mounts."""

    claim: str
    """The name of the PersistentVolumeClaim. User 1000 must be able to write to it."""
    mount: str
    """Where it is mounted."""


class Kubeflow(Resources):
    """The `kubeflow` section, which only `fscd compile` and `fscd submit` read."""

    steps: dict[str, Resources] = {}
    """Resources for single steps, by step name."""
    volume: Volume | None = None
    """A persistent volume that every task mounts."""
    secrets: dict[str, Texts] = {}
    """Kubernetes secrets by name, each with the keys that become environment variables."""
