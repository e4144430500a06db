"""The scripts behind the tables in the docs run, and a few repetitions give figures of the right size."""

import re
import runpy
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def study_table(monkeypatch, capsys):
    """Run one cell of a script's study from its command line, and give its table's row by heading."""
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(script, name, cell, repetitions):
        namespace = runpy.run_path(str(EXAMPLES / f"{script}.py"))
        study = namespace["STUDIES"][name]
        assert cell in study.cells
        monkeypatch.setattr(sys, "argv", [script, name, "--share", str(repetitions / study.repetitions)])
        namespace["main"]({name: study._replace(cells=[cell])}, namespace["__doc__"])
        header, _, row = (line.strip("| ").split(" | ") for line in capsys.readouterr().out.strip().splitlines())
        return dict(zip(header, row, strict=True))

    return run


def figures(text):
    return [float(number) for number in re.findall(r"[-+]?\d+\.?\d*", text)]


@pytest.mark.parametrize(
    ("script", "name", "cell", "repetitions", "ranges"),
    [
        (
            "defaults_study",
            "censoring",
            ("rises with risk", 1, 1500),
            30,
            {"default: O/E": (-0.025, 0.025), "one curve: O/E": (-0.15, -0.04), "default: slope": (-0.06, 0.06)},
        ),
        ("defaults_study", "efficiency", (2, 400), 30, {"intercept": (0.7, 1.2), "slope": (0.7, 1.2)}),
        (
            "defaults_study",
            "alarms",
            ("one cause, 1,000 subjects",),
            30,
            {"events": (250, 350), "false alarms": (0, 14)},
        ),
        ("defaults_study", "events", (12, "none"), 20, {"events": (9, 15), "slope": (0, 15), "AUC": (0, 15)}),
        (
            "defaults_study",
            "design",
            ("40% in one cluster, and 15 others",),
            10,
            {"in the large": (80, 100), "slope": (80, 100)},
        ),
        ("defaults_study", "update", (2, "severe", 400), 5, {"no update": (100, 1000), "400": (0, 20)}),
        ("defaults_study", "advice", (0.7,), 10, {"an update is advised": (70, 100)}),
        ("posterior_study", "coverage", ("30% censored",), 20, {"wide: slope": (85, 100), "default: slope": (80, 100)}),
        ("posterior_study", "loss", ("severe", 1000), 2, {"no update": (50, 500), "default posterior": (0, 20)}),
        ("posterior_study", "calibration", ("default",), 10, {"inside 90% intervals": (75, 100)}),
        (
            "posterior_study",
            "sites",
            (250,),
            2,
            {"posterior: all sites": (0, 0.015), "separate fits: all sites": (0.02, 0.06)},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_few_repetitions_of_each_study_give_sane_figures(study_table, script, name, cell, repetitions, ranges):
    row = study_table(script, name, cell, repetitions)
    for heading, (low, high) in ranges.items():
        assert low <= figures(row[heading])[0] <= high, heading
