"""The API can be learned from `help()`, and a type checker understands it."""

import ast
import doctest
import inspect
import os
import re
import subprocess
import sys
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pytest

import recalibrax as rx

SOURCE = Path(rx.__file__).parent
NAMESPACES = {name: getattr(rx, name) for name in rx.__all__ if inspect.ismodule(getattr(rx, name))}
PUBLIC = {name: getattr(rx, name) for name in rx.__all__ if name not in NAMESPACES and not name.startswith("_")}
PUBLIC |= {f"{space}.{name}": getattr(module, name) for space, module in NAMESPACES.items() for name in module.__all__}
CLASSES = [name for name, thing in PUBLIC.items() if inspect.isclass(thing)]
FUNCTIONS = [name for name in PUBLIC if name not in CLASSES]

PREAMBLE = """\
import numpy as np
import polars as pl
import recalibrax as rx

risk = np.array([0.1, 0.3])
died = [0, 1]
fit = rx.recalibrate(risk, died)
"""
MISSPELT = 'rx.recalibrate(risk, died, form="ful")'
TYPES = {  # a pattern for the type of each expression, without the names of modules
    "rx.assess(risk, died)": "Assessment",
    'rx.assess({"a": risk, "b": risk}, died)': "Assessments",
    "fit.predict(risk)": r"ndarray\[.*",
    "fit.predict([0.1, 0.3])": r"ndarray\[.*",
    'fit.predict({"a": risk})': r"dict\[.*, ndarray\[.*",
    'fit.predict({"a": pl.Series(risk)})': r"dict\[.*, Series\]",
    "fit.predict(pl.Series(risk))": "Series",
    'fit.predict(pl.DataFrame({"a": risk}))': "DataFrame",
    "rx.update(risk, died).predict(risk)": r"ndarray\[.*",
    'rx.posterior(risk, died).predict(risk, "north", new_group=True)': r"ndarray\[.*",
    "fit.bootstrap()": "FitBootstrap",
}


def own_classes(cls):
    """The class and those of its bases that this package defines."""
    return [base for base in cls.__mro__ if base.__module__.startswith("recalibrax.")]


def is_described(argument, docstring):
    """By an entry under Args or Attributes, alone or in a list, or by its name in backticks."""
    entry = rf"^\s*(\w+, )*\**{argument}(, \w+)*:"
    return bool(re.search(rf"{entry}|`{argument}`", docstring, re.MULTILINE))


def members_without_docstring(cls):
    """A method may inherit its docstring. A field has none, so that of a class must describe it."""
    bases = own_classes(cls)
    class_docstrings = "\n".join(base.__doc__ or "" for base in bases)
    fields = {name for base in bases for name in inspect.get_annotations(base)}
    missing = {name for name in fields if not is_described(name, class_docstrings)}
    definitions = defaultdict(list)
    for base in bases:
        for name, member in vars(base).items():
            if inspect.isfunction(member) or isinstance(
                member, property | cached_property | classmethod | staticmethod
            ):
                definitions[name].append(member)
    missing |= {name for name, members in definitions.items() if not any(member.__doc__ for member in members)}
    return sorted(name for name in missing if not name.startswith("_"))


def test_every_namespace_has_a_docstring():
    assert {"functional", "plots", "priors", "simulate"} <= set(NAMESPACES)
    assert [name for name, module in NAMESPACES.items() if not module.__doc__] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example(name):
    assert doctest.DocTestParser().get_examples(PUBLIC[name].__doc__ or "")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_each_argument(name):
    function = PUBLIC[name]
    arguments = inspect.signature(function).parameters
    assert [argument for argument in arguments if not is_described(argument, function.__doc__ or "")] == []


@pytest.mark.parametrize("name", CLASSES)
def test_a_class_describes_each_member(name):
    assert members_without_docstring(PUBLIC[name]) == []


def test_a_member_without_a_docstring_is_seen():
    class Bare(rx.Fit):
        __module__ = "recalibrax.bare"
        field: int

        @property
        def derived(self): ...

        def verdict(self): ...

    assert members_without_docstring(Bare) == ["derived", "field"]


def test_no_two_classes_share_a_name():
    files = defaultdict(list)
    for path in SOURCE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ClassDef):
                files[node.name].append(str(path.relative_to(SOURCE)))
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}


@pytest.fixture(scope="module")
def type_checked():
    """What mypy says of each line. It runs once, with the settings and the cache of `mypy src`."""
    program = PREAMBLE + "\n".join([MISSPELT, *(f"reveal_type({expression})" for expression in TYPES)])
    finished = subprocess.run(
        [sys.executable, "-m", "mypy", "-c", program],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"MYPYPATH": os.path.relpath(SOURCE.parent, Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    lines = program.splitlines()
    said = defaultdict(str)
    for number, message in re.findall(r"^<string>:(\d+): (.*)", finished.stdout, re.MULTILINE):
        said[lines[int(number) - 1]] += message
    assert said, finished.stdout + finished.stderr
    return said


def test_a_misspelt_form_is_the_only_type_error(type_checked):
    assert [line for line, message in type_checked.items() if "error:" in message] == [MISSPELT]
    assert 'Argument "form"' in type_checked[MISSPELT]


@pytest.mark.parametrize("expression", TYPES)
def test_a_result_has_its_type(type_checked, expression):
    message = re.sub(r"\w+\.", "", type_checked[f"reveal_type({expression})"])
    assert re.fullmatch(f'note: Revealed type is "{TYPES[expression]}"', message)
