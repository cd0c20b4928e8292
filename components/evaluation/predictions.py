"""The Evaluator's scores of some rows, beside what they are measured against."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.evaluation.evidence import Truth
from fscd.components.io import store

LISTS = "lists"
SERVED = "served"
"""The scores of the model that went on to train on the newest rows."""
FROM_THE_LOG, UNKNOWN_ITEM = "from_the_log", "unknown_item"
"""With a catalogue: the scores that the log's own item values give, and the items that it lacks."""


def of_label(number: int = 0, split: str = "test") -> str:
    """The name of the table for one of the labels. That for the test lists is `LISTS`."""
    return f"{split}-{number}"


def write(folder: str, name: str, truth: Truth, scores: Mapping[str, np.ndarray]) -> None:
    with store.writer(f"{folder}/{name}.parquet") as file:
        pq.write_table(pa.table({**truth._asdict(), **scores}), file)


def exists(folder: str, name: str) -> bool:
    return store.exists(f"{folder}/{name}.parquet")


def read(folder: str, name: str = of_label()) -> tuple[Truth, dict[str, np.ndarray]]:
    table = pq.ParquetFile(store.reader(f"{folder}/{name}.parquet")).read()
    columns = {name: table[name].to_numpy() for name in table.column_names}
    return Truth(*map(columns.pop, Truth._fields)), columns
