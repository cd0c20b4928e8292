r"""The one rule that turns text into a field's values, in training and in every signature.

1. The text is trimmed of ASCII white space.
2. In a `multi` field it is split at the delimiter, or as a list in brackets, and each value is
   trimmed in turn.
3. A value loses its weight (`t3:0.7`) or its zero fraction (`1003.0`), if the log had those.
4. What is then empty, or a null marker, is missing.

Arrow and TensorFlow both use RE2, so they share these patterns.
"""

import re

from fscd.schemas.fields import Field

Rewrite = tuple[str, str]
"""A pattern, and what replaces each of its matches."""

NULLS = (r"\N", r"\\N", "NULL", "null", "(null)", "[NULL]", "<null>", "NaN", "nan", "<NA>", "NaT")
"""What Hive, Spark, SQL clients and pandas write for a null. It is missing in every column."""

MAYBE_NULLS = ("None", "NONE", "none", "Null", "NA", "na", "N/A", "n/a", "#N/A", "#n/a", "?", "-")
"""Missing among numbers. Among words they may be real values, as `NA` is Namibia."""

BRACKETED = r"(?s)^(?:\[|\{|(?:WrappedArray|ArraySeq|ArrayBuffer|List)?\()(.*)[\]})]$"
WEIGHT = r"\s*(:|=|->|\x03)\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
ONLY_THE_WEIGHT = (r"(?s)^.*(?::|=|->|\x03)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)$", r"\1")
ZERO_FRACTION = r"^(0|-?[1-9]\d*)\.0*$"

BETWEEN = "\x1f"
"""Stands between the values of a list in brackets once `unbracketing` is done."""


def unbracketing(field: Field) -> list[Rewrite]:
    """Turns `['a, b', 'c']`, as Python, NumPy, JSON, Spark or PostgreSQL write it, into values."""
    marks = r"\s" if field.delimiter == " " else re.escape(field.delimiter or ",")
    quoted = r"""u?'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)\""""
    return [
        (BRACKETED, r"\1"),
        (r"np\.\w+\(([^()]*)\)", r"\1"),
        (rf"\s*(?:{quoted}|([^{marks}]+))[^{marks}]*[{marks}]?", rf"\1\2\3{BETWEEN}"),
    ]


def rewrites(field: Field) -> list[Rewrite]:
    """What is done to each of a field's values after trimming."""
    return [(WEIGHT, "")] * field.weighted + [(ZERO_FRACTION, r"\1")] * field.zero_fractions


def markers(field: Field) -> list[str]:
    """All the text that means "no value" in a field."""
    return ["", *field.missing, *(NULLS if field.cleaned else ())]
