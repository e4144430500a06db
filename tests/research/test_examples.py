"""The examples run, and show what they say."""

import re
import runpy
import sys
from pathlib import Path

import jax
import pandas as pd
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def promotion_that_optax_needs():
    with jax.numpy_dtype_promotion("standard"):
        yield


def main_of(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"]


def test_the_penalty_improves_calibration_and_loss_in_new_subjects():
    (plain_slope, plain_loss), (slope, loss) = main_of("train_through_calibration")().values()
    assert plain_slope < 0.6
    assert slope == pytest.approx(1, abs=0.25)
    assert loss < plain_loss


def test_gradient_descent_finds_the_best_ridge():
    losses, distances = pd.DataFrame(main_of("tune_ridge")()).to_dict("records")
    assert min(losses, key=losses.get) == "chosen"
    assert distances["chosen"] < min(distances["hardly any"], distances["no update"])


def test_the_coverage_study_resumes_where_it_stopped(tmp_path, capsys):
    def run(folder, *more):
        cell = ["--parts", "intervals", "--designs", "no censoring", "--sizes", "200", "--scale", "0.004"]
        return main_of("coverage_study")(["--out", str(tmp_path / folder), *cell, *more])["intervals"][
            "no censoring", 200
        ]

    with pytest.raises(SystemExit, match="resume"):
        run("stopped", "--seconds", "0")
    cell = run("stopped")
    pd.testing.assert_frame_equal(cell[:3], run("fresh", "--scale", "0.003"))
    assert len(cell) == 4
    assert f"{100 * cell['slope: BCa'].mean():.1f} (" in capsys.readouterr().out


def test_the_coverage_study_finds_that_every_interval_covers(tmp_path):
    options = ["--parts", "intervals", "--designs", "independent", "--sizes", "200", "--scale", "0.1"]
    cell = main_of("coverage_study")(["--out", str(tmp_path), *options])["intervals"]["independent", 200]
    covered = cell.filter(regex="Wald|percentile|BCa")
    assert covered.count().tolist() == [100] * 6
    assert covered.mean().min() >= 0.9  # 95% less about two Monte Carlo errors
    assert covered.mean().mean() < 0.99
    bias = cell.filter(like="bias")
    assert (bias.mean().abs() < 0.03 + 3 * bias.sem()).all()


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
