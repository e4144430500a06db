"""The examples run, and show what they say."""

import runpy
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
    options = ["--parts", "intervals", "--designs", "no censoring", "--sizes", "200", "--scale", "0.1"]
    cell = main_of("coverage_study")(["--out", str(tmp_path), *options])["intervals"]["no censoring", 200]
    covered = cell.filter(regex="Wald|percentile|BCa")
    assert covered.count().tolist() == [100] * 6
    assert covered.mean().min() >= 0.9  # 95% less about two Monte Carlo errors
    assert covered.mean().mean() < 0.99
    bias = cell.filter(like="bias")
    assert (bias.mean().abs() < 0.03 + 3 * bias.sem()).all()
