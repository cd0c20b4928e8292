"""Errors that the user can fix, which are shown without a traceback."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """A mistake in the config or the data. The message names the place and the fix."""


class RejectedError(RuntimeError):
    """The Validator refused the model. The message lists the checks that failed."""


class RunError(RuntimeError):
    """A step failed for a reason other than its input, such as a full disk."""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quotes the first few names, and counts the rest."""
    quoted = [repr(str(name)[:60]) for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name which is not among the `known` ones."""
    known = list(known)
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = difflib.get_close_matches(name.lower(), by_lower_case, n=1)
    return (
        f"Did you mean {by_lower_case[close[0]]!r}?" if close else f"Known: {listing(known, 16)}."
    )
