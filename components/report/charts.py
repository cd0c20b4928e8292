"""The report's charts, as SVG images. They hold no text of the user's."""

import base64
import io
from collections.abc import Mapping

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from fscd.schemas.artifacts import Gates
from fscd.schemas.results import MODELS, Quality
from fscd.schemas.selection import Selection

KEPT, DROPPED, ACCENT = "#1864ab", "#9aa4af", "#d9480f"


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


def frontier(selection: Selection) -> str:
    axes = _axes("Share of the total cost", "Estimated AUC")
    points = np.array(
        [(p.cost / selection.total_cost, p.estimated_auc) for p in selection.frontier]
    )
    chosen = np.array([point.chosen for point in selection.frontier])
    axes.plot(*points[~chosen].T, "o-", color=KEPT, markersize=3.5, label="Best found")
    axes.plot(*points[chosen].T, "D", color=ACCENT, markersize=7, label="Chosen")
    if selection.budget and selection.budget <= selection.total_cost:
        axes.axvline(
            selection.budget / selection.total_cost, color=DROPPED, ls="--", label="Budget"
        )
    axes.xaxis.set_major_formatter(ticker.PercentFormatter(1))
    axes.set_xlim(left=0)
    return _uri(axes)


def probabilities(selection: Selection) -> str:
    axes = _axes("Cost", "Keep probability")
    for kept, color, label in [(False, DROPPED, "Dropped"), (True, KEPT, "Kept")]:
        fields = [field for field in selection.fields if field.selected == kept]
        points = [f.cost for f in fields], [f.keep_probability for f in fields]
        axes.scatter(*points, s=24, color=color, alpha=0.7, linewidths=0, label=label)
    axes.set(ylim=(-0.04, 1.04), xlim=(0, 1.06 * max(f.cost for f in selection.fields) or 1))
    return _uri(axes)


def gates(learned: Gates, selection: Selection) -> str:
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
    return _uri(axes)


def calibration(models: Mapping[str, Quality]) -> str:
    axes = _axes("Predicted click rate", "Observed click rate")
    axes.axline((0, 0), slope=1, color="#ced4da", ls="--", label="Ideal")
    for (key, quality), color in zip(models.items(), (KEPT, ACCENT, DROPPED), strict=False):
        if bins := quality.reliability:
            points = [b.predicted for b in bins], [b.observed for b in bins]
            axes.plot(*points, "o-", color=color, markersize=3.5, label=MODELS[key])
    return _uri(axes)
