"""Labels, weights and logged scores, as logs spell them."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from fscd.components.io.cells import Cells
from fscd.components.io.columns import CellError, as_text, is_list, refuse

_CLICKS = {"1", "yes", "y", "t"}
_NON_CLICKS = {"0", "-1", "no", "n", "f"}


def _spellings(column: pa.Array) -> tuple[list[str], Cells]:
    """One spelling for each distinct label: `1.0`, `+1` and `TRUE` are all `1`."""
    cells = Cells(as_text(column))
    if len(cells.values) > 100:
        raise CellError(0, "it has over 100 values, but a label has two. Check data.label.")
    texts = cells.values.fill_null("").to_pylist()
    pairs = zip(texts, cells.is_word, cells.number, strict=True)
    return [text.strip().lower() if word else f"{n + 0:g}" for text, word, n in pairs], cells


def clicks(column: pa.Array, positive: str | None) -> tuple[np.ndarray, Mapping[str, int]]:
    """Whether each row is a click, and the first row with each spelling of a non-click."""
    refuse(
        column.is_null(), column, "the label is missing. Write 0 for no click, or remove the row."
    )
    spellings, cells = _spellings(column)
    positives = _spellings(pa.array([positive]))[0] if positive else _CLICKS
    if not positive:
        unknown = np.array([s not in _CLICKS | _NON_CLICKS for s in spellings])
        advice = (
            "Mend the row, or name the label of a click in data.positive (--positive)."
            if len(set(spellings)) <= 2
            else "The column has more than two values. Mend such rows, or save grades as 0 and 1."
        )
        message = f"the label {{}} is not 0/1, -1/1, true/false or yes/no. {advice}"
        refuse(cells.by_row(unknown), column, message)
    words = cells.by_row(np.arange(len(spellings)))
    others: dict[str, int] = {}
    for index, spelling in enumerate(spellings):
        if spelling not in positives:
            plain = "0" if not positive and spelling != "-1" else spelling
            others.setdefault(plain, int((words == index).argmax()))
    return np.isin(spellings, list(positives))[words], others


def numbers(column: pa.Array, positive: bool) -> np.ndarray:
    """A column that needs a finite number in every row."""
    cells = Cells(as_text(column) if is_list(column) else column)
    values = cells.by_row(cells.number)
    bad = ~np.isfinite(values) | (positive & (values <= 0))
    refuse(bad, column, f"{{}} is not a {'positive ' * positive}number.")
    return values
