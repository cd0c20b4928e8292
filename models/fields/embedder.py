"""All of a model's fields, as blocks."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from fscd.models.batch import Bags, Batch
from fscd.models.fields.block import Block, Columns, Setup, Source, Term
from fscd.models.fields.categorical import Categorical
from fscd.models.fields.multi import Multi
from fscd.models.fields.numeric import Numeric
from fscd.models.fields.sequence import Sequence
from fscd.models.fields.table import Tables
from fscd.models.fields.vector import Product, Vector
from fscd.schemas.encoding import Encoded, Encoding
from fscd.schemas.fields import Kind

KINDS: dict[Kind, type[Block]] = {
    "categorical": Categorical,
    "numeric": Numeric,
    "multi": Multi,
    "sequence": Sequence,
    "vector": Vector,
}

REQUEST, ROW, CATALOGUE = "request", "row", "catalogue"
"""The parts of a network's input: computed once for a request, for each row, or once an item."""


class Embedder(tf.Module):
    """Holds the blocks, each in the part of the network's input that it belongs to.

    Args:
        encoding: The fields.
        width: That of a field which has none of its own.
        seed: Seeds the first weights.
        grouped: Whether rows come by request. If not, there is nothing to compute once.
        stored: The fields that a catalogue holds.
        unpooled: Whether sequences stay as they are.
        products: Whether a user's vectors meet the candidate's.
    """

    def __init__(
        self,
        encoding: Encoding,
        width: int,
        seed: int,
        grouped: bool,
        stored: frozenset[str] = frozenset(),
        unpooled: bool = False,
        products: bool = True,
    ) -> None:
        super().__init__()
        random, self.grouped = np.random.default_rng(seed), grouped
        keyed = [field for field in encoding.fields if field.has_keys]
        self.tables = Tables({f.owner: (f.size, f.width or width) for f in keyed}, random)
        setup = Setup(self.tables, width, random, unpooled)

        alike: dict[Any, list[Encoded]] = {}
        for field in encoding.fields:
            part = grouped and (field.side == "user", field.name in stored)
            together = KINDS[field.kind].TOGETHER or field.name
            alike.setdefault((field.kind, field.width or width, part, together), []).append(field)
        self.blocks = [
            KINDS[kind](fields, setup._replace(width=own))
            for (kind, own, *_), fields in alike.items()
        ]
        if products:
            self.blocks += [Product(*pair, setup) for pair in _meeting_vectors(encoding)]

        def part_of(block: Block) -> str:
            if grouped and block.per_request:
                return REQUEST
            return CATALOGUE if stored.issuperset(block.inputs) else ROW

        parts = {
            part: tuple(i for i, block in enumerate(self.blocks) if part_of(block) == part)
            for part in (REQUEST, CATALOGUE, ROW)
        }
        self._parts = lambda: {part: numbers for part, numbers in parts.items() if numbers}

    @property
    def parts(self) -> dict[str, tuple[int, ...]]:
        """The numbers of each part's blocks. A part with none is left out."""
        return self._parts()

    @property
    def terms(self) -> dict[str, list[Term]]:
        """Each part's terms, in the order of its input."""
        return {
            part: [term for number in numbers for term in self.blocks[number].terms]
            for part, numbers in self.parts.items()
        }

    def pack(self, source: Source) -> tuple[Columns, Columns]:
        """A `Batch`'s features for each request, and for each row."""
        per_request: Columns = {}
        per_row: Columns = {}
        for number, block in enumerate(self.blocks):
            for name, column in block.pack(source).items():
                is_shared = self.grouped and block.holds_per_request(name)
                (per_request if is_shared else per_row)[f"{number}/{name}"] = column
        return per_request, per_row

    def columns(self, batch: Batch, number: int) -> Columns:
        """One block's share of a batch."""
        features, prefix = {**batch.per_request, **batch.per_row}, f"{number}/"
        return {n.removeprefix(prefix): own for n, own in features.items() if n.startswith(prefix)}

    def narrowed(self, batch: Batch, only: Mapping[int, tf.Tensor]) -> Batch:
        """A batch of tensors in which some blocks have `only` some of their fields."""

        def narrow(features: Columns) -> Columns:
            places = {name: only.get(int(name.partition("/")[0])) for name in features}
            return {
                name: own if places[name] is None else tf.gather(own, places[name], axis=1)
                for name, own in features.items()
            }

        return batch._replace(per_request=narrow(batch.per_request), per_row=narrow(batch.per_row))

    def zero_all_keys_but(self, batch: Batch) -> None:
        """A key that is never trained keeps its random start, which could pass for a signal."""
        used: dict[int, list[np.ndarray]] = {}
        for number, block in enumerate(self.blocks):
            if block.fields[0].has_keys:
                ids = self.columns(batch, number)["ids"]
                used.setdefault(block.width, []).append(
                    np.ravel(ids.values if isinstance(ids, Bags) else ids)
                )
        for width, ids in used.items():
            table = self.tables.by_width[str(width)]
            is_used = np.bincount(np.concatenate(ids), minlength=table.shape[0]) > 0
            table.assign(table.numpy() * is_used[:, None])

    def arrays(self) -> dict[str, np.ndarray]:
        dense = {name: own for block in self.blocks for name, own in block.arrays().items()}
        return self.tables.arrays() | dense

    def assign(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.tables.assign(arrays)
        for block in self.blocks:
            block.assign(arrays)


def _meeting_vectors(encoding: Encoding) -> Iterator[tuple[Encoded, Encoded]]:
    vectors = [field for field in encoding.fields if field.kind == "vector"]
    for user, other in itertools.permutations(vectors, 2):
        if user.side == "user" != other.side and user.length == other.length:
            yield user, other
