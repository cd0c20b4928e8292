"""MSLR's queries in four folds, with a LambdaRank ranker's scores, and the LightGBM peers.

`FSCD_DATA/mslr` holds `fields.csv` (name, kind, side, cost, in LETOR's order) and any number of
`*.txt` files in LETOR's format. Each file's last query is dropped, since a sample cuts it short.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file

from benchmarks.common import DATA
from fscd.components.evaluation.evidence import Lists, Truth
from fscd.models import metrics
from fscd.models.estimate import units
from fscd.schemas.config.funnel import Funnel
from fscd.schemas.cost import Costs

FIELDS = f"{DATA}/mslr/fields.csv"
FOLDS = 4
FUNNEL = {"passed": 30, "shown": 10}

_TREES = {"learning_rate": 0.05, "num_leaves": 15, "min_data_in_leaf": 30, "feature_fraction": 0.7}


@functools.cache
def costs() -> Costs:
    return Costs(own=pd.read_csv(FIELDS).set_index("name").cost.to_dict(), basis="measured")


@functools.cache
def _queries() -> pd.DataFrame:
    frames = []
    for file in sorted(DATA.glob("mslr/*.txt")):
        values, grade, query = load_svmlight_file(file, query_id=True)
        frame = pd.DataFrame(values.toarray(), columns=list(costs().own))
        frames.append(
            pd.concat([frame, pd.DataFrame({"grade": grade, "query": query})], axis=1)[
                query != query[-1]
            ]
        )
    return pd.concat(frames, ignore_index=True)


class Fold(NamedTuple):
    train: pd.DataFrame
    validation: pd.DataFrame
    test: pd.DataFrame


def boost(
    fold: Fold, names: list[str], objective: str, seed: int, trees: int = 600, **more
) -> lightgbm.Booster:
    """`lambdarank` or `binary` on the grades, or `regression` on the ranker's centred scores."""

    def rows(frame: pd.DataFrame) -> lightgbm.Dataset:
        target = frame.grade > 0 if objective == "binary" else frame.grade
        if objective == "regression":
            target = frame.ranker - frame.groupby("query").ranker.transform("mean")
        return lightgbm.Dataset(
            frame[names], target, group=frame.groupby("query", sort=False).size()
        )

    settings = _TREES | {"objective": objective, "seed": seed, "verbose": -1, "num_threads": 1}
    # NDCG on a few queries is too noisy to stop on, so LambdaRank has a fixed number of trees.
    if objective == "lambdarank":
        return lightgbm.train(settings | more, rows(pd.concat(fold[:2])), 100)
    stop = lightgbm.early_stopping(30, verbose=False)
    return lightgbm.train(
        settings | more, rows(fold.train), trees, [rows(fold.validation)], callbacks=[stop]
    )


@functools.cache
def fold(number: int, tuning: bool = False) -> Fold:
    """For `tuning`, the fold's test queries are dropped, and others stand in for them."""
    frame = _queries()
    queries = np.random.default_rng(0).permutation(frame["query"].unique())
    test, rest = queries[number::FOLDS], np.delete(queries, np.s_[number::FOLDS])
    if tuning:
        test, rest = rest[1::4], np.delete(rest, np.s_[1::4])
    parts = Fold(
        *(frame[frame["query"].isin(own)] for own in (np.delete(rest, np.s_[::6]), rest[::6], test))
    )
    ranker = boost(parts, list(costs().own), "lambdarank", seed=100)
    return Fold(
        *(own.copy().assign(ranker=ranker.predict(own[list(costs().own)])) for own in parts)
    )


def by_query(frame: pd.DataFrame, score: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each query's recall of the ranker's top 10 in the top 30, and its NDCG@10."""
    query, count = frame["query"].to_numpy().astype(np.uint64), np.arange(len(frame))
    truth = Truth(frame.ranker.to_numpy(), np.ones(len(frame)), query, query, count)
    recall = Lists(truth, Funnel(**FUNNEL), 0).measure(score)["recall"]
    unit = units(query)
    ndcg = metrics.ndcg(2 ** frame.grade.to_numpy() - 1, metrics.places(score, unit), 10, unit)
    return tuple(own.value + own.influence * len(own.influence) for own in (recall, ndcg))


def peers(
    own: Fold, percents: list[int], seed: int, distilled: bool
) -> Iterator[tuple[str, int, np.ndarray]]:
    """Each peer's scores of the test rows. CEGB keeps its best trade-off on validation."""
    names, prices = list(costs().own), np.array(list(costs().own.values()))
    for title, objective in [("LambdaRank", "lambdarank"), ("distilled", "regression")][
        : 1 + distilled
    ]:

        def order(per_cost: bool, objective: str = objective, **more) -> list[str]:
            gain = boost(own, names, objective, seed, trees=150, **more).feature_importance("gain")
            return [
                names[i] for i in np.argsort(-gain / (prices if per_cost else 1), kind="stable")
            ]

        cegb = {"cegb_penalty_feature_coupled": prices.tolist()}
        tradeoffs = (0.1, 0.5, 2.0) if objective == "lambdarank" else (0.5, 3.0, 15.0)
        orders = {
            "gain per cost": [order(True)],
            "CEGB": [order(True, cegb_tradeoff=tradeoff, **cegb) for tradeoff in tradeoffs],
        }
        for method, tried in orders.items():
            for percent in percents:
                lists = {
                    tuple(sorted(costs().fill(o, None, costs().total * percent / 100)))
                    for o in tried
                }
                models = [
                    (list(kept), boost(own, list(kept), objective, seed)) for kept in sorted(lists)
                ]
                kept, model = max(
                    models,
                    key=lambda pair: by_query(
                        own.validation, pair[1].predict(own.validation[pair[0]])
                    )[0].mean(),
                )
                yield f"LightGBM, {method}, {title}", percent, model.predict(own.test[kept])
