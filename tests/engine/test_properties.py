"""Seeded properties that every fit must have."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import recalibrax as rx

FORMS = ("intercept", "common", "diagonal", "full")


class Case:
    def __init__(self, seed):
        self.rng, self.form = np.random.default_rng(seed), FORMS[seed % 4]
        self.cohort = rx.simulate.competing_risks(
            110, [0.3, 0.25], slope=self.rng.uniform(0.6, 1.4), censored=0.25, seed=seed
        )
        self.time = np.ceil(self.cohort.time * 20)
        self.fit = self.refit()

    def refit(self, rows=slice(None), unit=1, names=(1, 2), **options):
        event = np.array([0, *names], object)[self.cohort.event[rows]]
        outcome = rx.first_transition(self.time[rows] * unit, event, horizon=20 * unit, **options)
        risks = {name: self.cohort.predictions[code][rows] for code, name in enumerate(names, 1)}
        return rx.recalibrate(risks, outcome, form=self.form)


@pytest.fixture(scope="module", params=range(8))
def case(request):
    return Case(request.param)


def assert_same(first, second):
    for name in ("intercept", "slope"):
        assert_allclose(first[name], second[name], atol=1e-9)


def test_row_order(case):
    assert_same(case.refit(case.rng.permutation(110)), case.fit)


def test_relabelling(case):
    assert_same(case.refit(names=("zeta", "alpha")), case.fit)


def test_the_unit_of_time(case):
    assert_same(case.refit(unit=case.rng.uniform(0.001, 400)), case.fit)


def test_integer_weights_are_repeated_rows(case):
    weights = case.rng.integers(1, 3, 110)
    rows = np.repeat(np.arange(110), weights)
    weighted = case.refit(sampling_weights=weights)
    # More rows would be cut into more groups of risk.
    repeated = case.refit(rows, censoring=rx.KaplanMeier(weighted.risk_groups[rows]))
    assert_allclose(np.c_[weighted.intercept, weighted.slope], np.c_[repeated.intercept, repeated.slope], atol=1e-9)


@pytest.mark.filterwarnings("ignore::recalibrax.ExtrapolationWarning")
def test_predictions_are_coherent_and_survive_saving(case, tmp_path):
    new = case.rng.dirichlet([0.05] * 3, 200).clip(1e-200)
    case.fit.save(tmp_path / "fit.json")
    updated, again = (fit.predict(new, categories=["none", 1, 2]) for fit in (case.fit, rx.load(tmp_path / "fit.json")))
    assert (updated >= 0).all()
    assert_allclose(updated.sum(1), 1, rtol=0, atol=1e-12)
    assert_array_equal(again, updated)
