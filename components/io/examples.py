"""The Examples artifact: `Split-<name>/*.parquet`, with list-typed columns, as TFX reads them.

Lists that come beside a click log are in `Lists-<name>/`, with the same columns.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.io import store
from fscd.components.io.columns import as_lists, as_scalars, is_coded, joined
from fscd.schemas.artifacts import Examples, Split

TIME = "fscd:time"
"""With a split by time: the earliest time of a row's request, in seconds if times are dates."""


def all_splits(examples: Examples, name: str | None = None) -> list[Split]:
    """The log's splits and those of lists beside it, so each row once. Or only those of a name."""
    both = [examples.splits, examples.lists][: len(examples.data.origins)]
    return [split for splits in both for own, split in splits.items() if name in (None, own)]


def count_rows(examples: Examples, name: str | None = None) -> int:
    return sum(split.rows for split in all_splits(examples, name))


def write_part(uri: str, columns: Mapping[str, pa.Array]) -> None:
    table = pa.table({name: as_lists(column) for name, column in columns.items()})
    coded = [f"{name}.list.element" for name, column in columns.items() if is_coded(column)]
    with store.writer(uri) as file:
        # Without Arrow's own schema, other readers get a coded column as plain text.
        pq.write_table(
            table,
            file,
            write_statistics=False,
            use_dictionary=coded,
            compression="lz4",
            store_schema=False,
        )


def read_part(
    uri: str, examples: Examples, names: Sequence[str], may_be_coded: Collection[str] = ()
) -> dict[str, pa.Array]:
    """Some columns, in the readers' normal form. Some may stay coded, if they are stored so."""
    with store.reader(uri) as file:
        meta, coded = pq.read_metadata(file), []
        for place in range(meta.num_columns if may_be_coded else 0):
            stored = meta.row_group(0).column(place)
            name = stored.path_in_schema.removesuffix(".list.element")
            coded += [place] * (stored.has_dictionary_page and name in may_be_coded)
        parquet = pq.ParquetFile(file, metadata=meta, read_dictionary=coded)
        table = parquet.read(list(dict.fromkeys(names)), use_threads=False)
    columns = {}
    for name in names:
        lists = joined(table.column(name))
        plain = name == TIME or examples.columns[name].longest <= 1
        columns[name] = as_scalars(lists) if plain else lists
    return columns


def read_split(
    folder: str, split: str, names: Sequence[str], most: int, lists: bool = False
) -> Iterator[dict[str, pa.Array]]:
    """The first rows of a split of the log, or of the `lists`, part by part."""
    examples = store.load(Examples, folder)
    for part, rows in (examples.lists if lists else examples.splits)[split].parts.items():
        if most > 0:
            columns = read_part(f"{folder}/{part}.parquet", examples, names)
            yield {name: column[:most] for name, column in columns.items()}
        most -= rows
