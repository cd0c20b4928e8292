"""Labels, weights and logged scores, as logs spell them."""

import numpy as np
import pyarrow as pa

from fscd.components.io.cells import Cells
from fscd.components.io.columns import CellError, as_text, flags, is_list, refuse
from fscd.schemas.labels import Label

_CLICKS = {"1", "yes", "y", "t"}
_NON_CLICKS = {"0", "-1", "no", "n", "f"}
_MAX_SPELLINGS = 100
MAX_GRADE = 100
_LARGEST_AMOUNT = float(np.finfo(np.float32).max)
_KINDS = "give it the kind grade or amount, or count values from `at_least` up as 1"


def read(column: pa.Array, label: Label, optional: bool) -> tuple[pa.Array, dict[str, int]]:
    """A label's values, and the first row with each spelling of a binary label's 0.

    If it is `optional`, a row may lack it, and is then null.
    """
    if not optional:
        message = "the label is missing. Write 0 for no click, or remove the row."
        refuse(column.is_null(), column, message)
    cells = Cells(as_text(column) if is_list(column) else column)
    others: dict[str, int] = {}
    if label.kind == "binary" and label.at_least is None:
        values, others = _clicks(column, label.positive, optional)
    else:
        values = cells.by_row(cells.number)
        absent = ~cells.by_row(cells.present & ~(cells.is_marker & optional))
        refuse(~np.isfinite(values) & ~absent, column, "the label {} is not a number.")
        values = _of_numbers(values, column, label)
    absent = np.isnan(values)
    typed = values if label.kind == "amount" else np.where(absent, 0, values).astype(np.int64)
    return pa.array(typed, mask=absent if absent.any() else None), others


def _of_numbers(values: np.ndarray, column: pa.Array, label: Label) -> np.ndarray:
    if label.at_least is not None:
        # A stored float32 such as 0.7 is a little less than the 0.7 in the config.
        least = np.float32(label.at_least) if column.type == pa.float32() else label.at_least
        return np.where(np.isnan(values), np.nan, values >= least)
    if label.kind == "grade":
        odd = (values < 0) | (values > MAX_GRADE) | (values % 1 > 0)
        rule = f"a whole number from 0 to {MAX_GRADE}. Mend the row, or make the label an amount"
    else:
        odd = (values < 0) | (values > _LARGEST_AMOUNT)
        rule = "a number from 0 up that fits a float32. Mend the row"
    refuse(odd, column, f"the {label.kind} {{}} is not {rule}.")
    return values


def _spellings(cells: Cells) -> list[str]:
    """One spelling for each distinct label: `1.0`, `+1` and `TRUE` are all `1`."""
    pairs = zip(cells.values.fill_null("").to_pylist(), cells.is_word, cells.number, strict=True)
    return [text.strip().lower() if word else f"{n + 0:g}" for text, word, n in pairs]


def _clicks(
    column: pa.Array, positive: list[str], optional: bool
) -> tuple[np.ndarray, dict[str, int]]:
    cells = Cells(as_text(column))
    if len(cells.values) > _MAX_SPELLINGS:
        raise CellError(
            0,
            f"it has over {_MAX_SPELLINGS} values, but a binary label has two. Check data.label, "
            f"or {_KINDS}.",
        )
    spellings = np.array(_spellings(cells))
    positives = _spellings(Cells(pa.array(positive))) if positive else list(_CLICKS)
    is_click = np.isin(spellings, positives)
    present = flags(cells.values.is_valid()) & ~(cells.is_marker & optional & (not positive))
    if not positive:
        advice = (
            "Mend the row, or name the label of a click in data.positive (--positive)."
            if len(set(spellings[present])) <= 2
            else f"The column has more than two values. Mend such rows, or {_KINDS}."
        )
        unknown = present & ~is_click & ~np.isin(spellings, list(_NON_CLICKS))
        message = f"the label {{}} is not 0/1, -1/1, true/false or yes/no. {advice}"
        refuse(cells.by_row(unknown), column, message)
    others: dict[str, int] = {}
    for index in np.flatnonzero(present & ~is_click):
        plain = "0" if not positive and spellings[index] != "-1" else str(spellings[index])
        others.setdefault(plain, cells.first_row(int(index)))
    return cells.by_row(np.where(present, is_click, np.nan)), others


def weights(column: pa.Array) -> pa.Array:
    values = _numbers(column)[0]
    refuse(~np.isfinite(values) | (values <= 0), column, "{} is not a positive number.")
    return pa.array(values)


def scores(column: pa.Array, optional: bool) -> pa.Array:
    """A model's logged scores, on any scale. If they are `optional`, a row may have none."""
    values, absent = _numbers(column)
    if not optional:
        message = "the score is missing or NaN. Every row needs one: mend it, or remove the row."
        refuse(absent, column, message)
    refuse(~np.isfinite(values) & ~absent, column, "the score {} is not a finite number.")
    return pa.array(values, mask=absent if absent.any() else None)


def _numbers(column: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, and whether the row has no value."""
    cells = Cells(as_text(column) if is_list(column) else column)
    return cells.by_row(cells.number), cells.by_row(~cells.present | cells.is_marker)
