"""Sums up the data behind a model, as its version keeps it."""

from collections.abc import Sequence

from fscd.components.io import store
from fscd.components.io.times import Clock
from fscd.schemas.artifacts import Examples, Statistics
from fscd.schemas.results import DataSummary, Evaluation


def summarize(
    examples: Examples, statistics: Statistics, evaluation: Evaluation, selected: Sequence[str]
) -> DataSummary:
    data, splits = examples.data, examples.splits
    trained_on_test = evaluation.trained_on_test
    keys = {
        "time": data.split and data.split.column,
        "given": (data.patterns() or data.patterns("candidates")).get("test")
        if examples.split_by == "given"
        else None,
        "hash": data.request or list(examples.columns),
    }
    trained = splits.values() if trained_on_test else [splits["train"]]
    clock = Clock(per_second=1 if examples.day != 1 else None)
    return DataSummary(
        split_by=examples.split_by,
        split_key=store.digest(examples.split_by, keys[examples.split_by]),
        rows={name: split.rows for name, split in splits.items()},
        list_rows={
            n: own.rows for n, own in examples.lists.items() if data.path and data.candidates
        },
        base_rates={n: own.labels[data.main_label].mean for n, own in splits.items() if own.labels},
        periods={
            name: (clock.show(own.first_time), clock.show(own.last_time))
            for name, own in splits.items()
            if own.first_time is not None and own.last_time is not None
        },
        newest_day_rows=examples.newest_day_rows,
        trained_until=max(split.last_time or 0 for split in trained) if data.split else None,
        trained_on_test=trained_on_test,
        rates={name: statistics.fields[name].rates["test"] for name in selected},
        left_out=statistics.left_out,
    )
