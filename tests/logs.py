"""Small simulated logs with planted truths."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq


def clicks(random, logit):
    return (random.logistic(size=len(logit)) < logit).astype(np.int64)


def planted(seed=0, rows=20_000):
    """`cheap` and `twin` are equal, `dear` matters, and `left` and `right` matter only together."""
    random = np.random.default_rng(seed)
    cheap, dear = random.integers(0, 8, rows), random.normal(size=rows)
    left, right = random.integers(0, 2, (2, rows))
    logit = -1.5 + 0.3 * (cheap - 3.5) + dear + np.where(left == right, 0.8, -0.8)
    columns = {"cheap": cheap, "twin": cheap, "dear": dear, "left": left, "right": right}
    columns["noise_id"] = random.integers(0, 2000, rows)
    columns |= {f"noise_{i}": random.integers(0, 10, rows) for i in range(6)}
    return pa.table(columns | {"click": clicks(random, logit)})


PLANTED_TRUTH = {"cheap", "dear", "left", "right"}
PLANTED_FIELDS = {
    "cheap": {"kind": "categorical", "side": "item"},
    "twin": {"kind": "categorical", "side": "item", "compute": "complex"},
    "dear": {"kind": "numeric", "side": "cross", "compute": "complex"},
    "left": {"kind": "categorical", "side": "user"},
    "right": {"kind": "categorical", "side": "item"},
    "noise_id": {"kind": "categorical", "side": "user"},
    **{f"noise_{i}": {"kind": "categorical", "side": "item"} for i in range(6)},
}


def planted_settings(folder, seed=0, rows=20_000, **more):
    pq.write_table(planted(seed, rows), folder / "planted.parquet")
    return {
        "data": {"path": str(folder / "planted.parquet"), "label": "click"},
        "fields": PLANTED_FIELDS,
        "select": {"top_k": 4},
        "encoding": {"min_count": 3},
        "model": {"width": 8, "hidden": [128, 64]},
        "baselines": {"ranker": False, "two_tower": False},
        "seed": seed,
    } | more


def items():
    """40 items. `a7` has no price."""
    random = np.random.default_rng(7)
    return pa.table(
        {
            "item_id": [f"a{i}" for i in range(40)],
            "price": pa.array(random.uniform(1, 50, 40).round(2), mask=np.arange(40) == 7),
            "tags": [
                random.choice(list("pqrstu"), i % 4, replace=False).tolist() for i in range(40)
            ],
        }
    )


def shop(requests=1200, seed=0):
    """Requests of 8 candidates, with every kind of field on every side."""
    random, rows = np.random.default_rng(seed), requests * 8
    request = np.repeat(np.arange(requests), 8)
    age = random.uniform(18, 70, requests).round()[request]
    country = random.choice(["NA", "DE", "007", None], requests)[request]
    history = [random.integers(0, 6, random.integers(0, 4)).tolist() for _ in range(requests)]
    shown = items().take(random.integers(0, 40, rows))
    bid, match = random.uniform(0, 2, rows), random.integers(0, 5, rows)
    logit = (
        -1.5
        + (age - 44) / 25
        + 0.7 * (country == "NA")
        + 0.6 * np.array([3 in history[r] for r in request])
        - (shown["price"].fill_null(25).to_numpy() - 25) / 20
        + 0.5 * np.array(["p" in tags for tags in shown["tags"].to_pylist()])
        + 0.8 * (bid - 1)
        + 0.5 * (match - 2)
    )
    return pa.table(
        {
            "request": request,
            "click": clicks(random, logit),
            "age": age,
            "country": pa.array(country, pa.string()),
            "history": [history[r] for r in request],
            **dict(zip(shown.column_names, shown.columns, strict=True)),
            "bid": bid,
            "query.match": match,
            "noise": random.normal(size=rows),
        }
    )


SHOP_FIELDS = {
    "age": {"kind": "numeric", "side": "user"},
    "country": {"kind": "categorical", "side": "user"},
    "history": {"kind": "multi", "side": "user"},
    "item_id": {"kind": "categorical", "side": "item"},
    "price": {"kind": "numeric", "side": "item"},
    "tags": {"kind": "multi", "side": "item"},
    "bid": {"kind": "numeric", "side": "item"},
    "query.match": {"kind": "categorical", "side": "cross"},
    "noise": {"kind": "numeric", "side": "cross"},
}


def shop_settings(folder, **more):
    pq.write_table(shop(), folder / "shop.parquet")
    pq.write_table(items(), folder / "items.parquet")
    return {
        "data": {"path": str(folder / "shop.parquet"), "label": "click", "request": "request"},
        "fields": SHOP_FIELDS,
        "select": {"top_k": 8, "drop": ["noise"], "method": "gates"},
        "catalogue": {"path": str(folder / "items.parquet"), "id": "item_id"},
        "baselines": {"recall_k": 2},
    } | more


def day(number, rows=3000):
    """One day of a log that drifts: the base rate moves, and new ads replace old ones."""
    random = np.random.default_rng(number)
    ad, quality = random.integers(3 * number, 3 * number + 60, rows), random.normal(size=rows)
    place = random.integers(0, 4, rows)
    logit = -1 + 0.02 * number + np.sin(ad) + quality + 0.3 * place
    columns = {"ad_id": ad, "quality": quality, "place": place, "noise": random.normal(size=rows)}
    return pa.table(columns | {"click": clicks(random, logit)})


def write_day(folder, number, table=None):
    (folder / f"date=2027-01-{number:02d}").mkdir(parents=True, exist_ok=True)
    table = day(number) if table is None else table
    pq.write_table(table, folder / f"date=2027-01-{number:02d}" / "part.parquet")
