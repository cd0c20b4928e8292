"""`report.html`: one file that works offline, for the people who approve a launch."""

from collections.abc import Mapping

import jinja2

from fscd.components.report import changes, charts
from fscd.schemas.artifacts import Gates
from fscd.schemas.results import MODELS, Metrics
from fscd.schemas.selection import Selection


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
    environment.filters["figure"] = _figure
    models = {key: own for key in MODELS if (own := getattr(metrics, key))}
    by_name = {field.name: field for field in selection.fields}
    return environment.get_template("report.html").render(
        metrics=metrics,
        selection=selection,
        kept=[by_name[name] for name in selection.selected],
        models=models,
        titles=MODELS,
        review={name: why for name, why in review.items() if name in selection.selected},
        settings=list(changes.flatten(metrics.settings)),
        charts={
            "frontier": charts.frontier(selection),
            "probabilities": charts.probabilities(selection),
            "gates": gates and charts.gates(gates, selection),
            "calibration": charts.calibration(models),
        },
    )
