"""Pairs a sequence with the column whose keys it shares, as declared or as its values show."""

from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.cells import Cells, exact_text
from fscd.components.io.columns import values_of
from fscd.components.transform import sides
from fscd.components.transform.reading import Log, wired
from fscd.components.transform.sample import Sample
from fscd.schemas.encoding import Encoded
from fscd.schemas.errors import InputError
from fscd.schemas.fields import Declared, Field

_SHARED = ("wire", "width", "vocabulary")
_MIN_KEYS = 30  # Fewer values, such as small codes, may coincide by chance.


def with_key_columns(declared: Mapping[str, Declared]) -> dict[str, Declared]:
    """The declared fields, and the columns whose keys they share even if those are no fields.

    A wire type, a width or a vocabulary holds for all that share the keys, whichever declares it.
    So a frozen selection has it even if it kept only the sequence.
    """
    found = dict(declared)
    for column in dict.fromkeys(said.keys for said in declared.values() if said.keys):
        names = [name for name, said in declared.items() if said.keys == column]
        missing = [marker for name in names for marker in declared[name].missing]
        owner = declared.get(column, Declared(missing=missing))
        if owner.kind not in (None, "categorical") or owner.side == "user" or owner.keys:
            raise InputError(
                f"fields.{names[0]}.keys: {column!r} must be the candidate's id, and so a "
                "categorical field on the item or cross side."
            )
        found[column] = owner.but(kind="categorical")
        for key in _SHARED:
            told = {n: value for n in [column, *names] if (value := getattr(found[n], key))}
            if len(set(told.values())) > 1:
                raise InputError(
                    f"fields: those that share the keys of {column!r} need one {key}, but got "
                    f"{told}. Give it once."
                )
            for name in [column, *names]:
                found[name] = found[name].but(**{key: next(iter(told.values()), None)})
    return found


def paired(field: Field, column: Field) -> Field:
    """A list field as a sequence of the column's values."""
    missing = list(dict.fromkeys([*field.missing, *column.missing]))
    return field.but(kind="sequence", keys_of=column.name, wire=column.wire, missing=missing)


def sharing(field: Encoded, learned: Mapping[str, Encoded]) -> Encoded:
    """A field with the keys that it shares, if any."""
    if not field.keys_of:
        return field
    owner = learned[field.keys_of]
    # Unless the column is a field too, callers send it as an item's, whichever run chose it.
    candidate = owner.bare().but(side="item")
    return field.but(keys=owner.keys, width=owner.width, candidate=candidate)


def infer(fields: Sequence[Field], log: Log) -> list[Field]:
    """The fields, with each of a user's lists of some column's ids made a sequence."""
    data = log.examples.data
    user = sides.keys(data, inferring=True).get("user")
    lists = [field for field in fields if field.kind == "multi" and not field.weighted]
    columns = [field for field in fields if field.kind == "categorical"]
    if not (user and lists and columns):
        return list(fields)
    sample = Sample(log.folder, log.examples, [user, *(field.name for field in lists + columns)])
    values = wired(sample.train, lists + columns, data)
    evidence = sides.examine(sample.train[user], values)
    if evidence.repeats < sides.MIN_REPEATS:
        return list(fields)
    keys = {name: exact_text(values_of(own).drop_null()) for name, own in values.items()}
    columns = [column for column in columns if column.name in evidence.varying]
    found = {}
    for field in (field for field in lists if field.name not in evidence.varying):
        fitting = [own for own in columns if _same_ids(keys[field.name], keys[own.name], own)]
        fitting = [own for own in fitting if own.name == data.item] or fitting
        if len(fitting) == 1:
            found[field.name] = paired(field, fitting[0])
    return [found.get(field.name, field) for field in fields]


def _same_ids(listed: pa.Array, own: pa.Array, column: Field) -> bool:
    """Whether most values of each are among the other's, and the column's type holds them all."""
    distinct, own_distinct = listed.unique(), own.unique()
    return (
        min(len(distinct), len(own_distinct)) >= _MIN_KEYS
        and 2 * pc.is_in(own, distinct).true_count > len(own)
        and 2 * pc.is_in(listed, own_distinct).true_count > len(listed)
        and (column.wire == "bytes" or bool(Cells(distinct).is_whole.all()))
    )
