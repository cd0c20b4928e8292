"""Preflight: refuses limits that can't be met and a network that can't work, before any training.

Training waits for this step but takes nothing from it, so a new budget retrains nothing.
"""

from fscd.components.io import store
from fscd.components.selection.latency import Clock
from fscd.components.selection.limits import Limits
from fscd.schemas.artifacts import ModelSpec, Statistics
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.config.learning import Architecture, Training
from fscd.schemas.cost import Pricing, price
from fscd.schemas.encoding import Encoding
from fscd.schemas.fields import Declared
from fscd.schemas.selection import Select


def run(
    encoded: str,
    out: str,
    select: Select,
    declared: dict[str, Declared],
    pricing: Pricing,
    stored: list[str],
    architecture: Architecture,
    training: Training,
    funnel: Funnel,
) -> None:
    encoding, statistics = store.load(Encoding, encoded), store.load(Statistics, encoded)
    costs = price(encoding.fields, declared, pricing, architecture.embedding_width, funnel.timed)
    clock = Clock(costs, encoding, stored)
    limits = Limits(select, costs, encoding, statistics, clock, architecture)
    if architecture.is_own:
        from fscd.models.model import Model

        # The pre-ranker will have fewer fields, and may have more heads, than the gated model.
        spec = ModelSpec(architecture=architecture, goal=statistics.goal(training, funnel))
        for names in (encoding.names, [*limits.keep, min(limits.ordering), *encoding.names[:1]]):
            Model(encoding.only(names), spec)
