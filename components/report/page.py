"""`report.html`: one file that works offline, for the people who approve a launch."""

from collections.abc import Mapping

import jinja2

from fscd.components.report import changes, charts, verdict
from fscd.schemas.artifacts import Gates
from fscd.schemas.results import Metrics
from fscd.schemas.selection import Selection, setting_for


def _figure(value: float | None, spec: str = ".4f") -> str:
    return "–" if value is None else format(value, spec).replace("-", "−")


def render(
    metrics: Metrics, selection: Selection, gates: Gates | None, review: Mapping[str, str]
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fscd.components.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"figure": _figure, "direction": verdict.direction}
    environment.filters["by_gain"] = lambda fields: sorted(fields, key=lambda f: -(f.gain or 0))
    by_name = {field.name: field for field in selection.fields}
    environment.globals |= {
        "metrics": metrics,
        "ours": metrics.pre_ranker,
        "selection": selection,
        "kept": [by_name[name] for name in selection.selected],
        "setting_for": setting_for,
        "titles": verdict.METRICS,
    }
    return environment.get_template("report.html").render(
        verdict=verdict.verdict(metrics, selection, review),
        settings=list(changes.flatten(metrics.settings)),
        charts={
            "recall": charts.recall(metrics),
            "frontier": charts.frontier(selection),
            "gates": gates and charts.gates(gates, selection),
            "calibration": charts.calibration(metrics),
        },
    )
