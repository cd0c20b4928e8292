"""Encoded rows on disk, one Arrow file for each part of the examples, and the feed from them."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from fscd.components.io import store
from fscd.components.io.columns import lengths
from fscd.models.batch import Rows, parts_for, runs
from fscd.schemas.artifacts import Statistics
from fscd.schemas.encoding import Encoding

LABEL, WEIGHT, RANKER_SCORE = "fscd:label", "fscd:weight", "fscd:ranker_score"
USER, REQUEST = "fscd:user", "fscd:request"

_CACHED_CELLS = 2**26


def write_part(uri: str, columns: Mapping[str, pa.Array | np.ndarray]) -> None:
    table = pa.table(dict(columns))
    with store.writer(uri) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write(table)


def read_part(uri: str, names: Sequence[str]) -> dict[str, pa.Array]:
    """Those of these columns that the part has."""
    with store.reader(uri) as file:
        wanted = set(names)
        places = [i for i, name in enumerate(pa.ipc.open_file(file).schema.names) if name in wanted]
        if not places:
            return {}
        options = pa.ipc.IpcReadOptions(included_fields=places)
        batch = pa.ipc.open_file(file, options=options).get_batch(0)
    return dict(zip(batch.schema.names, batch.columns, strict=True))


def to_rows(columns: Mapping[str, pa.Array], encoding: Encoding, mean_weight: float = 1.0) -> Rows:
    """Lays out each field's own ids as a model with this encoding takes them."""
    label = columns[LABEL].to_numpy().astype(np.float32)
    placed = list(zip(encoding.fields, encoding.offsets, strict=False))
    singles = [(columns[f.name], offset) for f, offset in placed if f.kind != "multi"]
    bags = [(columns[f.name], offset) for f, offset in placed if f.kind == "multi"]

    ids = np.empty((len(singles), len(label)), np.int32)
    for own, (column, offset) in zip(ids, singles, strict=True):
        np.add(column.to_numpy(), np.int32(offset), out=own, casting="unsafe")
    sizes = np.array([lengths(column) for column, _ in bags], np.int32).reshape(-1, len(label))
    values = [column.flatten().to_numpy().astype(np.int32) + offset for column, offset in bags]
    starts = (np.cumsum(sizes) - sizes.ravel()).reshape(sizes.shape)
    bag_ids = np.concatenate([np.empty(0, np.int32), *values])[
        runs(starts.T.ravel(), sizes.T.ravel())
    ]
    weight = columns[WEIGHT].to_numpy() / mean_weight if WEIGHT in columns else np.ones(len(label))
    return Rows(ids.T.copy(), bag_ids, sizes.T.copy(), label, weight.astype(np.float32))


class Batches:
    """A `Feed` of some splits' encoded rows, for a model of any subset of the fields."""

    def __init__(self, folder: str, encoding: Encoding, *splits: str) -> None:
        described = store.load(Statistics, folder).splits
        parts = {part: rows for split in splits for part, rows in described[split].parts.items()}
        self.encoding, self.sizes = encoding, list(parts.values())
        self.uris = [f"{folder}/{part}.arrow" for part in parts]
        self._mean_weight = described["train"].mean_weight
        self._cache: dict[int, Rows] = {}
        self._room = _CACHED_CELLS

    def part(self, index: int) -> Rows:
        if index in self._cache:
            return self._cache[index]
        rows = self.load(index)
        self._room -= rows.ids.size + rows.bag_ids.size + 2 * rows.size
        if self._room >= 0:
            self._cache[index] = rows
        return rows

    def load(self, index: int) -> Rows:
        columns = read_part(self.uris[index], [*self.encoding.names, LABEL, WEIGHT])
        return to_rows(columns, self.encoding, self._mean_weight)

    def column(self, name: str, most: int) -> np.ndarray | None:
        """The first rows of a column that is not a field. None if the log has no such column."""
        parts = [read_part(uri, [name]) for uri in self.uris[: parts_for(self, most)]]
        return (
            np.concatenate([part[name].to_numpy() for part in parts])[:most] if parts[0] else None
        )
