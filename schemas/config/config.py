"""The config file."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import pydantic

from fscd.schemas.base import Stored, Texts
from fscd.schemas.config.data import Data, GivenSplits
from fscd.schemas.config.deployment import Catalogue, Kubeflow, Serving
from fscd.schemas.config.learning import (
    Architecture,
    Baselines,
    FineTuning,
    Gating,
    Training,
    Vocabulary,
)
from fscd.schemas.cost import Pricing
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

    data: Data
    """The click log."""
    fields: Fields | None = None
    """The candidate fields: a CSV file, a mapping or a list of names. Inferred if omitted."""
    select: Select = Select(budget="10%")
    """How many fields to keep, or what they may cost."""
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

    @pydantic.model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.fine_tune.from_live and not self.select.frozen:
            raise ValueError("fine_tune.from_live needs a frozen field list. Set select.from.")
        has_ranker = self.data.ranker_score or (self.baselines.ranker and not self.select.frozen)
        if self.fine_tune.distill and not has_ranker:
            raise ValueError("fine_tune.distill needs baselines.ranker or data.ranker_score.")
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
        paths = {split: change(path) for split, path in data.patterns().items()}
        data = data.but(path=paths.get("all") or GivenSplits(**paths))
        if isinstance(data.columns, str):
            data = data.but(columns=change(data.columns))
        file, _, function = model.network.rpartition(":")
        if file.endswith(".py"):
            model = model.but(network=f"{change(file)}:{function}")
        return self.but(
            data=data,
            model=model,
            fields=change(self.fields) if isinstance(self.fields, str) else self.fields,
            select=self.select.but(frozen=self.select.frozen and change(self.select.frozen)),
            serving=self.serving.but(path=self.serving.path and change(self.serving.path)),
            catalogue=self.catalogue and self.catalogue.but(path=change(self.catalogue.path)),
        )
