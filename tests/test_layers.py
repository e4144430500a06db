"""The packages import only downward, and no modules import each other in a circle."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import recalibrax

SOURCE = Path(recalibrax.__file__).parent
HOST = ["base", "data", "model", "bootstrap", "assessment", "update", "posterior", "tools"]
ORDER = ["version", "core", *(f"host.{package}" for package in HOST), "app"]


def imports_of(source, modules):
    """Those of the package's own modules, inside functions and type checks too."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return {name.removeprefix("recalibrax.") for name in found if name.startswith("recalibrax.")} & set(modules)


@pytest.fixture(scope="module")
def graph():
    paths = {".".join(path.relative_to(SOURCE).with_suffix("").parts): path for path in SOURCE.rglob("*.py")}
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    return {name: imports_of(path.read_text("utf-8"), paths) - {name} for name, path in paths.items()}


def rank(module):
    """The thin namespaces at the top, such as `plots`, may import anything."""
    return next((place for place, name in enumerate(ORDER) if f"{module}.".startswith(f"{name}.")), len(ORDER) - 1)


def test_packages_import_only_downward(graph):
    assert [(module, other) for module, others in graph.items() for other in others if rank(other) > rank(module)] == []
    assert {module.split(".")[1] for module in graph if module.startswith("host.")} == set(HOST)


def test_there_is_no_circle(graph):
    assert set(TopologicalSorter(graph).static_order()) == set(graph)


def test_an_import_inside_a_function_is_seen():
    source = "def late():\n    from recalibrax.host.posterior import fit"
    assert imports_of(source, ["host.posterior.fit"]) == {"host.posterior.fit"}


def test_every_public_name_loads():
    assert all(getattr(recalibrax, name) is not None for name in recalibrax.__all__)
