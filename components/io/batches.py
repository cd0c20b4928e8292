"""Transform's output as feeds of batches, for a model of any subset of the fields."""

import functools
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from fscd.components.io import parts, store
from fscd.components.io.columns import is_list, lengths
from fscd.components.io.examples import TIME
from fscd.components.io.parts import Part
from fscd.models import metrics
from fscd.models.batch import Bags, Batch, Column
from fscd.models.fields.block import Columns, Source
from fscd.models.model import Model
from fscd.models.training.feed import parts_for
from fscd.schemas.artifacts import Statistics
from fscd.schemas.encoding import Encoding, candidate_column, match_column, weights_column
from fscd.schemas.labels import ORDER, RANK, Goal

Rows = Literal["log", "lists"]

_CACHED_CELLS = 2**26
_SCALE_ROWS = 200_000
_NORMAL_POINTS = np.linspace(-3.7, 3.7, 1481)


class Layout(NamedTuple):
    """Stands in for a model, to read rows with their labels and no features."""

    encoding: Encoding
    goal: Goal

    def pack(self, source: Source) -> tuple[Columns, Columns]:
        return {}, {}


class Prepared:
    """Transform's folder.

    Args:
        folder: Where it is.
        teacher: The Baselines' folder, if our own ranker scored the lists.
    """

    def __init__(self, folder: str, teacher: str | None = None) -> None:
        self.folder, self.statistics = folder, store.load(Statistics, folder)
        self._scores = f"{teacher}/scores" if teacher else folder

    @functools.cached_property
    def encoding(self) -> Encoding:
        return store.load(Encoding, self.folder)

    def parts(self, rows: Rows, *splits: str) -> dict[str, int]:
        described = self.statistics.lists if rows == "lists" else self.statistics.splits
        return {part: size for split in splits for part, size in described[split].parts.items()}

    def feed(
        self, model: Model | Layout, rows: Rows, *splits: str, ordered: bool = True
    ) -> "Batches":
        """The log comes with its labels, and the lists, if `ordered`, with the ranker's order."""
        return Batches(self, model, rows, self.parts(rows, *splits), ordered)

    def ranker_scores(self, part: str) -> np.ndarray:
        return Part(f"{self._scores}/{part}", [parts.RANKER_SCORE])[parts.RANKER_SCORE].to_numpy()

    def columns(
        self, rows: Rows, split: str, names: Sequence[str], most: int
    ) -> dict[str, np.ndarray]:
        """Those of some plain columns that there are, for the first whole requests of a split."""
        sizes = self.parts(rows, split)
        stems = list(sizes)[: parts_for(list(sizes.values()), most)]
        found = [Part(f"{self.folder}/{stem}", names) for stem in stems]
        count = sum(sizes[stem] for stem in stems)
        if count > most and found[0].sizes is not None:
            ends = np.cumsum(np.concatenate([part.sizes for part in found]))
            most = ends[max(0, int(np.searchsorted(ends, most, side="right")) - 1)]
        return {
            name: np.concatenate([part[name].to_numpy() for part in found])[:most]
            for name in names
            if name in found[0]
        }

    @functools.cached_property
    def on_normal_scale(self) -> Callable[[np.ndarray], np.ndarray]:
        """A rising function after which the ranker's scores are normal, with variance 1 in a list.

        So a probability, its logit and any other rising function of it teach the same model.
        """
        sizes = self.parts("lists", "train")
        stems = list(sizes)[: parts_for(list(sizes.values()), _SCALE_ROWS)]
        scores = np.concatenate([self.ranker_scores(stem) for stem in stems])
        shares = [NormalDist().cdf(point) for point in _NORMAL_POINTS]
        quantiles = np.quantile(scores, shares, method="inverted_cdf")
        values, tie = np.unique(quantiles, return_inverse=True)
        density = np.exp(-(_NORMAL_POINTS**2) / 2)
        points = np.bincount(tie, density * _NORMAL_POINTS) / np.bincount(tie, density)
        lists = np.concatenate([Part(f"{self.folder}/{s}", []).sizes for s in stems])
        normal, request = np.interp(scores, values, points), np.arange(len(lists)).repeat(lists)
        spread = np.std(normal - (np.bincount(request, normal) / lists)[request])
        return lambda own: np.interp(own, values, points / (spread or 1))


class Batches:
    """A `Feed` of some parts. It keeps as many in memory as fit its allowance."""

    def __init__(
        self,
        prepared: Prepared,
        model: Model | Layout,
        rows: Rows,
        sizes: dict[str, int],
        ordered: bool,
    ) -> None:
        self.prepared, self.stems, self.sizes = prepared, list(sizes), list(sizes.values())
        self._model, self._rows, self._ordered = model, rows, ordered
        self._cache: dict[int, Batch] = {}
        self._room = _CACHED_CELLS

    def part(self, index: int) -> Batch:
        if index in self._cache:
            return self._cache[index]
        batch = self.load(index)
        self._room -= batch.cells
        if self._room >= 0:
            self._cache[index] = batch
        return batch

    def load(self, index: int) -> Batch:
        model, size, stem = self._model, self.sizes[index], self.stems[index]
        labels = [label.name for label in model.goal.labels] if self._rows == "log" else []
        others = (weights_column, candidate_column, match_column)
        names = [own for name in model.encoding.names for own in (name, *(f(name) for f in others))]
        names += [*map(parts.label_column, labels), parts.WEIGHT]
        part = Part(f"{self.prepared.folder}/{stem}", names)
        sizes = part.sizes if model.goal.by_request else None
        request = np.arange(size) if sizes is None else np.arange(len(sizes)).repeat(sizes)

        def source(name: str, per_request: bool) -> Column:
            return _column(
                part.per_request(name) if per_request and sizes is not None else part[name]
            )

        targets = {name: part[parts.label_column(name)].to_numpy() for name in labels}
        weight = np.ones(size)
        if self._rows == "log" and parts.WEIGHT in part:
            weight = (
                part[parts.WEIGHT].to_numpy() / self.prepared.statistics.splits["train"].mean_weight
            )
        if self._rows == "lists" and self._ordered:
            scores = self.prepared.ranker_scores(stem)
            ahead, tied = metrics.places(scores, request)
            rank = (ahead + tied / 2) / np.bincount(request)[request]
            targets = {ORDER: self.prepared.on_normal_scale(scores), RANK: rank}
        return Batch(
            *model.pack(source),
            {name: own.astype(np.float32) for name, own in targets.items()},
            weight.astype(np.float32),
            request.astype(np.int32),
        )

    def times(self, index: int) -> np.ndarray | None:
        """Each row's time, with a split by time."""
        part = Part(f"{self.prepared.folder}/{self.stems[index]}", [TIME])
        return part[TIME].to_numpy() if TIME in part else None


def _column(array: pa.Array) -> Column:
    if pa.types.is_fixed_size_list(array.type):
        return array.flatten().to_numpy().reshape(len(array), -1)
    if is_list(array):
        return Bags(array.flatten().to_numpy(), lengths(array).astype(np.int32)[:, None])
    return array.to_numpy()
