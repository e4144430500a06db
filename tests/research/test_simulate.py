"""The generators against theory."""

import jax
import numpy as np
import pytest
from scipy import linalg, special

import recalibrax as rx

N = 100_000
SLOPE = np.array([[0.8, 0.1], [-0.2, 1.3]])


@pytest.fixture(scope="module")
def competing():
    return rx.simulate.competing_risks(N, [0.2, 0.1], intercept=[0.3, -0.1], slope=SLOPE, censored=0.4, dependence=0.7)


@pytest.fixture(scope="module")
def illness():
    return rx.simulate.illness_death(N, censored=0.3, ill_dropout=3.0, cluster_size=2, correlation=0.5)


def log_ratios(columns):
    reference, *others = columns.values()
    return np.log(np.array(others) / reference)


def assert_risks_are_true(cohort, design_effect=1):
    for label, risk in cohort.truth.items():
        fifth = np.argsort(np.argsort(risk)) * 5 // N
        residual, variance = (np.bincount(fifth, x) for x in ((cohort.category == label) - risk, risk * (1 - risk)))
        assert np.abs(residual / np.sqrt(design_effect * variance)).max() < 3.5


def test_the_chosen_recalibration_takes_the_predictions_to_the_truth(competing):
    truth = log_ratios(competing.truth)
    np.testing.assert_allclose(np.array([[0.3], [-0.1]]) + SLOPE @ log_ratios(competing.predictions), truth, atol=1e-12)
    np.testing.assert_allclose(truth.mean(1), np.log([2 / 7, 1 / 7]), atol=0.012)
    np.testing.assert_allclose(truth.std(1), 1, atol=0.01)


def test_outcomes_follow_the_true_risks(competing, illness):
    assert_risks_are_true(competing)
    assert_risks_are_true(illness, design_effect=1.4)


def test_censoring_has_the_chosen_share_and_hazard_ratio(competing):
    lost, x = (competing.event == 0) & (competing.time < 1), competing.covariates[:, 0]
    assert lost.mean() == pytest.approx(0.4, abs=0.005)
    exposure = np.minimum(competing.time, 1) * np.exp(0.7 * x)
    rates = [lost[half].sum() / exposure[half].sum() for half in (x < 0, x >= 0)]
    assert rates[0] / rates[1] == pytest.approx(1, abs=0.035)
    seen = competing.event > 0
    assert (competing.event[seen] == competing.category[seen]).all()


def test_heavy_and_strongly_dependent_censoring_reaches_its_share():
    cohort = rx.simulate.competing_risks(N, [0.2, 0.1], censored=0.9, dependence=4.0)
    assert ((cohort.event == 0) & (cohort.time < 1)).mean() == pytest.approx(0.9, abs=0.003)


def test_the_ill_drop_out_faster_by_the_chosen_factor(illness):
    stays = illness.outcome().subjects.stays
    rates = np.bincount(stays.state.codes, stays.lost) / np.bincount(stays.state.codes, stays.stop - stays.start).clip(
        1
    )
    by_state = dict(zip(stays.state.levels, rates, strict=True))
    assert by_state["ill"] / by_state["healthy"] == pytest.approx(3, abs=0.12)
    assert stays.lost.sum() / N == pytest.approx(0.3, abs=0.006)


def test_illness_death_risks_are_a_matrix_exponential():
    cohort = rx.simulate.illness_death(N, (0.3, 0.2), spread=1e-9, cluster_size=2)
    to_ill, to_dead = np.log(2) * np.array([0.6, 0.4])
    hazards = [[-to_ill - to_dead, to_ill, to_dead], [0, -2 * to_dead, 2 * to_dead], [0, 0, 0]]
    np.testing.assert_allclose([risk[0] for risk in cohort.truth.values()], linalg.expm(hazards)[0], atol=1e-8)


def test_members_of_a_cluster_are_correlated(illness):
    pairs = illness.covariates[:, 0].reshape(-1, 2)
    assert (illness.cluster.reshape(-1, 2) == np.arange(N // 2)[:, None]).all()
    assert np.corrcoef(pairs.T)[0, 1] == pytest.approx(0.5, abs=0.012)
    residuals = ((illness.category == "healthy") - illness.truth["healthy"]).reshape(-1, 2)
    assert np.corrcoef(residuals.T)[0, 1] > 0.2


def test_the_pure_generator_follows_float32():
    scenario = rx.simulate.scenario(0.2, slope=0.5, censored=0.3)
    cohort = jax.jit(rx.functional.competing_risks, static_argnums=2)(jax.random.key(0), scenario, 64)
    assert cohort.time.dtype == cohort.predictions.dtype == np.float32
    given, truth = (special.logit(np.asarray(risks)[:, 1]) for risks in (cohort.predictions, cohort.truth))
    np.testing.assert_allclose(0.5 * given, truth, atol=1e-4)


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"risks": [0.7, 0.4]}, "sum to less than 1"), ({"slope": 0}, "invertible"), ({"censored": 30}, "`censored`")],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(rx.InputError, match=message):
        rx.simulate.competing_risks(100, **settings)
