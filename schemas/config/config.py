"""The config file."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import pydantic

from fscd.schemas.base import Stored, Texts
from fscd.schemas.config.data import Data, GivenSplits
from fscd.schemas.config.deployment import Catalogue, Kubeflow, Serving
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import (
    Architecture,
    Baselines,
    FineTuning,
    Gating,
    Training,
    Vocabulary,
)
from fscd.schemas.cost import Pricing
from fscd.schemas.errors import suggestion
from fscd.schemas.fields import Declared
from fscd.schemas.selection import Select


def _by_name(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return {str(name): {} for name in value}
    return {k: v or {} for k, v in value.items()} if isinstance(value, dict) else value


Fields = Annotated[
    Annotated[str, pydantic.Tag("[file]")]
    | Annotated[dict[str, Declared], pydantic.Field(min_length=1), pydantic.Tag("[inline]")],
    pydantic.Discriminator(lambda value: "[file]" if isinstance(value, str) else "[inline]"),
    pydantic.BeforeValidator(
        _by_name, json_schema_input_type=str | list[str] | dict[str, Declared | None]
    ),
]


class Config(Stored):
    """Everything that a run needs. Paths are relative to the config file."""

    version: int = 2
    """The version of this file's format."""
    data: Data
    """The click log, the ranker's lists, or both."""
    fields: Fields | None = None
    """The candidate fields: a CSV file, a mapping or a list of names. Inferred if omitted."""
    select: Select = Select(budget="10%")
    """How many fields to keep, or what they may cost."""
    funnel: Funnel = Funnel()
    """How many candidates are scored, passed on and shown."""
    seed: Annotated[int, pydantic.Field(ge=0, lt=2**31)] = 0
    """Seeds the weights, the gates' noise and the order of rows. It doesn't move the split."""
    costs: Pricing = Pricing()
    """The cost formula's weights, and shared look-ups."""
    encoding: Vocabulary = Vocabulary()
    """How finely values are told apart."""
    model: Architecture = Architecture()
    """The network that the ranker and the pre-ranker share."""
    train: Training = Training()
    """How every model is trained."""
    gate: Gating = Gating()
    """How the gates learn."""
    fine_tune: FineTuning = FineTuning()
    """How the pre-ranker is trained on the selected fields."""
    baselines: Baselines = Baselines()
    """The models that the pre-ranker is compared with."""
    catalogue: Catalogue | None = None
    """An item table to build into the model."""
    serving: Serving = Serving()
    """Where versions go, and what a new one must pass."""
    beam: Texts = []
    """Beam's pipeline options, such as `--runner=DataflowRunner`."""
    kubeflow: Kubeflow = Kubeflow()
    """What Kubeflow's tasks ask for."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _move_recall_k(cls, value: Any) -> Any:
        """Version 1 had `baselines.recall_k`, and a config needn't state its version."""
        baselines = value.get("baselines") if isinstance(value, dict) else None
        if not isinstance(baselines, dict) or "recall_k" not in baselines:
            return value
        rest = {key: own for key, own in baselines.items() if key != "recall_k"}
        funnel = dict.fromkeys(("passed", "shown"), baselines["recall_k"])
        return {"funnel": funnel} | value | {"baselines": rest}

    @property
    def needs_a_teacher(self) -> bool:
        """Whether our all-fields ranker must score the lists, which have no score of their own."""
        return bool(self.data.candidates) and not self.data.ranker_score

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.fine_tune.from_live and not self.select.frozen:
            raise ValueError("fine_tune.from_live needs a frozen field list. Set select.from.")
        has_ranker = self.data.ranker_score or (self.baselines.ranker and not self.select.frozen)
        if self.fine_tune.distill and not has_ranker:
            raise ValueError("fine_tune.distill needs baselines.ranker or data.ranker_score.")
        if self.needs_a_teacher and not self.baselines.ranker:
            raise ValueError("data.candidates needs data.ranker_score or baselines.ranker.")
        if self.train.objective == "labels" and not self.data.labels:
            raise ValueError("train.objective: `labels` needs data.label.")
        if self.serving.beat and self.serving.beat not in self.data.scores:
            hint = suggestion(self.serving.beat, self.data.scores)
            raise ValueError(f"serving.beat must name one of data.scores. {hint}")
        if any(
            "dask" in option.lower()
            for option in self.beam
            if "=" not in option or "runner=" in option
        ):
            raise ValueError("beam: DaskRunner loses rows without an error. Use another runner.")
        return self

    def with_paths(self, change: Callable[[str], str]) -> Self:
        """A copy in which `change` has been applied to every path."""
        data, model = self.data, self.model
        data = data.but(
            path=_changed(data.path, change), candidates=_changed(data.candidates, change)
        )
        if isinstance(data.columns, str):
            data = data.but(columns=change(data.columns))
        file, _, function = model.network.rpartition(":")
        if file.endswith(".py"):
            model = model.but(network=f"{change(file)}:{function}")
        fields = change(self.fields) if isinstance(self.fields, str) else self.fields
        if isinstance(fields, dict):
            fields = {name: field.with_paths(change) for name, field in fields.items()}
        return self.but(
            data=data,
            model=model,
            fields=fields,
            select=self.select.but(frozen=self.select.frozen and change(self.select.frozen)),
            serving=self.serving.but(path=self.serving.path and change(self.serving.path)),
            catalogue=self.catalogue and self.catalogue.but(path=change(self.catalogue.path)),
        )


def _changed(path: str | GivenSplits | None, change: Callable[[str], str]) -> Any:
    if isinstance(path, GivenSplits):
        return GivenSplits(
            **{n: change(own) for n, own in path.model_dump(exclude_none=True).items()}
        )
    return path and change(path)
