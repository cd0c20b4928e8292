"""Reads a list of fields that is kept as a spreadsheet."""

import difflib
import functools
import posixpath

import pydantic

from fscd.components.io import store
from fscd.schemas.base import explain
from fscd.schemas.config.data import Dialect
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared

_KEYS = ["name", *Declared.model_fields]


def read_fields(path: str, data: Dialect) -> dict[str, Declared]:
    """The fields in a delimited file. Extra columns, such as remarks, are skipped."""
    from fscd.components.io.delimited import Delimited

    if not store.info(path).is_file:
        raise InputError(f"fields: {path} is not a file.")
    anchors = [spelling for key in _KEYS for spelling in (key, key.title(), key.upper())]
    file = Delimited(path, lambda: store.reader(path), Dialect(encoding=data.encoding), anchors)
    header = [name.lower() for name in file.layout.names]
    _check_header(header, path)
    fields: dict[str, Declared] = {}
    beside_the_list = functools.partial(store.absolute, base=posixpath.dirname(path))
    for line, cells in file.rows():
        pairs = zip(header, map(str.strip, cells), strict=True)
        row = {key: cell for key, cell in pairs if cell and key in _KEYS}
        if not row:
            continue
        name = row.pop("name", None)
        if name is None or name in fields:
            raise InputError(
                f"{path}, line {line}: each row needs a name of its own, not {name!r}."
            )
        row |= {key: row[key].lower() for key in row.keys() & {"kind", "side", "compute", "wire"}}
        if data.decimal == ",":
            row |= {key: row[key].replace(",", ".") for key in row.keys() & {"compute", "cost"}}
        try:
            fields[name] = Declared.model_validate(row).with_paths(beside_the_list)
        except pydantic.ValidationError as error:
            raise explain(error, f"{path}, line {line}") from None
    if not fields:
        raise InputError(f"fields: {path} lists none.")
    return fields


def _check_header(header: list[str], path: str) -> None:
    if "name" not in header or any(header.count(key) > 1 for key in _KEYS):
        raise InputError(f"{path} needs a header with `name` and any of {_KEYS[1:]}, once each.")
    # Skipping a misspelt setting would change the costs without a word.
    absent = [key for key in _KEYS if key not in header]
    for name in (name for name in header if name not in _KEYS):
        first_word = name.replace("_", " ").split()[:1]
        close = difflib.get_close_matches(name, absent, 1, 0.8)
        if close := close or [key for key in absent if [key] == first_word]:
            raise InputError(
                f"{path}: the column {name!r} is not a setting. Did you mean {close[0]!r}? If it "
                "holds remarks, give it a name that is less alike."
            )
