"""A trained model arranged for serving, so that each piece of work is done once.

The user's part of the network's input is computed once for a request, and a catalogue's part once
for each item, at export. With `mlp` those are partial sums of the first layer.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from fscd.models.fields.embedder import CATALOGUE, REQUEST, ROW
from fscd.models.fields.keys import clean, lookup_table
from fscd.models.grid import EvenGrid, Grid
from fscd.models.model import Model
from fscd.models.training.warm_start import Weights
from fscd.schemas.artifacts import Inputs

Raw = Mapping[str, tf.Tensor]
"""Raw values by field: a user's for each request, and all others for each row."""


class Items(NamedTuple):
    """A catalogue: ids, and its fields' values for an unknown item and then for each id."""

    ids: Any
    batches: Iterable[Mapping[str, Any]]


class Servable(tf.Module):
    """What is saved: look-up tables and weights, and no Python."""

    def __init__(self, weights: Weights, inputs: Inputs, items: Items | None = None) -> None:
        super().__init__()
        stored = frozenset(field.name for field in inputs.fields if field.in_catalogue)
        model = Model(weights.encoding, weights.spec, stored=stored)
        model.assign(weights.arrays)
        self._model, self.inputs = lambda: model, lambda: inputs  # Closures stay out of the export.
        self._encoders = [block.encoder() for block in model.embedder.blocks]
        owners: list[Any] = [model.embedder, model.network, model.calibration]
        self._weights = [w for own in owners if own is not None for w in own.variables]
        self._item_values: dict[str, tf.Variable] = {}
        if items:
            self._item_rows = lookup_table(tf.constant(items.ids), np.arange(len(items.ids)) + 1, 0)
            self._store([tf.nest.map_structure(tf.constant, own) for own in items.batches], stored)

    def _store(self, batches: list[Raw], stored: frozenset[str]) -> None:
        """Keeps each item's partial result, and the raw values that meet the user's."""
        embedder = self._model().embedder
        if CATALOGUE in embedder.parts:
            grids = (EvenGrid(len(next(iter(raw.values()))), 1) for raw in batches)
            partials = [
                self._partial(CATALOGUE, *own)[0] for own in zip(batches, grids, strict=True)
            ]
            self._item_partials = tf.Variable(tf.concat(partials, axis=0), trainable=False)
        needed = {name for n in embedder.parts.get(ROW, ()) for name in embedder.blocks[n].inputs}
        item_id = self.inputs().item_id
        for name in sorted(needed & stored - {item_id and item_id.name}):
            values = tf.concat([raw[name] for raw in batches], axis=0)
            self._item_values[name] = tf.Variable(values, trainable=False)

    def _partial(self, part: str, raw: Raw, grid: Grid) -> tuple[tf.Tensor, tf.Tensor]:
        """A part's partial result, and the embeddings that went into it."""
        model = self._model()
        columns = {number: self._encoders[number](raw) for number in model.embedder.parts[part]}
        flat = model.embed(part, columns, grid)
        return model.network.partial(part, flat), flat

    def item_rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Each id's row in the catalogue, which is 0 for an unknown item."""
        item_id = self.inputs().item_id
        assert item_id
        return self._item_rows.lookup(clean(ids, item_id))

    def scores(self, raw: Raw, grid: Grid, rows: tf.Tensor | None = None) -> dict[str, tf.Tensor]:
        """Each score `[rows]`. Given the items' `rows`, the catalogue supplies its fields."""
        model, partials, user = self._model(), {}, None
        if rows is not None:
            raw = {**raw, **{n: tf.gather(own, rows) for n, own in self._item_values.items()}}
        for part in model.embedder.parts:
            if part == CATALOGUE and rows is not None:
                partials[part] = tf.gather(self._item_partials, rows)
            else:
                partials[part], flat = self._partial(part, raw, grid)
                user = flat if part == REQUEST else user
        return model.objective.scores(model.finish(partials, user, grid))
