"""Gives each field a figure for what it adds to the kept ones, and a verdict in words."""

from collections.abc import Mapping
from typing import Any

from fscd.components.selection.choice import Choice
from fscd.components.selection.search import FieldSet
from fscd.components.selection.worth import Effects
from fscd.schemas.errors import listing

NOTABLE = 1e-3
"""A smaller share of the loss is not worth a word."""

_SIGMAS = 3
_LIMITS = {"top_k": "select.top_k", "budget": "the budget", "latency": "the latency"}


class Reasons:
    """A shortlisted field is judged as the search judged it, and any other by `residual` gains."""

    def __init__(
        self,
        choice: Choice,
        chosen: FieldSet,
        alone: Mapping[str, tuple[float, bool]],
        residual: Mapping[str, tuple[float, bool]],
    ) -> None:
        self._choice, self._chosen, self._alone, self._residual = choice, chosen, alone, residual
        self._effects = Effects(choice.estimates, chosen)
        self._stand_ins = {n: choice.stand_ins(self._effects, chosen, n) for n in sorted(chosen)}
        self._loss = self._effects.loss

    def _gain(self, name: str) -> tuple[float | None, bool]:
        """The share of the loss that a field saves, and whether that is notable and no chance."""
        if name in self._choice.search.candidates:
            saved, error, _ = self._effects.worth(name)
            is_real = saved > _SIGMAS * error
        elif name in self._residual:
            saved, is_real = self._residual[name]
        else:
            return None, False
        saved = max(0.0, saved)
        share = saved / (self._loss.value + saved * (name in self._chosen))
        return round(share, 6), is_real and share > NOTABLE

    def of(self, name: str) -> dict[str, Any]:
        """The keys of a `Ranked` that give the verdict."""
        limits, (gain, is_notable) = self._choice.limits, self._gain(name)
        if name in self._chosen:
            counts = self._choice.counts(name, self._effects.worth(name))
            others = self._stand_ins[name] if counts else None
            verdict = "forced in" if name in limits.keep else "kept"
            reason = "in select.keep" if name in limits.keep else _kept(others)
            found = {"verdict": verdict, "reason": reason, "firm": others == []}
            return found | {"gain": gain, "stand_ins": others or []}
        limit = limits.broken_by(self._chosen | {name})
        replaces = [kept for kept, others in self._stand_ins.items() if name in others]
        alone, tells = self._alone.get(name, (0.0, False))
        if name in limits.drop:
            verdict, reason = "forced out", "in select.drop"
        elif is_notable:
            verdict = "too dear"
            why = (
                f"{_LIMITS[limit]} has no room for it"
                if limit
                else "that is too little to change the list for"
            )
            reason = f"it would cut the loss by about {gain:.1%}, but {why}"
        elif replaces:
            verdict, reason = "covered", f"covered by {', '.join(replaces)}"
        elif tells and alone > NOTABLE * self._loss.value:
            verdict = "covered"
            reason = "it tells something alone, but little beside the kept fields"
        else:
            verdict, reason = "little signal", "little signal"
        return {"verdict": verdict, "reason": reason, "gain": gain, "limit": limit}


def _kept(stand_ins: list[str] | None) -> str:
    if stand_ins is None:
        return "kept, though it adds little"
    return f"kept; {listing(stand_ins, 3)} could stand in" if stand_ins else "kept, and firm"
