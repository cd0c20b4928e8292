"""A simulated search-ad funnel with a planted truth.

Each request has some hundreds of candidates. A ranker that knows the true click probability, but
for a little noise, shows its best ten, and only those can be clicked. It never shows an ad that is
out of stock or out of reach, so the click log says next to nothing of the fields that tell so.
"""

import datetime
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fscd.components.io import store
from fscd.schemas.fields import Declared

SIGNAL = (
    "user_segment", "query_intent", "ad_id", "ad_quality", "ad_price", "ad_style", "ad_in_stock",
    "query_ad_relevance", "user_ad_affinity", "user_ad_distance",
)  # fmt: skip
"""The fields that the ranker's order depends on. Three more user fields move whole requests."""

SHOWN = 10

_USERS, _ADS, _DAYS = 20_000, 2_000, 10

_CONFIG = """\
# A run on a simulated search-ad funnel.
data:
  path: clicks.parquet
  label: click
  candidates: candidates.parquet
  request: request_id
  ranker_score: ranker_score
  split: {{column: date}}
fields: fields.csv
funnel: {{candidates: {candidates}, passed: {passed}, shown: {shown}}}
select: {{budget: 20%}}
"""


class Funnel(NamedTuple):
    clicks: pa.Table
    """The rows that were shown, for all requests."""
    lists: pa.Table
    """All candidates, for a sample of the requests."""
    fields: Mapping[str, Declared]
    candidates: int


class _World:
    """Draws columns that have a value for each request, for each ad or for each row."""

    def __init__(self, requests: int, candidates: int, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.request = np.arange(requests).repeat(candidates)
        # Popular ads come up more often, but at most once in a request.
        chances = self.random.gumbel(size=(requests, _ADS)) - np.log(np.arange(_ADS) + 100)
        self.ad = np.argpartition(-chances, candidates - 1)[:, :candidates].ravel()
        self._owners = {"user": self.request, "item": self.ad, "cross": np.arange(len(self.ad))}
        self.columns: dict[str, np.ndarray] = {}
        self.fields: dict[str, Declared] = {}

    def draw(self, side: str, keys: int = 0) -> np.ndarray:
        """Normal values, or skewed keys."""
        owner = self._owners[side]
        if not keys:
            return self.random.standard_normal(owner.max() + 1, np.float32)[owner]
        weights = 1 / (np.arange(keys) + 10)
        return self.random.choice(keys, owner.max() + 1, p=weights / weights.sum()).astype(
            np.int32
        )[owner]

    def add(self, name: str, side: str, compute: str, values: np.ndarray) -> np.ndarray:
        kind = "numeric" if values.dtype.kind == "f" else "categorical"
        self.fields[name] = Declared.model_validate(
            {"kind": kind, "side": side, "compute": compute}
        )
        self.columns[name] = values
        return values


def _logit(world: _World) -> tuple[np.ndarray, np.ndarray]:
    """The true log odds of a click, and the rows that the ranker rules out."""
    add, draw = world.add, world.draw
    add("user_id", "user", "simple", draw("user", _USERS))
    category = add("query_category", "user", "simple", draw("user", 12))
    intent = add("query_intent", "user", "complex", draw("user"))
    segment = add("user_segment", "user", "simple", draw("user", 2))
    click_rate = add("user_click_rate", "user", "complex", draw("user"))
    page = add("page_type", "user", "simple", draw("user", 3))
    add("ad_id", "item", "simple", world.ad)
    quality = add("ad_quality", "item", "simple", draw("item"))
    add("ad_quality_live", "item", "complex", quality)
    price = add("ad_price", "item", "simple", np.exp(draw("item")))
    style = add("ad_style", "item", "simple", draw("item", 2))
    in_stock = add("ad_in_stock", "cross", "simple", (draw("cross") > -0.6).astype(np.int32))
    relevance = add("query_ad_relevance", "cross", "complex", draw("cross"))
    affinity = add("user_ad_affinity", "cross", "complex", draw("cross"))
    distance = add("user_ad_distance", "cross", "simple", 10 * np.exp(draw("cross")))
    level = np.linspace(0.6, -0.6, 12)[category] + 0.5 * click_rate + np.array([0.5, 0, -0.5])[page]
    order = (
        0.6 * quality
        - 0.4 * (1 + np.tanh(intent)) * np.log(price)
        + 0.3 * draw("item")
        + 0.5 * np.where(segment == style, 1, -1)
        + 0.9 * relevance
        + 0.5 * affinity
    )
    return level + order - 4.6, (in_stock == 0) | (distance > 20)


def funnel(
    requests: int = 5000,
    logged: int = 800,
    candidates: int = 200,
    others: int = 45,
    hidden: float = 0.5,
    seed: int = 0,
) -> Funnel:
    """Beside `SIGNAL` there are `others`: noisy copies of its fields, and plain noise.

    The lists of `logged` of the requests are kept. `hidden` is the spread of a part of the log odds
    that only the ranker can know, as if it had read the ad's text.
    """
    world, random = _World(requests, candidates, seed), np.random.default_rng(seed + 1)
    logit, is_out = _logit(world)
    logit += hidden * np.random.default_rng(seed + 2).normal(size=len(logit))
    echoed = {"user": "user_click_rate", "item": "ad_quality", "cross": "query_ad_relevance"}
    for number in range(others):
        side = ("user", "item", "user", "item", "cross")[number % 5]
        compute = "complex" if side == "cross" or number % 15 == 0 else "simple"
        values = world.draw(side, (0, 0, 4, 30, 1000, 0, 0)[number % 7])
        if number % 7 == 0:
            values = world.columns[echoed[side]] + 2 * values
        world.add(f"{side}_{number:02d}", side, compute, values)

    score = 1 / (1 + np.exp(8 * is_out - logit - 0.15 * random.normal(size=len(logit))))
    best = np.argsort(-score.reshape(requests, -1))[:, :SHOWN]
    shown = (best + candidates * np.arange(requests)[:, None]).ravel()
    days = pa.array([datetime.date(2021, 7, 1) + datetime.timedelta(day) for day in range(_DAYS)])
    known = {"request_id": world.request, "date": days.take(world.request * _DAYS // requests)}
    table = pa.table(known | {"ranker_score": score} | world.columns)
    click = (random.logistic(size=len(shown)) < logit[shown]).astype(np.int8)
    sampled = np.isin(world.request, np.linspace(0, requests - 1, logged).round())
    clicks = table.take(shown).append_column("click", [click])
    return Funnel(clicks, table.filter(sampled), world.fields, candidates)


def write(simulated: Funnel, folder: str) -> str:
    """Writes the logs, their field list and a config, and returns the config's path."""
    for name, table in [("clicks", simulated.clicks), ("candidates", simulated.lists)]:
        with store.replacing(f"{folder}/{name}.parquet") as draft:
            pq.write_table(table, draft, use_dictionary=False)
    lines = [f"{name},{f.kind},{f.side},{f.compute}\n" for name, f in simulated.fields.items()]
    store.write(f"{folder}/fields.csv", "name,kind,side,compute\n" + "".join(lines))
    config, sizes = f"{folder}/config.yaml", simulated.candidates
    if not store.exists(config):  # The user may have edited it.
        store.write(
            config, _CONFIG.format(candidates=sizes, passed=max(SHOWN, sizes // 10), shown=SHOWN)
        )
    return config
