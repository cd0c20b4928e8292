"""The import rule between the four packages, and between steps."""

import ast

import pytest

from fscd.pipeline import graph, load_config
from tests.support import ROOT

LAYERS = {
    "schemas": set(),
    "models": {"tensorflow", "tf_keras", "tensorflow_recommenders", "numpy"},
    "components": {"apache_beam", "pyarrow"},
    "pipeline": {"tfx", "kfp"},
}


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "the cache key finds a step's code by absolute imports"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_nothing_of_those_below_it(layer):
    below = list(LAYERS)[list(LAYERS).index(layer) + 1 :]
    banned = [name for own in below for name in (f"fscd.{own}", *LAYERS[own])]
    for file in (ROOT / layer).rglob("*.py"):
        allowed = banned if file.name == "tfx_dag.py" else [*banned, "tfx"]
        assert not [
            name for name in imports(file) if f"{name}.".startswith(tuple(f"{b}." for b in allowed))
        ], file


def test_steps_never_import_each_other():
    config = load_config(
        {"data": {"path": "x", "label": "y"}, "catalogue": {"path": "x", "id": "z"}}
    )
    steps = {step.function.partition(".")[0] for step in graph.steps(config)}
    for step in steps:
        used = {
            name.split(".")[2]
            for name in imports(ROOT / f"components/{step}.py")
            if name.startswith("fscd.components.")
        }
        assert not used & steps, step
