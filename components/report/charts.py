"""The report's charts, as SVG images with a sentence that says what each shows."""

import base64
import io
import itertools
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fscd.schemas.artifacts import Gates
from fscd.schemas.results import Metrics, Quality
from fscd.schemas.selection import Selection

KEPT, DROPPED, ACCENT = "#1864ab", "#9aa4af", "#d9480f"
_COLORS = (KEPT, "#5b6673", ACCENT, "#2b8a3e", "#862e9c")


class Chart(NamedTuple):
    uri: str
    summary: str


def _axes(x: str, y: str) -> Axes:
    figure = Figure(figsize=(5.2, 3.2))
    figure.subplots_adjust(0.14, 0.15, 0.97, 0.9)
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceff2")
    axes.set_axisbelow(True)
    return axes


def _uri(axes: Axes) -> str:
    axes.legend(
        loc="lower left",
        bbox_to_anchor=(0, 0.98),
        ncols=4,
        frameon=False,
        borderpad=0,
        fontsize=9,
        columnspacing=1,
        handlelength=1.4,
    )
    image = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "fscd"}):
        axes.figure.savefig(image, format="svg", metadata={"Date": None})  # type: ignore[union-attr]
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def _plain(title: str) -> str:
    """Matplotlib would read dollar signs as mathematics, and hide a label that starts with `_`."""
    return title[:24].replace("$", r"\$").lstrip("_")


def _colored(metrics: Metrics) -> list[tuple[str, Quality, str]]:
    """A model has one color in all charts."""
    colors = itertools.cycle(_COLORS)
    return [(title, own, next(colors)) for title, own in metrics.models.values()]


def recall(metrics: Metrics) -> Chart | None:
    if not metrics.recall:
        return None
    axes, told = _axes("Candidates passed on", f"Recall of the top {metrics.recall.shown}"), []
    curves = [(title, own, color) for title, own, color in _colored(metrics) if own.recall_curve]
    for title, own, color in curves:
        points = zip(*own.recall_curve.items(), strict=True)
        axes.plot(*points, "o-", color=color, markersize=3.5, label=_plain(title))
        steps = ", ".join(f"{value:.0%} at {passed}" for passed, value in own.recall_curve.items())
        told.append(f"{title}: {steps}.")
    axes.axvline(metrics.recall.passed, color=DROPPED, ls="--")
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=0))
    return Chart(_uri(axes), " ".join(told)) if curves else None


def frontier(selection: Selection) -> Chart | None:
    by_recall = all(point.estimated_recall is not None for point in selection.frontier)
    metric, limit = "recall" if by_recall else "AUC", selection.latency_ms
    points = [point for point in selection.frontier if by_recall or point.estimated_auc]
    if not any(point.chosen for point in points):
        return None
    axes = _axes("Predicted ms" if limit else "Share of the total cost", f"Estimated {metric}")
    x = np.array([p.estimated_ms if limit else p.cost / selection.total_cost for p in points])
    y = np.array([p.estimated_recall if by_recall else p.estimated_auc for p in points])
    chosen = np.array([point.chosen for point in points])
    axes.plot(x[~chosen], y[~chosen], "o-", color=KEPT, markersize=3.5, label="Best found")
    axes.plot(x[chosen], y[chosen], "D", color=ACCENT, markersize=7, label="Chosen")
    if not limit:
        axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
        limit = selection.budget and min(1, selection.budget / selection.total_cost)
    if limit:
        axes.axvline(limit, color=DROPPED, ls="--", label="Budget")
    axes.set_xlim(left=0)
    summary = (
        f"Estimated {metric} runs from {y.min():.3f} to {y.max():.3f} over {len(y)} field lists"
    )
    return Chart(_uri(axes), f"{summary}. The chosen one has {y[chosen][0]:.3f}.")


def gates(learned: Gates, selection: Selection) -> Chart:
    axes = _axes("Epoch", "Keep probability")
    epochs = [entry.epoch for entry in learned.history]
    paths = np.array([entry.keep_probabilities for entry in learned.history]).T
    is_kept = np.isin(learned.names, selection.selected)
    for own, color, label in [(~is_kept, DROPPED, "Dropped"), (is_kept, KEPT, "Kept")]:
        lines = [np.column_stack([epochs, path]) for path in paths[own]]
        alpha = float(np.clip(25 / max(1, len(lines)), 0.15, 0.9))
        axes.add_collection(LineCollection(lines, color=color, linewidths=1.1, alpha=alpha))
        axes.plot([], [], color=color, label=label)
    best = [entry for entry in learned.history if entry.best][-1]
    axes.axvline(best.epoch, color=ACCENT, ls="--", label="Best validation loss")
    axes.autoscale()
    axes.set(ylim=(-0.04, 1.04))
    opened = sum(probability > 0.5 for probability in learned.keep_probabilities)
    return Chart(
        _uri(axes),
        f"{opened} of {len(learned.names)} gates were open at epoch {best.epoch:.3g}, the best.",
    )


def calibration(metrics: Metrics) -> Chart | None:
    ours = metrics.pre_ranker
    if not ours or not ours.reliability:
        return None
    axes = _axes("Predicted mean", "Observed mean")
    axes.axline((0, 0), slope=1, color="#ced4da", ls="--", label="Ideal")
    for title, own, color in _colored(metrics):
        if bins := own.reliability:
            points = [b.predicted for b in bins], [b.observed for b in bins]
            axes.plot(*points, "o-", color=color, markersize=3.5, label=_plain(title))
    ends = [f"{b.predicted:.3g} against {b.observed:.3g}" for b in ours.reliability]
    summary = (
        f"The pre-ranker predicts {ends[0]} in its lowest tenth, and {ends[-1]} in its highest."
    )
    return Chart(_uri(axes), summary)
