"""A team's own vocabulary: a file of keys, perhaps with their starting embeddings."""

import codecs
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io import blocks, formats, store
from fscd.components.io.cells import exact_text
from fscd.components.io.columns import CellError, is_list, lengths, matches, refuse
from fscd.components.io.normal import normalize
from fscd.components.io.readers import Reader
from fscd.components.io.sources import Source
from fscd.components.io.tables import as_written
from fscd.components.io.wire import split, to_tensor, to_wire
from fscd.schemas.artifacts import STARTS
from fscd.schemas.config.data import Data, Dialect
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError, listing
from fscd.schemas.fields import MAX_WIDTH, Field

_KEY = "key"
_DELIMITED = re.compile(r"(?i)\.[ct]sv(\.\w+)?$")
_NUMBERS = r"^[\[{(]|^[-+\d.eE]+([\s,;|]+[-+\d.eE]+)+$"


class Given(NamedTuple):
    keys: list[str]
    starts: np.ndarray | None
    """An embedding for each id. A missing value's is zero, and an unseen one's the mean."""

    def applied(self, field: Encoded) -> Encoded:
        width = field.width if self.starts is None else self.starts.shape[1]
        return field.but(keys=self.keys, width=width)


def read(field: Field, data: Data) -> Given:
    """The field's `vocabulary`, in the file's order. What means "no value" is not a key."""
    uri, setting = str(field.vocabulary), f"fields.{field.name}.vocabulary"
    if not store.info(uri).is_file:
        raise InputError(f"{setting}: {uri} is not a file.")
    one_key = field.but(kind="categorical", weighted=False, zero_fractions=field.wire == "bytes")
    dialect = Dialect(encoding=data.encoding)
    listed = _from_lines(uri, one_key, dialect)
    keys, starts = _from_table(uri, one_key, dialect) if listed is None else (listed, None)
    if starts is not None:
        starts = starts[keys.is_valid().to_numpy(zero_copy_only=False)]
    keys = exact_text(keys.drop_null())
    if not len(keys):
        raise InputError(f"{setting}: {uri} holds no keys.")
    values, counts = pc.value_counts(keys).flatten()
    if twice := values.filter(pc.greater(counts, 1)).to_pylist():
        raise InputError(f"{setting}: {uri} has {listing(twice)} more than once. Keep one each.")
    if starts is not None:
        width = starts.shape[1]
        if field.width not in (None, width) or width > MAX_WIDTH:
            rule = f"is {field.width}" if field.width else f"can be at most {MAX_WIDTH}"
            raise InputError(f"{setting}: its embeddings have {width} values, but `width` {rule}.")
        starts = np.vstack([np.zeros(width, np.float32), starts.mean(axis=0), starts])
    return Given(keys.to_pylist(), starts)


def _from_lines(uri: str, field: Field, dialect: Dialect) -> pa.Array | None:
    """The keys of a file with one on each line. None if the file is a table."""
    kind, compression = formats.identify(uri)
    if kind != "text":
        return None
    try:
        with formats.opened(uri, compression) as file:
            text = codecs.decode(file.read(), dialect.encoding).removeprefix("\ufeff")
    except (OSError, UnicodeError) as error:
        if store.is_fault(error):
            raise
        raise InputError(f"{uri} can't be read as {dialect.encoding} text: {error}.") from None
    lines = text.split("\n")
    cells = [cell.strip(' "\r') for cell in re.split(r"[,;\t]", lines[0])]
    is_delimited = _DELIMITED.search(uri)
    # In a plain list of words, the first may happen to be `key`.
    if (is_delimited or cells[1:]) and {_KEY, field.name} & set(cells):
        return None
    if is_delimited and cells[1:]:
        raise InputError(f"{uri} needs a header that names its keys {_KEY!r} or {field.name!r}.")
    try:
        return to_wire(normalize(pa.array(lines), dialect, delimited=True), field)
    except CellError as error:
        raise InputError(f"{uri}, line {error.index + 1}: {error}") from None


def _from_table(uri: str, field: Field, dialect: Dialect) -> tuple[pa.Array, np.ndarray | None]:
    reader = Reader(Source(uri), dialect, [field.name, _KEY])
    keys, starts = [to_wire(pa.nulls(0, pa.string()), field)], []
    name, vector = "", None
    for block in blocks.in_order(reader):
        if not name:
            name, vector = _columns(block, field)
        absent = pa.nulls(len(block.rows), pa.string())
        with block.placing(name):
            keys.append(to_wire(block.columns.get(name, absent), field))
        if vector:
            with block.placing(vector.name):
                column = block.columns.get(vector.name, absent)
                starts.append(
                    to_tensor(to_wire(column, as_written(vector, column, reader)), vector)
                )
                odd = ~np.isfinite(starts[-1]).all(axis=1)
                refuse(odd, column, "every key needs an embedding of finite numbers, not {}.")
    return pa.concat_arrays(keys), np.concatenate(starts) if starts else None


def _columns(block: blocks.Block, field: Field) -> tuple[str, Field | None]:
    """The name of a table's keys, and its embeddings as a field. Other columns are skipped."""
    columns, uri = block.columns, block.reader.source.uri
    named = [name for name in (field.name, _KEY) if name in columns][:1]
    lists = [
        name
        for name, own in columns.items()
        if name not in named
        and (is_list(own) or (own.type == pa.string() and matches(own, _NUMBERS).mean() > 0.5))
    ]
    plain = named or [name for name in columns if name not in lists]
    if len(plain) != 1 or len(lists) > 1:
        raise InputError(
            f"{uri} needs one column of keys, named {_KEY!r} or {field.name!r}, and at most one of "
            f"embeddings, but has {listing(columns)}."
        )
    if not lists:
        return plain[0], None
    vector, own = Field(name=lists[0], kind="vector", wire="float", cleaned=True), columns[lists[0]]
    with block.placing(vector.name):
        sizes = lengths(split(own, as_written(vector, own, block.reader)))
    return plain[0], vector.but(length=int(np.bincount(sizes[sizes > 0], minlength=2).argmax()))


def refuse_unused(fields: Sequence[Encoded], counts: np.ndarray) -> None:
    """A vocabulary with none of a field's values is the wrong file. `counts` are of training."""
    for field, (missing, unseen, values, _) in zip(fields, counts, strict=True):
        if field.vocabulary and unseen and missing + unseen == values:
            raise InputError(
                f"fields.{field.name}.vocabulary: no training value is among the keys in "
                f"{field.vocabulary}, which are {listing(field.keys[:5])} and so on."
            )


def save_starts(given: Mapping[str, Given], out: str) -> None:
    starts = {f"embedding/{n}": own.starts for n, own in given.items() if own.starts is not None}
    if starts:
        with store.replacing(f"{out}/{STARTS}") as draft, open(draft, "wb") as file:
            np.savez(file, **starts)  # type: ignore[arg-type]
