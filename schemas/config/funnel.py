"""The `funnel` section: how many candidates each stage sees."""

from typing import Self

import pydantic
from pydantic import PositiveInt

from fscd.schemas.base import Record

_SHOWN, _SHOWN_IN_A_CLICK_LOG = 10, 5
_PASSED_SHARE = 0.1
_TIMED_CANDIDATES = 1000


class Funnel(Record):
    """Recall is the share of the ranker's top `shown` that is in the model's top `passed`."""

    candidates: PositiveInt | None = None
    """How many the pre-ranker scores for a request. A shorter logged list is taken for a sample of
    those, and `passed` and `shown` are scaled down with it. If omitted, lists count as whole."""
    passed: PositiveInt | None = None
    """How many it passes on. The default is a tenth of a list, and at least `shown`."""
    shown: PositiveInt | None = None
    """How many the ranker shows. The default is 10, or 5 where lists are under 30 long."""

    @pydantic.model_validator(mode="after")
    def _check_order(self) -> Self:
        sizes = [size for size in (self.candidates, self.passed, self.shown) if size]
        if sizes != sorted(sizes, reverse=True):
            raise ValueError("a funnel narrows, so it needs candidates ≥ passed ≥ shown.")
        return self

    @property
    def timed(self) -> int:
        """How many candidates a timed request has."""
        return self.candidates or _TIMED_CANDIDATES

    def sizes(self, usual_list: float) -> tuple[int, int]:
        """`passed` and `shown`, for a log whose lists are usually this long."""
        length = self.candidates or usual_list
        shown = self.shown or min(
            _SHOWN if length >= 30 else _SHOWN_IN_A_CLICK_LOG, self.passed or _SHOWN
        )
        return self.passed or max(shown, round(_PASSED_SHARE * length)), shown

    def passed_share(self, usual_list: float) -> float:
        return min(1.0, self.sizes(usual_list)[0] / (self.candidates or usual_list))
