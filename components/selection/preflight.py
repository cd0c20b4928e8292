"""Preflight: refuses a `select` that can't be met, before any time goes into training.

Training waits for this step but takes nothing from it, so a new budget retrains nothing.
"""

from fscd.components.io import store
from fscd.components.selection.limits import Limits
from fscd.schemas.artifacts import Statistics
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
    width: int,
) -> None:
    encoding = store.load(Encoding, encoded)
    costs = price(encoding.fields, declared, pricing, width)
    Limits(select, costs, encoding, store.load(Statistics, encoded))
