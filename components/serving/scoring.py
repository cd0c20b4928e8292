"""`fscd score`: streams files through an exported model."""

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fscd.components.io import sources, store
from fscd.components.io.layout import SNIFFED
from fscd.components.io.readers import Reader
from fscd.components.io.tables import wire_blocks
from fscd.components.release import registry
from fscd.schemas.artifacts import EXTRA, Inputs
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError

_WRITERS = {"csv": pyarrow.csv.CSVWriter, "parquet": pyarrow.parquet.ParquetWriter}


def score(model: str, data: str, output: str, dialect: Dialect) -> int:
    """Writes a score for each row, in order, and returns how many.

    Whatever `dialect` doesn't set is as it was for the training files.
    """
    writer = _WRITERS.get(output.rpartition(".")[2].lower())
    if writer is None:
        raise InputError(f"-o: {output} must end in .csv or .parquet.")
    folder = registry.find_model(model)
    inputs = store.load(Inputs, f"{folder}/{EXTRA}")
    trained = inputs.dialect
    if trained.separator and trained.separator in SNIFFED:
        trained = trained.but(separator=None)
    dialect = trained.but(**dialect.model_dump(exclude_unset=True))
    files = sources.find(data, "DATA")
    if any(store.same_file(source.uri, output) for source in files):
        raise InputError(f"-o: {output} is one of the inputs. Write the scores to another file.")
    names = [field.name for field in inputs.fields]
    readers = [Reader(source, dialect, names, inputs.label) for source in files]

    # No key of a cleaned field ends in `.0`, so a file may spell any of its ids that way.
    fields = [f.but(zero_fractions=f.cleaned and f.wire == "bytes") for f in inputs.fields]
    schema = pa.schema([(name, pa.float32()) for name in inputs.outputs])
    served, rows = None, 0
    with store.replacing(output) as draft, writer(draft, schema) as scores:
        for block in wire_blocks(readers, fields, "The model's inputs"):
            # Mistakes show before this slow import.
            from fscd.components.serving.inference import Served

            served = served or Served(folder)
            table = pa.table(served.call("rank", block), schema)
            scores.write(table)
            rows += len(table)
    return rows
