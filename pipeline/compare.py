"""Trains a pre-ranker for each of several budgets, from one gated model, and publishes none."""

from collections.abc import Sequence

import pydantic

from fscd.components.io import store
from fscd.pipeline.cache.plan import plan
from fscd.pipeline.cache.workspace import Workspace
from fscd.pipeline.runners.execute import execute
from fscd.schemas.artifacts import EXTRA, SAVED_MODEL, Inputs
from fscd.schemas.base import Record, Stored, explain
from fscd.schemas.config.config import Config
from fscd.schemas.errors import InputError
from fscd.schemas.results import Evaluation
from fscd.schemas.selection import Select, Selection, setting_for


class Row(Record):
    budget: str
    fields: list[str]
    cost: float
    share: float
    """Of the total cost."""
    fetch_ms: float
    setting: str
    """The `select` that gives this very model."""
    evaluation: Evaluation


class Comparison(Stored):
    FILE = "comparison.json"

    rows: list[Row]


def select_for(budget: str, config: Config) -> Select:
    """`15ms` is a latency, `top_k=12` a number of fields, and anything else a budget."""
    if config.select.frozen:
        raise InputError("select.from fixes the fields, so there are no budgets to compare.")
    key, _, value = budget.rpartition("=")
    key = key or ("latency" if budget.endswith("ms") else "budget")
    others = config.select.model_dump(include={"method", "keep", "drop"})
    try:
        return Select.model_validate(others | {key: value})
    except pydantic.ValidationError as error:
        raise explain(error, budget) from None


def run(config: Config, output: str, budgets: Sequence[str]) -> None:
    """Runs the steps in this process, up to the Evaluator. All but the last few are shared."""
    rows = []
    for budget in budgets:
        folders = {}
        for step, job in plan(config.but(select=select_for(budget, config)), output).items():
            folders[step] = execute(job).out
            if step == "Evaluator":
                break
        chosen = store.load(Selection, folders["Selector"])
        served = f"{folders.get('Catalogue', folders['FineTuner'])}/{SAVED_MODEL}/{EXTRA}"
        rows.append(
            Row(
                budget=budget,
                fields=chosen.selected,
                cost=chosen.cost,
                share=chosen.cost / chosen.total_cost,
                fetch_ms=chosen.costs.fetch_ms(store.load(Inputs, served).fetched),
                setting=setting_for(chosen.selected, chosen.latency_ms),
                evaluation=store.load(Evaluation, folders["Evaluator"]),
            )
        )
    store.save(Comparison(rows=rows), Workspace(output).root)
