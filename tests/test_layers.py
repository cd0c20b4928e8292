"""The import rules: between the four packages, between steps, and against cycles."""

import ast
import functools
import graphlib

import pytest

from fscd.pipeline import graph, load_config
from tests.support import ROOT

LAYERS = {
    "schemas": set(),
    "models": {"tensorflow", "tf_keras", "tensorflow_recommenders", "numpy"},
    "components": {"apache_beam", "pyarrow"},
    "pipeline": {"tfx", "kfp"},
}
MODULES = {
    ".".join(["fscd", *file.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): file
    for layer in LAYERS
    for file in (ROOT / layer).rglob("*.py")
}


@functools.cache
def imports(module):
    """Each name that a module imports, cut down to the module that holds it."""
    names = []
    for node in ast.walk(ast.parse(MODULES[module].read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            names += [name if name in MODULES else node.module for name in inner]
    return set(names)


def reached_from(module):
    found, waiting = set(), [module]
    while waiting:
        new = (imports(waiting.pop()) & MODULES.keys()) - found
        found |= new
        waiting += new
    return found


@pytest.mark.parametrize("layer", LAYERS)
def test_a_package_imports_nothing_of_those_below_it(layer):
    below = list(LAYERS)[list(LAYERS).index(layer) + 1 :]
    banned = [name for own in below for name in (f"fscd.{own}", *LAYERS[own])]
    for module in (name for name in MODULES if name.split(".")[1] == layer):
        own = banned if ".runners.tfx" in module else [*banned, "tfx"]
        prefixes = tuple(f"{name}." for name in own)
        assert not [name for name in imports(module) if f"{name}.".startswith(prefixes)], module


def test_nothing_in_components_imports_a_step_even_indirectly():
    settings = {"data": {"path": "x", "label": "y"}, "catalogue": {"path": "x", "id": "z"}}
    steps = {
        f"fscd.components.{step.function.rpartition('.')[0]}"
        for select in ({"top_k": 1}, {"from": "x"})
        for step in graph.steps(load_config(settings | {"select": select}))
    }
    assert len(steps) == 12 and steps <= MODULES.keys()
    for module in (name for name in MODULES if name.startswith("fscd.components")):
        assert not reached_from(module) & steps, module


def test_io_imports_no_stage():
    for module in (name for name in MODULES if name.startswith("fscd.components.io")):
        ours = (name for name in imports(module) if name.startswith("fscd.components."))
        assert [name for name in ours if not name.startswith("fscd.components.io")] == [], module


def test_no_modules_import_each_other():
    plain = {name for name, file in MODULES.items() if file.name != "__init__.py"}
    order = graphlib.TopologicalSorter({name: imports(name) & plain for name in plain})
    assert set(order.static_order()) == plain
