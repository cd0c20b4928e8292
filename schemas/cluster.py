"""This process's place among the training workers."""

import os

import pydantic

from fscd.schemas.base import Record, explain


class _Task(pydantic.BaseModel):
    type: str = "chief"
    index: int = 0


class _TfConfig(pydantic.BaseModel):
    cluster: dict[str, list[str]] = {}
    task: _Task = _Task()


class Cluster(Record):
    """What `TF_CONFIG` says. The chief, or else the first worker, has rank 0."""

    size: int = 1
    rank: int = 0

    @classmethod
    def from_environment(cls) -> "Cluster":
        try:
            told = _TfConfig.model_validate_json(os.environ.get("TF_CONFIG") or "{}")
        except pydantic.ValidationError as error:
            raise explain(error, "TF_CONFIG") from None
        chiefs, workers = (len(told.cluster.get(role, [])) for role in ("chief", "worker"))
        rank = chiefs + told.task.index if told.task.type == "worker" else 0
        return cls(size=max(1, chiefs + workers), rank=rank)
