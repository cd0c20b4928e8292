"""The terminal: progress while a run goes on, then its result. Users' text is never markup."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from fscd.pipeline.api import Result
from fscd.schemas.results import Quality

if TYPE_CHECKING:
    from fscd.pipeline.compare import Row

_SHOWN_FIELDS = 30
_FIGURES = {
    "recall": ("Recall", ".4f"),
    "ndcg": ("NDCG", ".4f"),
    "auc": ("AUC", ".4f"),
    "gauc": ("GAUC", ".4f"),
    "logloss": ("Log loss", ".4f"),
    "rmse": ("RMSE", ".4g"),
    "scoring_ms": ("Scoring ms", ".2f"),
}


def printable(text: object) -> str:
    """Spells out the control characters that could steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], str(text))


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def short(path: str) -> str:
    """A path as seen from the working folder, if it is inside it."""
    return path.removeprefix(os.getcwd() + "/")


@contextlib.contextmanager
def showing_progress(reused: bool = True) -> Iterator[Callable[[dict[str, Any]], None]]:
    """Yields a listener that spins while a step runs, and leaves a line when it is done."""
    console, running = _console(), dict[str, TaskID]()
    line = TextColumn("{task.description:<11}{task.fields[text]}", markup=False)
    with Progress(
        SpinnerColumn(),
        line,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        starting = progress.add_task("Starting", text="")

        def listen(event: dict[str, Any]) -> None:
            step = event["step"]
            if event["event"] == "planned":
                for name in event["reused"] if reused else []:
                    console.print(f"✓ {name:<11}reused", style="dim")
            elif event["event"] == "started":
                progress.update(starting, visible=False)
                running[step] = progress.add_task(step, text="")
            elif event["event"] == "progress" and step in running:
                progress.update(running[step], text=printable(event["text"]))
            elif event["event"] == "finished":
                progress.remove_task(running.pop(step))
                console.print(f"✓ {step:<11}{event['seconds']:>5.1f} s")

        yield listen


def show(result: Result) -> None:
    console, selection, metrics = _console(), result.selection, result.metrics
    if recall := metrics.recall:
        where = (
            "among shown rows only" if recall.shown_rows_only else f"on {recall.lists:,} test lists"
        )
        console.print(
            f"\nRecall {recall.value:.1%} ({recall.low:.1%} to {recall.high:.1%}) of the "
            f"ranker's top {recall.shown} in the top {recall.passed}, {where}.",
            style="bold",
            soft_wrap=True,
        )
    share = selection.cost / selection.total_cost
    console.print(
        "\n"
        * (not recall)
        + f"Kept {len(selection.selected)} of {len(selection.fields)} fields, at a cost of "
        f"{selection.cost:.4g} of {selection.total_cost:.4g}: {1 - share:.1%} saved.",
        style="bold",
    )
    for check in (check for check in metrics.checks if check.name == "latency"):
        console.print(f"{check.detail.capitalize()}.", style="bold")
    console.print()
    models = dict(metrics.models.values())
    console.print(figures("Test split", models), "")
    if metrics.pre_ranker and metrics.pre_ranker.labels:
        console.print(figures("Label", metrics.pre_ranker.labels), "")
    fields = table(["Field", "Side"], ["Gain", "Cost"])
    kept = sorted((f for f in selection.fields if f.selected), key=lambda f: -(f.gain or 0))
    for field in kept[:_SHOWN_FIELDS]:
        gain = "-" if field.gain is None else f"{field.gain:.2%}"
        fields.add_row(printable(field.name), field.side, gain, f"{field.cost:.3g}")
    if len(kept) > _SHOWN_FIELDS:
        fields.add_row(f"and {len(kept) - _SHOWN_FIELDS} more")
    console.print(fields)
    console.print("Gain is the share of the loss that a field saves beside the others.\n")

    name = metrics.settings["serving"]["name"]
    renamed = not str(metrics.live).startswith(f"{name}/")
    outcome = {
        "pushed": f"Pushed {metrics.live}."
        + f" It has a name of its own, since {name} takes other inputs." * renamed,
        "unchanged": f"Nothing to push: {metrics.live} is this model.",
        "held": f"Not pushed: a rollback holds {metrics.live} live until `fscd push`.",
    }
    lines = [
        *(f"Note: {note}" for note in metrics.notes),
        outcome[metrics.status],
        f"Model:  {short(result.saved_model)}",
        f"Report: {short(result.report)}, beside selection.json, metrics.json and look_ups.csv",
    ]
    console.print(printable("\n".join(lines)), soft_wrap=True)


def show_comparison(rows: Sequence["Row"]) -> None:
    console = _console()
    measured = [row for row in rows if row.evaluation.pre_ranker]
    models = {row.budget: own for row in measured if (own := row.evaluation.pre_ranker)}
    more = {
        "Fields": [str(len(row.fields)) for row in measured],
        "Cost": [f"{row.share:.1%}" for row in measured],
    }
    if any(row.fetch_ms for row in measured):
        more["Fetch ms"] = [f"{row.fetch_ms:.2f}" for row in measured]
    console.print("", figures("Budget", models, **more), "")
    settings = [f"{row.budget}:\n  {row.setting}" for row in rows]
    lines = [
        "Nothing was published. To ship a row, put its setting in the config and run it.",
        *settings,
    ]
    console.print(printable("\n".join(lines)), soft_wrap=True)


def figures(heading: str, models: Mapping[str, Quality], **more: list[str]) -> Table:
    """A row for each model, with `more` columns and then each metric that any of them has."""
    shown = {
        k: v for k, v in _FIGURES.items() if any(getattr(m, k) is not None for m in models.values())
    }
    found = table([heading], [*more, *(title for title, _ in shown.values())])
    for row, (name, model) in enumerate(models.items()):
        values = ((getattr(model, key), spec) for key, (_, spec) in shown.items())
        cells = ("-" if value is None else format(value, spec) for value, spec in values)
        found.add_row(printable(name), *(own[row] for own in more.values()), *cells)
    return found


def table(texts: list[str], numbers: list[str]) -> Table:
    found = Table(box=None, pad_edge=False)
    for title in [*texts, *numbers]:
        found.add_column(title, justify="left" if title in texts else "right", overflow="fold")
    return found


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Drops what libraries write to standard error, some of it from C++."""
    sys.stderr.flush()
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(saved, 2)
            os.close(saved)
