"""Which field sets the `select` settings allow, and the paper's choice among them."""

from collections.abc import Collection, Sequence

from fscd.schemas.artifacts import Statistics
from fscd.schemas.cost import Costs
from fscd.schemas.encoding import Encoding
from fscd.schemas.errors import InputError, suggestion
from fscd.schemas.selection import Select


class Limits:
    """The limits on a selection. Building one refuses settings that no field set can meet."""

    def __init__(self, select: Select, costs: Costs, encoding: Encoding, statistics: Statistics):
        self.costs, self.keep, self.drop = costs, list(dict.fromkeys(select.keep)), set(select.drop)
        self.top_k, self.budget = select.top_k, select.amount(costs.total)
        for key, names in [("keep", select.keep), ("drop", select.drop)]:
            for name in names:
                if name not in costs.own:
                    why = statistics.left_out.get(name)
                    hint = f"It was left out, since {why}." if why else suggestion(name, costs.own)
                    raise InputError(f"select.{key}: {name!r} is not a field. {hint}")

        self.orderers = set()
        """The fields that can tell one request's candidates apart."""
        for field in encoding.fields:
            rates = statistics.fields[field.name].rates["train"]
            varies = field.edges or field.keys[1:] or 0 < rates.missing < 1 or 0 < rates.unseen < 1
            if varies and field.side != "user" and field.name not in self.drop:
                self.orderers.add(field.name)
        if not self.orderers:
            raise InputError(
                "No item or cross field that varies is left to select, and user fields alone give "
                "every candidate the same score. Check `fields` and select.drop."
            )
        options = [list({*self.keep, name}) for name in self.orderers]
        if not any(map(self.fits, options)):
            least = min(map(costs.of, options))
            needs = "the fields in select.keep and " * bool(self.keep) + "one item or cross field"
            if self.budget is not None and least > self.budget:
                raise InputError(
                    f"select.budget: {select.budget} buys nothing that can order candidates. It "
                    f"takes {least:.4g}, or {least / costs.total:.2%} of the total, for {needs}."
                )
            raise InputError(f"select.top_k: {self.top_k} is too few for {needs}.")

    def fits(self, names: Collection[str]) -> bool:
        return self.costs.fits(names, self.top_k, self.budget)

    def orders(self, names: Collection[str]) -> bool:
        return not self.orderers.isdisjoint(names)

    def fill(self, order: Sequence[str]) -> tuple[list[str], str | None]:
        """The first fields in `order` that fit, and the one let in to order candidates, if any."""
        allowed = [*self.keep, *(name for name in order if name not in self.drop)]
        kept = self.costs.fill(allowed, self.top_k, self.budget)
        if self.orders(kept):
            return kept, None
        best = next(n for n in allowed if n in self.orderers and self.fits([*self.keep, n]))
        return self.costs.fill([*self.keep, best, *allowed], self.top_k, self.budget), best
