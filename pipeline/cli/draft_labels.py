"""Tells for `fscd init` whether a label that isn't binary is a grade or an amount."""

from collections import Counter

import numpy as np

from fscd.components.io import sources
from fscd.components.io.blocks import blocks
from fscd.components.io.cells import Cells
from fscd.components.io.columns import as_text
from fscd.components.io.readers import open_log
from fscd.schemas.config.data import Data
from fscd.schemas.labels import Label, LabelKind

_HIGHEST_GRADE = 10
_MIN_ROWS = 10  # Fewer rows beyond two values are mistakes in a binary label.
_MOST_VALUES = 100


def with_kinds(data: Data) -> Data:
    """The settings, with a kind for each label that nothing was said of and that needs one."""
    counts = {name: Counter[float]() for name, label in data.labels.items() if _is_bare(label)}
    if not counts:
        return data
    files = sources.data_files(data.but(candidates=None))
    for block in blocks((open_log(file.source, data) for file in files), list(counts)):
        for name in counts.keys() & block.columns.keys():
            cells = Cells(as_text(block.columns[name]).drop_null())
            numbers = cells.by_row(cells.number)
            values, rows = np.unique(numbers[np.isfinite(numbers)], return_counts=True)
            if len(counts[name]) <= _MOST_VALUES:
                counts[name].update(dict(zip(values.tolist(), rows.tolist(), strict=True)))
    found = {name: Label(kind=kind) for name, own in counts.items() if (kind := _kind(own))}
    return data.but(label=data.labels | found) if found else data


def _is_bare(label: Label) -> bool:
    return not (label.positive or label.model_fields_set - {"positive"})


def _kind(counts: Counter[float]) -> LabelKind | None:
    if sum(rows for _, rows in counts.most_common()[2:]) < _MIN_ROWS or min(counts) < 0:
        return None
    is_grade = max(counts) <= _HIGHEST_GRADE and all(value % 1 == 0 for value in counts)
    return "grade" if is_grade else "amount"
