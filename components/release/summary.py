"""Sums up the data behind a model, as its version keeps it."""

from collections.abc import Sequence

from fscd.components.io import store
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.results import DataSummary, Evaluation


def summarize(
    examples: Examples, statistics: Statistics, evaluation: Evaluation, selected: Sequence[str]
) -> DataSummary:
    data, splits = examples.data, examples.splits
    trained_on_test = evaluation.measured != "the served model"
    keys = {
        "time": data.split and data.split.column,
        "given": data.patterns()["test"] if examples.split_by == "given" else None,
        "hash": data.request or list(examples.columns),
    }
    trained = splits.values() if trained_on_test else [splits["train"]]
    return DataSummary(
        split_by=examples.split_by,
        split_key=store.digest(examples.split_by, keys[examples.split_by]),
        rows={name: split.rows for name, split in splits.items()},
        base_rates={name: split.base_rate for name, split in splits.items()},
        newest_day_rows=examples.newest_day_rows,
        trained_until=max(split.last_time or 0 for split in trained) if data.split else None,
        trained_on_test=trained_on_test,
        rates={name: statistics.fields[name].rates["test"] for name in selected},
        left_out=statistics.left_out,
    )
