"""The terminal: progress while a run goes on, then its result. Users' text is never markup."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TaskID, TextColumn, TimeElapsedColumn
from rich.table import Table

from fscd.pipeline.api import Result
from fscd.schemas.results import MODELS

_SHOWN_FIELDS = 30


def printable(text: object) -> str:
    """Spells out the control characters that could steer a terminal."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], str(text))


def _console() -> Console:
    return Console(markup=False, emoji=False, highlight=False)


def short(path: str) -> str:
    """A path as seen from the working folder, if it is inside it."""
    return path.removeprefix(os.getcwd() + "/")


@contextlib.contextmanager
def showing_progress() -> Iterator[Callable[[dict[str, Any]], None]]:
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
                for name in event["reused"]:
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
    share = selection.cost / selection.total_cost
    console.print(
        f"\nKept {len(selection.selected)} of {len(selection.fields)} fields, at a cost of "
        f"{selection.cost:.4g} of {selection.total_cost:.4g}: {1 - share:.1%} saved.\n",
        style="bold",
    )
    fields = _table(["Field", "Side"], ["Keep probability", "Cost"])
    by_name = {field.name: field for field in selection.fields}
    for field in map(by_name.__getitem__, selection.selected[:_SHOWN_FIELDS]):
        fields.add_row(
            printable(field.name), field.side, f"{field.keep_probability:.3f}", f"{field.cost:.3g}"
        )
    if len(selection.selected) > _SHOWN_FIELDS:
        fields.add_row(f"and {len(selection.selected) - _SHOWN_FIELDS} more")
    models = _table(["Test split"], ["AUC", "GAUC", "Log loss"])
    for key, title in MODELS.items():
        if quality := getattr(metrics, key):
            figures = (quality.auc, quality.gauc, quality.logloss)
            models.add_row(title, *("-" if value is None else f"{value:.4f}" for value in figures))
    console.print(fields, "", models, "")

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
        f"Report: {short(result.report)}, beside selection.json and metrics.json",
    ]
    console.print(printable("\n".join(lines)), soft_wrap=True)


def _table(texts: list[str], numbers: list[str]) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in [*texts, *numbers]:
        table.add_column(title, justify="left" if title in texts else "right", overflow="fold")
    return table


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
