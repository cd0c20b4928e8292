"""Encoded rows on disk: Arrow files beside each part of the examples.

`<part>.arrow` has a row for each candidate. With `data.request`, `<part>.requests.arrow` has a row
for each request, and holds the columns that never vary within one.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa

from fscd.components.io import store

WEIGHT, RANKER_SCORE = "fscd:weight", "fscd:ranker_score"
USER, REQUEST = "fscd:user", "fscd:request"
"""Hashes, of which 0 stands for none."""

_SIZE = "fscd:size"


def label_column(name: str) -> str:
    """Float32, with NaN in a row that lacks the label."""
    return f"fscd:label:{name}"


def score_column(title: str) -> str:
    """For one of `data.scores`."""
    return f"fscd:score:{title}"


def write(
    stem: str, columns: Mapping[str, pa.Array | np.ndarray], constant: Collection[str] = ()
) -> None:
    """Writes a part whose requests' rows stand together. `constant` columns are stored once."""
    table = pa.table(dict(columns))
    if REQUEST in columns:
        request = table[REQUEST].to_numpy()
        firsts = np.flatnonzero((np.diff(request, prepend=np.uint64(0)) != 0) | (request == 0))
        once = table.select(list(constant)).take(firsts)
        sizes = pa.array(np.diff(firsts, append=len(request)))
        _write(f"{stem}.requests.arrow", pa.table([sizes, *once.columns], [_SIZE, *constant]))
        table = table.drop_columns(list(constant))
    _write(f"{stem}.arrow", table)


def _write(uri: str, table: pa.Table) -> None:
    with store.writer(uri) as file, pa.ipc.new_file(file, table.schema) as writer:
        writer.write(table.combine_chunks())


def _read(uri: str, names: Collection[str]) -> dict[str, pa.Array]:
    with store.reader(uri) as file:
        wanted = set(names)
        places = [i for i, name in enumerate(pa.ipc.open_file(file).schema.names) if name in wanted]
        if not places:
            return {}
        options = pa.ipc.IpcReadOptions(included_fields=places)
        batch = pa.ipc.open_file(file, options=options).get_batch(0)
    return dict(zip(batch.schema.names, batch.columns, strict=True))


class Part:
    """Those of some columns that a part has.

    Attributes:
        sizes: Each request's rows, or None if the log has no requests.
    """

    def __init__(self, stem: str, names: Collection[str]) -> None:
        self._rows, self._requests, self.sizes = _read(f"{stem}.arrow", names), {}, None
        if store.exists(f"{stem}.requests.arrow"):
            self._requests = _read(f"{stem}.requests.arrow", [*names, _SIZE])
            self.sizes = self._requests.pop(_SIZE).to_numpy()

    def __contains__(self, name: str) -> bool:
        return name in self._rows or name in self._requests

    def __getitem__(self, name: str) -> pa.Array:
        """A column with a value for each row."""
        if name in self._rows or self.sizes is None:
            return self._rows[name]
        return self._requests[name].take(np.repeat(np.arange(len(self.sizes)), self.sizes))

    def per_request(self, name: str) -> pa.Array:
        """A column with the value of each request's first row."""
        if self.sizes is None:
            return self._rows[name]
        if name in self._requests:
            return self._requests[name]
        return self._rows[name].take(np.cumsum(self.sizes) - self.sizes)
