"""Tells from a sample of a column whether it holds lists, and how those are written."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.columns import flags, lengths, marks_in, matches, trimmed
from fscd.schemas import spelling

DELIMITERS = "\x02|,;^\x03\t "
"""In the order in which they are tried. Hive writes ^B between a list's values, and ^C within."""

MARKED_NUMBER = (
    r"^[-+]?(\d+,\d+|\d{1,3}(,\d{2,3})*,\d{3}(\.\d+)?|\d{1,3}((\.\d{3})+,\d+|( \d{3})+([.,]\d+)?))$"
)
"""A number with a decimal comma or with thousands separators, which may look like a list."""

_NEVER_IN_WORDS = "\x02|\x03"
_INTERVAL = r"^(\([^'\"]*\]|\[[^'\"(]*\))$"  # Such as (0, 10], which `pandas.cut` gives.
_PADS = ("0", "-1", "<pad>", "<PAD>", "[PAD]")


def within_brackets(text: pa.Array) -> str | None:
    """What separates the values, if the cells are lists in brackets."""
    if 2 * (is_bracketed := matches(text, spelling.BRACKETED)).sum() <= len(text):
        return None
    if matches(text, _INTERVAL).any():
        return None
    text = text.filter(is_bracketed)
    unquoted = pc.replace_substring_regex(text, r"""'[^']*'|"[^"]*\"""", "x")
    if matches(unquoted, r".[\[{]").any():  # These are nested, or are values such as `[a]|[b]`.
        return None
    if marks := marks_in(unquoted, ",;|"):
        return marks[0]
    # A word in round brackets, such as `(none)`, is no list. NumPy prints no commas.
    return None if matches(text, r"^\(").any() else " " if marks_in(unquoted, " \n") else ","


def delimiter_of(text: pa.Array) -> str | None:
    """The delimiter, if the cells are lists and not phrases such as `New York`.

    The values of lists recombine: most also stand alone, or at another place in another cell.
    Since the words of phrases do so too, spaces only count between ids, or where the
    combinations outnumber the words.
    """
    cells = text.unique()
    present = marks_in(cells, DELIMITERS)
    for mark in (mark for mark in DELIMITERS if mark in present):
        if mark in _NEVER_IN_WORDS:
            return mark
        if matches(cells.filter(pc.match_substring(cells, mark)), MARKED_NUMBER).all():
            continue
        if matches(cells, _INTERVAL).any():
            break
        pieces = pc.split_pattern(cells, mark)
        sizes, values = lengths(pieces), trimmed(pieces.flatten())
        if has_weights(values):
            values = pc.replace_substring_regex(values, spelling.WEIGHT, "")
        coded = values.dictionary_encode()
        ids, distinct = coded.indices.to_numpy(), len(coded.dictionary)
        place = np.arange(len(ids)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        place[np.repeat(sizes == 1, sizes)] = -1
        somewhere = np.zeros(distinct, int)
        somewhere[ids] = place
        moves = np.bincount(ids, place != somewhere[ids], distinct) > 0
        are_ids = matches(coded.dictionary, r"^\S*\d\S*$").all()
        if mark == " " and not are_ids and len(cells) < 2 * distinct:
            continue
        # Ids that are many may never recur in a sample, but then the lengths tell.
        if moves[ids[place >= 0]].mean() > 0.5 or (are_ids and len(np.unique(sizes)) > 2):
            return mark
        if sizes.min() > 2 and matches(coded.dictionary, r"^[-+]?[\d.]+([eE][-+]?\d+)?$").all():
            return mark
    return None


def has_weights(values: pa.Array) -> bool:
    """Whether the values are `id:weight`. Whole numbers may be ids too, as in `genre:12`."""
    if not len(values) or not matches(values, f".{spelling.WEIGHT}").all():
        return False
    return bool(matches(values, r"\.\d+([eE][-+]?\d+)?$|(->|\x03)\s*\d+$").any())


def padding(lists: pa.Array) -> str | None:
    """The value that fills lists of text up to one length, if any.

    Unlike a real id it stands only at one end of each list, and there it repeats.
    """
    sizes, values = lengths(lists), lists.flatten()
    row = np.repeat(np.arange(len(sizes)), sizes)
    same_row = row[1:] == row[:-1]
    for pad in _PADS:
        is_pad = flags(pc.equal(values, pad))
        before, after = is_pad[:-1][same_row], is_pad[1:][same_row]
        at_one_end = not (before & ~after).any() or not (~before & after).any()
        one_length = len(np.unique(sizes[sizes > 0])) == 1
        if at_one_end and (before & after).any() and (one_length or (before != after).any()):
            return pad
    return None
