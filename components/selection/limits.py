"""Which field sets the `select` settings allow."""

from collections.abc import Collection
from typing import Literal

from fscd.components.selection.latency import Clock
from fscd.schemas.artifacts import Statistics
from fscd.schemas.config.learning import Architecture
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError, suggestion
from fscd.schemas.selection import Select


class Limits:
    """The limits on a selection. Building one refuses settings that no field set can meet.

    Attributes:
        ordering: The fields that can tell one request's candidates apart.
        network: The one for which time is counted: a small one if `model` leaves that open.
    """

    def __init__(
        self,
        select: Select,
        costs: Costs,
        encoding: Encoding,
        statistics: Statistics,
        clock: Clock,
        architecture: Architecture,
    ) -> None:
        self.costs, self.keep, self.drop = costs, list(dict.fromkeys(select.keep)), set(select.drop)
        self.top_k, self.budget = select.top_k, select.amount(costs.total)
        self.latency_ms, self.clock = select.latency_ms, clock
        for key, names in [("keep", select.keep), ("drop", select.drop)]:
            for name in names:
                if name not in costs.own:
                    why = statistics.left_out.get(name)
                    hint = f"It was left out, since {why}." if why else suggestion(name, costs.own)
                    raise InputError(f"select.{key}: {name!r} is not a field. {hint}")

        self.ordering = set()
        for field in encoding.fields:
            rates = statistics.fields[field.name].rates["train"]
            varies = field.edges[field.interpolated :] or field.keys[1:] or field.kind == "vector"
            varies = varies or 0 < rates.missing < 1 or 0 < rates.unseen < 1
            if varies and (field.side != "user" or field.candidate) and field.name not in self.drop:
                self.ordering.add(field.name)
        if not self.ordering:
            raise InputError(
                "No item or cross field that varies is left to select, and user fields alone give "
                "every candidate the same score. Check `fields` and select.drop."
            )
        options = [{*self.keep, name} for name in sorted(self.ordering)]
        for network in architecture.sizes()[-2:]:
            self.network = network
            if any(map(self.fits, options)):
                return
        raise InputError(self._refusal(select, options))

    def _refusal(self, select: Select, options: list[set[str]]) -> str:
        needs = "the fields in select.keep and " * bool(self.keep) + "one item or cross field"
        options = [names for names in options if self.broken_by(names) != "top_k"]
        if not options:
            return f"select.top_k: {self.top_k} is too few for {needs}."
        if within := [names for names in options if self.broken_by(names) == "latency"]:
            least = min(map(self.milliseconds, within))
            return (
                f"select.latency: {select.latency} is too little for {self.costs.candidates:,} "
                f"candidates. It takes {least + 0.005:.2f}ms to fetch and score {needs}."
            )
        least = min(map(self.costs.of, options))
        return (
            f"select.budget: {select.budget} buys nothing that can order candidates. It takes "
            f"{least:.4g}, or {least / self.costs.total:.2%} of the total, for {needs}."
        )

    def milliseconds(self, names: Collection[str]) -> float:
        return self.clock.total_ms(names, self.network)

    def broken_by(self, names: Collection[str]) -> Literal["top_k", "budget", "latency"] | None:
        """The first limit that these fields are past."""
        if self.top_k and len(names) > self.top_k:
            return "top_k"
        if self.budget is not None and self.costs.of(names) > self.budget:
            return "budget"
        if self.latency_ms and self.milliseconds(names) > self.latency_ms:
            return "latency"
        return None

    def fits(self, names: Collection[str]) -> bool:
        return self.broken_by(names) is None

    def orders(self, names: Collection[str]) -> bool:
        return not self.ordering.isdisjoint(names)

    def allows(self, names: Collection[str]) -> bool:
        """Whether these fields could be the selection."""
        is_forced = set(self.keep) <= set(names) and self.drop.isdisjoint(names)
        return is_forced and self.orders(names) and self.fits(names)
