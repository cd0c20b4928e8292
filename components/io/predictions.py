"""The Evaluator's scores of the test rows, beside their labels and weights."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.io import store

_FILE = "predictions.parquet"


def write(folder: str, columns: Mapping[str, np.ndarray]) -> None:
    with store.writer(f"{folder}/{_FILE}") as file:
        pq.write_table(pa.table(dict(columns)), file)


def read(folder: str) -> dict[str, np.ndarray]:
    table = pq.ParquetFile(store.reader(f"{folder}/{_FILE}")).read()
    return {name: table[name].to_numpy() for name in table.column_names}
