"""The Evaluator's scores of a split's rows, beside their labels, weights and groups."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.evaluation.evidence import Truth
from fscd.components.io import store

SERVED = "served"
"""The scores of the model that went on to train on the newest rows."""
FROM_THE_LOG, UNKNOWN_ITEM = "from_the_log", "unknown_item"
"""With a catalogue: the scores that the log's own item values give, and the items that it lacks."""


def write(folder: str, split: str, truth: Truth, scores: Mapping[str, np.ndarray]) -> None:
    with store.writer(f"{folder}/{split}.parquet") as file:
        pq.write_table(pa.table({**truth._asdict(), **scores}), file)


def read(folder: str, split: str = "test") -> tuple[Truth, dict[str, np.ndarray]]:
    table = pq.ParquetFile(store.reader(f"{folder}/{split}.parquet")).read()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return Truth(*map(columns.pop, Truth._fields)), columns
