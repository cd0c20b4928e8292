"""Holds a new item table to the live one, since `fscd refresh` has no log to measure it on."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fscd.components.io.weights import runnable
from fscd.components.io.wire import all_to_wire
from fscd.components.release import checks
from fscd.components.release.registry import Version
from fscd.components.serving.inference import Served
from fscd.components.serving.item_table import read_table, rebuild
from fscd.schemas.artifacts import SOURCE
from fscd.schemas.config.deployment import Serving
from fscd.schemas.results import Check

_SCORED_ITEMS = 10_000
_MIN_ITEMS = 10
_MIN_AGREEMENT = 0.8


def build_and_check(
    live: Version, table: str, out: str, network: str | None, serving: Serving
) -> list[Check]:
    """Exports the live model with this table into `out`, and returns the table's checks."""
    old = Served(live.folder)
    rebuild(
        runnable(f"{live.folder}/{SOURCE}", network),
        old.inputs,
        read_table(table, old.inputs),
        out,
    )
    new = Served(out)
    before, after = old.item_ids(), new.item_ids()
    kept = before.filter(pc.is_in(before, after))
    # A version 1 model has no record of its table, but its log tells what is usually missing.
    logged = {name: own.but(unseen=1) for name, own in live.metrics().data.rates.items()}
    usual = old.inputs.table_rates or logged
    return [
        Check(
            name="items kept",
            passed=len(kept) >= serving.min_row_ratio * len(before),
            detail=f"the table's {len(after):,} items include {len(kept):,} of the live "
            f"catalogue's {len(before):,} (serving.min_row_ratio is {serving.min_row_ratio:g})",
        ),
        *checks.rates(new.inputs.table_rates, usual, len(after), "items", serving),
        _agreement(old, new, kept.sort()[:: len(kept) // _SCORED_ITEMS + 1]),
    ]


def _agreement(old: Served, new: Served, ids: pa.Array) -> Check:
    """Values in another unit, or beside the wrong ids, put the same items in another order."""
    name, fields = "item scores", old.arguments[old.signature]
    if len(ids) < _MIN_ITEMS:
        return Check(name=name, passed=None, detail="not compared, since too few items remain")
    nothing = dict.fromkeys((field.name for field in fields), pa.nulls(len(ids), pa.string()))
    wired = all_to_wire(nothing, fields) | {fields[-1].name: ids}
    before, after = (model.call(model.signature, wired)["score"] for model in (old, new))
    if not np.ptp(before):
        return Check(name=name, passed=None, detail="not compared, since the items score alike")
    agreement = np.corrcoef(before, after)[0, 1] if np.ptp(after) else 0.0
    return Check(
        name=name,
        passed=bool(agreement >= _MIN_AGREEMENT),
        detail=f"the items' scores correlate {agreement:.2f} with their live ones, "
        f"and {_MIN_AGREEMENT} is the least",
    )
