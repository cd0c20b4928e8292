"""The one way past a failed check: a person names it with a reason, which the version keeps."""

import datetime
import getpass
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from fscd.schemas.errors import InputError, RejectedError, suggestion
from fscd.schemas.results import FINITE, Check, Overruling, Release


class Overrule(NamedTuple):
    """What `--overrule` and `--reason` say."""

    checks: Sequence[str] = ()
    reason: str = ""


def failures(checks: Sequence[Check]) -> str:
    return "".join(f"\n  {c.name}: {c.detail}" for c in checks if c.passed is False)


def how_to_overrule(checks: Sequence[Check], command: str = "add") -> str:
    names = [check.name for check in checks if check.passed is False]
    flags = "".join(f" --overrule {shlex.quote(name)}" for name in names)
    return "" if FINITE in names else f"\nTo go ahead all the same: {command}{flags} --reason WHY"


def admit(release: Release, checks: Sequence[Check], overrule: Overrule) -> Release:
    """The release with a record of what was overruled. Raises if any other check failed."""
    if bool(overrule.checks) != bool(overrule.reason.strip()):
        raise InputError("--overrule and --reason go together. The version keeps both.")
    known = [check.name for check in checks if check.name != FINITE]
    failed = [check for check in checks if check.passed is False]
    if any(check.name not in overrule.checks or check.name == FINITE for check in failed):
        hints = [f"\n{n!r} is no check that can be overruled. {suggestion(n, known)}"
                 for n in overrule.checks if n not in known]  # fmt: skip
        raise RejectedError(
            f"The model was rejected, and the live one is as it was.{failures(failed)}"
            f"{''.join(hints)}{how_to_overrule(failed)}"
        )
    if not failed:
        return release
    now = datetime.datetime.now(datetime.UTC)
    record = Overruling(checks=failed, reason=overrule.reason, user=_user(), time=now)
    return release.but(overrulings=[*release.overrulings, record])


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
