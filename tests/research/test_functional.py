"""The pure functions: against the host's results, against central differences, and with lanes that fail."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import recalibrax as rx
from recalibrax import functional as F

N = 120


@pytest.fixture(scope="module")
def cohort():
    return rx.simulate.competing_risks(N, [0.3, 0.25], slope=0.7, intercept=0.2, censored=0.3, covariates=2, seed=1)


@pytest.fixture(scope="module")
def matrix(cohort):
    return np.column_stack(list(cohort.predictions.values()))


def with_structural_zeros(matrix, category):
    matrix = matrix.copy()
    matrix[(np.arange(N) % 4 == 0) & (category != 2), 2] = 0
    return matrix / matrix.sum(1, keepdims=True)


def test_two_risk_groups_solved_by_hand_in_float32():
    fit = F.recalibrate([0.1, 0.1, 0.3, 0.3], [1, 0, 1, 0], [8, 92, 20, 80])
    slope = (special.logit(0.2) - special.logit(0.08)) / (special.logit(0.3) - special.logit(0.1))
    assert fit.slope.dtype == fit.loglik.dtype == jnp.float32
    assert fit.slope == pytest.approx(slope, abs=2e-5)
    assert fit.loglik == pytest.approx(np.log([0.08, 0.92, 0.2, 0.8]) @ [8, 92, 20, 80], rel=1e-5)
    np.testing.assert_allclose(F.predict(fit, [0.1, 0.3, 1.2]), [0.08, 0.2, np.nan], atol=1e-5)
    by_slope = jax.vmap(F.predict, (0, None))(F.Recalibration(np.zeros(2), np.array([1.0, 2.0])), np.array([0.25]))
    np.testing.assert_allclose(by_slope, [[0.25], [0.1]], rtol=1e-5)


def test_stratified_kaplan_meier_weights_with_ties_and_case_weights():
    time, event = [1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 1, 2], [1, 1, 1, 0, 0, 0, 1, 1, 0, 0, 1, 0, 1]
    weights = F.kaplan_meier_weights(time, event, 4, [1] * 11 + [3, 1], strata=[0] * 11 + [5, 5])
    np.testing.assert_allclose(weights, [1, 1, 1, 0, 0, 0, 1.6, 1.6, 0, 2.4, 2.4, 0, 4], rtol=1e-6)


def test_the_pipeline_equals_the_hosts(cohort, matrix, x64):
    strata, cluster = np.arange(N) % 2, np.arange(N) // 2
    time = np.ceil(cohort.time * 20) / 20
    category = F.category_at(time, cohort.event, 1)
    matrix = with_structural_zeros(matrix, np.asarray(category))

    def weights(case):
        return F.cox_weights(time, cohort.event, 1, 1e4 + cohort.covariates, case, strata=strata)

    censoring = rx.Cox(cohort.covariates, strata)
    outcome = rx.first_transition(time, cohort.event, horizon=1, censoring=censoring, cluster=cluster)
    host = rx.recalibrate(matrix, outcome, categories=["none", 1, 2], form="diagonal", structural=[2])
    options = {"form": "diagonal", "structural": [2]}
    fit = F.recalibrate(matrix, category, weights(None), **options)
    se = F.standard_errors(matrix, category, weights, cluster=cluster, **options)
    for mine, theirs in [
        (weights(None), outcome.weights),
        (fit.intercept, host.intercept),
        (fit.slope, host.slope),
        (fit.loglik, host.loglik),
        (F.loglik(fit, matrix, category, weights(None)), host.loglik),
        (se.intercept, host.intercept_se),
        (se.slope, host.slope_se),
        (F.predict(fit, matrix), host.predict(matrix)),
    ]:
        np.testing.assert_allclose(mine, theirs, rtol=1e-7, atol=1e-12)


def test_a_ridge_fit_maximises_the_stated_objective(cohort, x64):
    p, y, ridge = cohort.predictions[1], cohort.category == 1, np.array([3.0, 7.0])
    fit = F.recalibrate(p, y, ridge=ridge)
    design, values = np.stack([np.ones(N), special.logit(p)]), np.array(fit[:2])
    np.testing.assert_allclose(design @ (y - special.expit(values @ design)), ridge * (values - [0, 1]), atol=1e-9)
    as_given = np.log(np.where(y, p, 1 - p)).sum()
    assert F.loglik(None, p, y) == pytest.approx(as_given, abs=1e-9)
    gain = float(fit.loglik) - as_given - ridge @ (values - [0, 1]) ** 2 / 2
    assert F.calibration_penalty(special.logit(p), y, ridge=ridge, logits=True) == pytest.approx(gain / N, abs=1e-12)


def assert_derivatives_match_differences(function, points):
    """First derivatives in reverse mode and second ones forward over that, in one batch with the differences."""
    step = 1e-5 * np.concatenate([np.eye(points.shape[1]), -np.eye(points.shape[1])])

    def all_orders(x):
        def first(x):
            value, gradient = jax.value_and_grad(function)(x)
            return gradient, (value, gradient)

        second, (value, gradient) = jax.jacfwd(first, has_aux=True)(x)
        return value, gradient, second

    lanes = points[:, None] + np.concatenate([np.zeros_like(step[:1]), step])
    found = jax.jit(jax.vmap(all_orders))(lanes.reshape(-1, points.shape[1]))
    orders = [np.asarray(part).reshape(*lanes.shape[:2], *part.shape[1:]) for part in found]
    for lower, higher in pairwise(orders):
        up, down = np.split(lower[:, 1:], 2, axis=1)
        assert np.abs(higher[:, 0]).min() > 1e-5
        np.testing.assert_allclose(higher[:, 0], (up - down) / 2e-5, rtol=1e-6, atol=1e-8)


def test_derivatives_in_predictions_case_weights_and_ridge(cohort, matrix, x64):
    category, rng = F.category_at(cohort.time, cohort.event, 1), np.random.default_rng(0)
    matrix, shift, tilt = with_structural_zeros(matrix, np.asarray(category)), *rng.normal(size=(2, N, 3))

    def function(x):
        moved, case = matrix * jnp.exp(x[0] * shift), jnp.exp(x[1] * tilt[:, 0])
        weights = case * F.kaplan_meier_weights(cohort.time, cohort.event, 1, case)
        fit = F.recalibrate(moved / moved.sum(1, keepdims=True), category, weights, ridge=x[2], structural=[2])
        return fit.intercept[0] + (fit.slope * np.array([[1.0, -2], [0.5, 3]])).sum() + fit.loglik / N

    assert_derivatives_match_differences(function, np.array([[0.1, 0.2, 0.5], [-0.3, -0.1, 4.0]]))


def test_derivatives_through_the_cox_model(cohort, x64):
    x1, x2 = cohort.covariates.T

    def function(x):
        return F.cox_weights(cohort.time, cohort.event, 1, x1 + x[1] * x2, jnp.exp(x[0] * x2)) @ x1 / N

    assert_derivatives_match_differences(function, np.array([[0.2, 0.5], [-0.1, 1.0]]))


def test_a_failed_lane_spoils_only_itself(cohort):
    p, y = np.tile(cohort.predictions[1], (9, 1)), np.tile(cohort.category == 1, (9, 1)).astype(int)
    weights = np.ones((9, N))
    p[1, 0], y[1, 0], weights[1, 0] = np.nan, 7, 0
    y[2], p[3], y[4] = 0, 0.3, p[4] > 0.3
    y[5, 0], p[6, 0], weights[7, 0], weights[8, 0] = 2, 0, -1, np.nan

    def loss(scale, p, y, weights):
        fit = F.recalibrate(scale * jnp.nan_to_num(p), y, weights)
        terms = (fit.slope - 1) ** 2 + F.predict(fit, scale * np.array([0.2], np.float32))[0]
        return jnp.where(fit.ok, terms, 0), fit

    def total(scale, lanes):
        losses, fits = jax.vmap(loss, (None, 0, 0, 0))(scale, p[lanes], y[lanes], weights[lanes])
        return losses.sum(), fits

    derivative = jax.jit(jax.grad(total, has_aux=True))
    p, y, weights = map(jnp.asarray, (p, y, weights))
    gradient, fits = derivative(1.0, np.arange(9))
    names = ["OK", "OK", "EMPTY_CATEGORY", "RANK_DEFICIENT", "SEPARATED", *["INVALID_INPUT"] * 4]
    assert [rx.Status(code).name for code in fits.status.tolist()] == names
    assert np.isnan(np.array(fits[:3])[:, 2:]).all()
    alone = [float(derivative(1.0, np.full(9, lane))[0]) / 9 for lane in (0, 1)]
    assert gradient == pytest.approx(sum(alone), rel=1e-4)
    for lane in (0, 1):
        without_padding = rx.recalibrate(cohort.predictions[1][lane:], cohort.category[lane:] == 1)
        assert fits.slope[lane] == pytest.approx(without_padding.slope, abs=1e-4)


def test_errors_of_a_failed_fit_are_nan_and_their_gradient_stays_finite():
    p, y = jnp.array([0.1, 0.1, 0.3, 0.3, 0.3]), jnp.array([[1, 0, 1, 0, 0], [0, 0, 0, 0, 0]])

    def total(p):
        se = jax.vmap(lambda y: F.standard_errors(p, y).slope)(y)
        return jnp.nansum(se), se

    gradient, se = jax.jit(jax.grad(total, has_aux=True))(p)
    gap = special.logit(0.3) - special.logit(0.1)
    by_hand = np.sqrt(1 + 1 + 1 + 1 / 2) / gap
    np.testing.assert_allclose(se, [by_hand, np.nan], rtol=1e-4)
    assert gradient[2:].sum() == pytest.approx(-by_hand / gap / (0.3 * 0.7), rel=1e-3)


def test_the_penalty_has_a_value_and_a_useful_gradient_without_events():
    value, gradient = jax.value_and_grad(F.calibration_penalty)(jnp.array([0.2, 0.4, 0.6]), jnp.zeros(3, int))
    assert value > 0.1
    assert (gradient > 0).all()


def test_weights_are_nan_for_a_time_out_of_range():
    assert np.isnan(F.kaplan_meier_weights([1, np.nan, 2, 3], [1, 0, 2, 0], 2.5)).all()
    assert F.kaplan_meier_weights([1, np.nan, 2, 3], [1, 0, 0, 0], 2.5, [1, 0, 1, 1]).tolist() == [1, 0, 0, 2]


def test_every_product_in_a_gradient_asks_for_full_precision():
    p, y = jnp.full((4, 3), 1 / 3), jnp.array([0, 1, 2, 0])
    program = jax.jit(jax.grad(lambda p: F.recalibrate(p, y, ridge=1.0).slope.sum())).lower(p).as_text()
    products = [line for line in program.splitlines() if "dot_general" in line]
    assert len(products) > 10
    assert all("HIGHEST" in line for line in products)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.recalibrate([0.1, 0.2], [0, 1, 1]), r"`category` must have shape \(2,\)"),
        (lambda: F.recalibrate([[0.1], [0.2]], [0, 1]), "`predictions` must have shape"),
        (lambda: F.recalibrate([0.1, 0.2], ["none", "death"]), "array of numbers"),
        (lambda: F.recalibrate([0.1, 0.2], [0, 1], form="diagonl"), "Did you mean 'diagonal'"),
        (lambda: F.recalibrate([0.1, 0.2], [0, 1], structural=[0]), "`structural` must be"),
        (lambda: F.recalibrate([0.1, 0.2], [0, 1], ridge=[1, 2, 3]), "each of the 2 parameters"),
        (lambda: F.predict(F.Recalibration(0.0, 1.0), [[0.2, 0.3, 0.5]]), "do not suit"),
    ],
)
def test_wrong_shapes_and_options_are_refused(call, message):
    with pytest.raises(rx.InputError, match=message):
        call()
