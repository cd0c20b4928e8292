"""The model: embeddings, an optional gate and a network, under an objective."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import tensorflow as tf
import tensorflow_recommenders as tfrs

from fscd.models import networks
from fscd.models.batch import Batch
from fscd.models.fields.block import Columns
from fscd.models.fields.embedder import REQUEST, Embedder
from fscd.models.gate import GateLogic
from fscd.models.grid import EvenGrid, Grid
from fscd.models.objectives.calibration import Calibration
from fscd.models.objectives.objective import Objective
from fscd.schemas.artifacts import ModelSpec
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError

Only = Mapping[int, tf.Tensor]
"""For some blocks by number, the places of the fields to compute. The others count as zeros."""

_SCORING_CELLS = 2**18


class Switchboard(Protocol):
    """What stands between the embeddings and the network, as the gate does."""

    def switch(self, rows: tf.Tensor, leader: tf.Tensor | None, shared: Any, training: bool) -> Any:
        """A factor `[rows or 1, fields]`, and its penalty.

        `leader` is the first row of each row's request, whose draw holds in `shared` columns.
        """

    def prepare(self, embeddings: tf.Tensor) -> tf.Tensor:
        """What is done to embeddings in training, before they are multiplied."""


class Model(tfrs.Model):
    """Scores encoded rows. The gated model, the pre-ranker and both baselines are all `Model`s.

    Args:
        encoding: The fields.
        spec: The network, and what it learns.
        seed: Seeds the first weights.
        gate: Has a factor for each field, in the encoding's order. With one the model is there to
            judge fields. It is not saved.
        stored: For serving: the fields that a catalogue holds, which may be none.
    """

    def __init__(
        self,
        encoding: Encoding,
        spec: ModelSpec,
        seed: int = 0,
        gate: Switchboard | None = None,
        stored: frozenset[str] | None = None,
    ) -> None:
        super().__init__()
        self.encoding, self.spec, self.gate = encoding, spec, gate
        self.goal = spec.goal
        self.objective = Objective(spec.goal, selecting=gate is not None)
        builder = networks.builder_for(spec)
        grouped = spec.goal.by_request or spec.two_tower or stored is not None
        self.embedder = Embedder(
            encoding,
            spec.architecture.embedding_width,
            seed,
            grouped,
            stored or frozenset(),
            unpooled=bool(builder and builder.by_name),
            products=not (builder or spec.two_tower),
        )
        self.pack = self.embedder.pack
        self.network = networks.build(spec, encoding, self.embedder.terms, builder, seed)
        self.network.start_at(self.objective.starts)
        self.calibration = None
        if spec.goal.calibrates_order:
            self.calibration = Calibration(self.embedder.terms.get(REQUEST, []))
        self._traced = lambda known={}: known  # In a closure, Keras doesn't track the function.

    @property
    def dense_weights(self) -> list[tf.Variable]:
        """All that is learned, but for the embedding tables and the gate."""
        blocks = [weight for block in self.embedder.blocks for weight in block.dense_weights]
        return [*blocks, *self.network.trainable_variables]

    def embed(self, part: str, columns: Mapping[int, Columns], grid: Grid) -> tf.Tensor:
        """A part's embeddings side by side, from its blocks' columns."""
        blocks = self.embedder.blocks
        return _side_by_side([blocks[n](columns[n], grid) for n in self.embedder.parts[part]])

    def finish(
        self,
        partials: Mapping[str, tf.Tensor],
        user: tf.Tensor | None,
        grid: Grid,
        training: bool = False,
    ) -> tf.Tensor:
        """`[rows, heads]`, from each part's partial result and the user's embeddings."""
        outputs = self.network.finish(partials, grid, training)
        if self.calibration is None:
            return outputs
        return tf.concat([outputs, self.calibration(outputs, user, grid)], axis=1)

    def call(self, batch: Batch, training: bool = False, only: Only | None = None) -> tf.Tensor:
        """`[rows, heads]`. Given `only`, the batch holds just those fields."""
        flats, columns, grid = self.inputs_of(batch, training, only or {})
        partials = {p: self.network.partial(p, flat, columns[p]) for p, flat in flats.items()}
        return self.finish(partials, flats.get(REQUEST), grid, training)

    def inputs_of(
        self, batch: Batch, training: bool, only: Only
    ) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor | None], Grid]:
        """Each part's gated embeddings, and which columns of the network's input they are."""
        embedder, rows = self.embedder, tf.size(batch.weight)
        grid = Grid(batch.request) if embedder.grouped else EvenGrid(rows, 1)
        factors = self._factors(grid, training)
        places = {name: place for place, name in enumerate(self.encoding.names)}
        flats, columns = {}, {}
        for part, numbers in embedder.parts.items():
            pieces, own_columns, start = [], [], 0
            for number in numbers:
                block, kept = embedder.blocks[number], only.get(number)
                terms, width = block.terms, block.terms[0].width
                embeddings = block(embedder.columns(batch, number), grid, kept)
                kept = tf.range(len(terms)) if kept is None else kept
                if self.gate is not None:
                    embeddings = self.gate.prepare(embeddings) if training else embeddings
                    for fields in zip(*(term.fields for term in terms), strict=True):
                        gates = tf.gather([places[name] for name in fields], kept)
                        # A product picks the columns, since `tf.gather` has a slow gradient there.
                        picked = factors[part] @ tf.one_hot(gates, len(places), axis=0)
                        embeddings *= picked[..., None]
                pieces.append(embeddings)
                own_columns.append(
                    tf.reshape(start + width * kept[:, None] + tf.range(width), [-1])
                )
                start += width * len(terms)
            flats[part] = _side_by_side(pieces)
            columns[part] = tf.concat(own_columns, axis=0) if only else None
        return flats, columns, grid

    def _factors(self, grid: Grid, training: bool) -> dict[str, tf.Tensor]:
        """The gate's factors for each part. A user's field has one draw for a whole request."""
        if self.gate is None:
            return {}
        grouped = self.embedder.grouped and training
        shared = [field.side == "user" for field in self.encoding.fields]
        leader = grid.spread(grid.firsts) if grouped else None
        factors, penalty = self.gate.switch(grid.rows, leader, shared, training)
        if training:
            self.add_loss(penalty)
        return {
            part: tf.gather(factors, grid.firsts) if grouped and part == REQUEST else factors
            for part in self.embedder.parts
        }

    def open_fields(self) -> Only:
        """The fields that must still be computed. Most gates close early, and save their work."""
        gate = self.gate
        if not isinstance(gate, GateLogic) or not self.network.SKIPS:
            return {}
        only = {}
        for number, block in enumerate(self.embedder.blocks):
            if block.SKIPS:
                places = [gate.names.index(field.name) for field in block.fields]
                logits = tf.gather(tf.identity(gate.logits), places)
                # The best one stays, since oneDNN aborts the process on a product over no columns.
                is_open = ~tf.gather(gate.closed(), places) | (logits == tf.reduce_max(logits))
                only[number] = tf.cast(tf.where(is_open)[:, 0], tf.int32)
        return only

    def compute_loss(self, batch: Batch, training: bool = False, only: Only | None = None) -> Any:
        outputs = self(batch, training=training, only=only)
        return tf.reduce_mean(self.objective.losses(outputs, batch))

    def outputs_for(self, batch: Batch) -> np.ndarray:
        """Runs any number of rows, in batches that stay in the processor's cache."""
        rows = batch._replace(labels={})
        size = max(256, _SCORING_CELLS * rows.size // max(1, rows.cells))
        known = self._traced()
        if not known:
            known["call"] = tf.function(
                self._outputs, input_signature=[specs(rows)], autograph=False
            )
        pieces = []
        while rows.size:
            pieces.append(known["call"](rows.between(0, size)).numpy())
            rows = rows.between(size)
        return np.concatenate(pieces)

    def _outputs(self, batch: Batch) -> tf.Tensor:
        only = self.open_fields()
        return self.call(self.embedder.narrowed(batch, only), only=only)

    def user_embeddings(self, batch: Batch) -> np.ndarray:
        """`[requests, widths]`."""
        tensors = tf.nest.map_structure(tf.constant, batch._replace(per_row={}))
        columns = {n: self.embedder.columns(tensors, n) for n in self.embedder.parts[REQUEST]}
        return self.embed(REQUEST, columns, Grid(tensors.request)).numpy()

    def scores_for(self, batch: Batch) -> dict[str, np.ndarray]:
        """What the signatures would give."""
        scores = self.objective.scores(tf.constant(self.outputs_for(batch)))
        return {name: own.numpy() for name, own in scores.items()}

    def _owners(self) -> list[Any]:
        return [own for own in (self.embedder, self.network, self.calibration) if own is not None]

    def arrays(self) -> dict[str, np.ndarray]:
        """The weights by name."""
        return {name: array for own in self._owners() for name, array in own.arrays().items()}

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        """The reverse of `arrays`."""
        try:
            for owner in self._owners():
                owner.assign(arrays)
        except (KeyError, ValueError) as error:
            network = self.spec.architecture.network
            raise InputError(f"The stored weights don't fit {network}: {error}") from None


def specs(batch: Batch) -> Batch:
    """The signature of batches like this one, of any size."""
    return tf.nest.map_structure(lambda x: tf.TensorSpec([None, *x.shape[1:]], x.dtype), batch)


def _side_by_side(embeddings: list[tf.Tensor]) -> tf.Tensor:
    flats = []
    for own in embeddings:
        count = tf.shape(own)[1] if own.shape[1] is None else own.shape[1]
        flats.append(tf.reshape(own, [tf.shape(own)[0], count * own.shape[2]]))
    return tf.concat(flats, axis=1)
