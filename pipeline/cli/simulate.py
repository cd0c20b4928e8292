"""A simulated search-ad log with a planted truth, shaped like the paper's: 246 fields."""

import datetime
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.io import store
from fscd.schemas.fields import Declared

SIGNAL = (
    "query_category", "query_intent", "user_segment", "user_click_rate", "page_type",
    "ad_id", "ad_quality", "ad_price", "ad_style", "query_ad_relevance", "user_ad_affinity",
)  # fmt: skip
"""The fields that clicks depend on. `user_segment` and `ad_style` only matter together."""

_USERS, _ADS, _DAYS = 20_000, 2_000, 10
_OTHERS = {
    ("user", "simple"): 70,
    ("user", "complex"): 28,
    ("item", "simple"): 84,
    ("cross", "complex"): 50,
}

_CONFIG = """\
# A run on a simulated search-ad log.
data:
  path: clicks.parquet
  label: click
  request: request_id
  split: {column: date}
fields: fields.csv
select: {budget: 4%}
"""


class Log(NamedTuple):
    table: pa.Table
    fields: Mapping[str, Declared]


def ad_log(requests: int = 5000, candidates: int = 16, seed: int = 0) -> Log:
    """Beside `SIGNAL` there are noisy copies of its fields, one exact but dear copy, and noise."""
    random, rows = np.random.default_rng(seed), requests * candidates
    request = np.repeat(np.arange(requests), candidates)

    def skewed(keys: int, size: int) -> np.ndarray:
        weights = 1 / (np.arange(keys) + 10)
        return random.choice(keys, size, p=weights / weights.sum())

    user, ad = skewed(_USERS, requests)[request], skewed(_ADS, rows)
    owners = {"user": (request, requests), "item": (ad, _ADS), "cross": (np.arange(rows), rows)}
    columns: dict[str, np.ndarray] = {}
    fields: dict[str, Declared] = {}

    def add(name: str, side: str, compute: str, values: np.ndarray) -> np.ndarray:
        kind = "numeric" if values.dtype.kind == "f" else "categorical"
        fields[name] = Declared.model_validate({"kind": kind, "side": side, "compute": compute})
        columns[name] = values.astype(np.float32) if kind == "numeric" else values
        return values

    def draw(side: str, keys: int = 0) -> np.ndarray:
        """A normal value or a key for each request, ad or row."""
        owner, count = owners[side]
        return (skewed(keys, count) if keys else random.normal(size=count))[owner]

    add("user_id", "user", "simple", user)
    add("user_device", "user", "simple", draw("user", 5))
    category = add("query_category", "user", "simple", draw("user", 12))
    intent = add("query_intent", "user", "complex", draw("user"))
    segment = add("user_segment", "user", "simple", draw("user", 2))
    click_rate = add("user_click_rate", "user", "complex", random.normal(size=_USERS)[user])
    page = add("page_type", "user", "simple", draw("user", 3))
    add("ad_id", "item", "simple", ad)
    quality = add("ad_quality", "item", "simple", draw("item"))
    add("ad_quality_live", "item", "complex", quality)
    price = add("ad_price", "item", "simple", np.exp(draw("item")))
    style = add("ad_style", "item", "simple", draw("item", 2))
    relevance = add("query_ad_relevance", "cross", "complex", draw("cross"))
    affinity = add("user_ad_affinity", "cross", "complex", draw("cross"))
    logit = (
        -4.4
        + np.linspace(0.6, -0.6, 12)[category]
        + 0.4 * intent
        + 0.5 * click_rate
        + np.array([0.5, 0, -0.5])[page]
        + 0.6 * quality
        - 0.4 * np.log(price)
        + 0.3 * draw("item")
        + 0.6 * np.where(segment == style, 1, -1)
        + 0.9 * relevance
        + 0.5 * affinity
    )

    echoed = {"user": click_rate, "item": quality, "cross": relevance}
    for (side, compute), count in _OTHERS.items():
        for number in range(count):
            if number % 10 == 0:
                values = echoed[side] + 2 * draw(side)
            else:
                values = draw(side, [0, 0, 4, 30, 1000][number % 5])
            add(f"{side}_{compute}_{number:02d}", side, compute, values)

    first = datetime.date(2021, 7, 1)
    days = pa.array([first + datetime.timedelta(day) for day in range(_DAYS)])
    known = {"request_id": request, "date": days.take(request * _DAYS // requests)}
    click = (random.logistic(size=rows) < logit).astype(np.int8)
    return Log(pa.table(known | {"click": click} | columns), fields)


def write(log: Log, folder: str) -> str:
    """Writes the log, its field list and a config, and returns the config's path."""
    with store.replacing(f"{folder}/clicks.parquet") as draft:
        pq.write_table(log.table, draft, use_dictionary=False)
    lines = [f"{name},{f.kind},{f.side},{f.compute}\n" for name, f in log.fields.items()]
    store.write(f"{folder}/fields.csv", "name,kind,side,compute\n" + "".join(lines))
    if not store.exists(f"{folder}/config.yaml"):  # The user may have edited it.
        store.write(f"{folder}/config.yaml", _CONFIG)
    return f"{folder}/config.yaml"
