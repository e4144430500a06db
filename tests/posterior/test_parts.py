"""The prior's symmetry, the conditional algebra, and the nodes, each against a direct computation."""

import jax
import numpy as np
import pytest
from scipy import linalg, special

import recalibrax as rx
from recalibrax.core import nodes
from recalibrax.core.bayes import hierarchy
from recalibrax.core.forms import FORMS
from recalibrax.host.data.predictions import Coding, read_predictions
from recalibrax.host.model.design import Layout, build_design
from recalibrax.host.update import points
from recalibrax.host.update.priors import components


def layout(form, destinations):
    return Layout(form, Coding(tuple(range(destinations + 1))))


@pytest.mark.parametrize("form", ["intercept", "common", "full"])
def test_every_part_of_the_default_prior_is_unchanged_by_a_change_of_reference(form):
    swap = np.array([[-1.0, 0, 0], [-1, 1, 0], [-1, 0, 1]])  # log-ratios against category 1; its own inverse
    basis = layout(form, 3).basis
    moved = np.einsum("jk,kfp,fg->jgp", swap, basis, linalg.block_diag(1, swap))
    change = np.linalg.lstsq(basis.reshape(12, -1), moved.reshape(12, -1))[0]
    for part in components(layout(form, 3)).values():
        assert change @ part @ change.T == pytest.approx(part, abs=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("destinations", [1, 2, 5])
def test_default_prior_reaches_every_parameter(form, destinations):
    assert np.linalg.eigvalsh(sum(components(layout(form, destinations)).values()))[0] > 0.01


@pytest.mark.parametrize(
    ("form", "deviations"),
    [("intercept", [1, 1]), ("common", [1, 1, 2]), ("diagonal", [1, 1, 2, 2]), ("full", [1, 1, 2, 3, 3, 2])],
)
def test_normal_prior_is_on_the_reported_parameters(form, deviations):
    report = np.triu(np.ones((len(deviations),) * 2))
    root = report @ rx.priors.Normal(1, 2, 3).covariance(layout(form, 2), report).lower
    assert root @ root.T == pytest.approx(np.diag(np.square(deviations)), abs=1e-12)


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf, "1"])
def test_a_scale_must_be_positive(scale):
    with pytest.raises(rx.InputError, match="`slope` must be"):
        rx.priors.Normal(slope=scale)


def test_conditional_posterior_equals_the_dense_one(x64):
    rng = np.random.default_rng(0)
    overall, between = np.tril(rng.normal(size=(2, 2, 2)))
    factors, linear = rng.normal(size=(3, 2, 1)), rng.normal(size=(3, 2))  # every group's information is singular
    quadratic = hierarchy.Quadratic(linear, factors @ factors.mT)
    found = jax.jit(hierarchy.condition)(hierarchy.Roots(overall, between), quadratic)
    locate = jax.jit(lambda noise: found.locate(noise.reshape(4, 2))[1].ravel())
    mean = np.asarray(locate(np.zeros(8)))
    root = np.transpose([locate(unit) - mean for unit in np.eye(8)])

    prior = np.kron(np.ones((3, 3)), overall @ overall.T) + np.kron(np.eye(3), between @ between.T)
    gain = np.eye(6) + prior @ linalg.block_diag(*quadratic.precision)
    covariance = np.linalg.solve(gain, prior)
    assert mean == pytest.approx(covariance @ linear.ravel(), abs=1e-10)
    assert root @ root.T == pytest.approx(covariance, abs=1e-10)
    assert float(found.log_evidence) == pytest.approx((mean @ linear.ravel() - np.linalg.slogdet(gain)[1]) / 2)


@pytest.mark.parametrize("reach", [0.5, 1, 2, 5, 20])
def test_interpolation_bound_holds(reach):
    t = np.linspace(-1, 1, 501)
    for a in np.linspace(-reach - 3, reach + 3, 41):
        series = nodes.TO_CHEBYSHEV @ np.logaddexp(0, a + reach * nodes.POSITIONS)
        error = np.abs(np.polynomial.chebyshev.chebval(t, series) - np.logaddexp(0, a + reach * t)).max()
        assert error <= points.interpolation_error(reach)


def test_nodes_give_the_likelihood_of_the_rows_or_say_that_they_do_not(sites, x64):
    risk, events, site, _ = sites
    outcome = rx.observed(events, sampling_weights=risk + 1)
    design = build_design(read_predictions(risk, outcome), outcome, "full")
    members, unchanged = [site < "C", site >= "C"], points.Adjustment("none", 1.0, np.zeros(2), np.eye(2))
    fewest, *_, rows = points.likelihoods(design, outcome, list(map(np.flatnonzero, members)), [unchanged] * 2)
    value, logits = jax.jit(lambda likelihood, theta: likelihood.value(theta)), special.logit(risk)

    def direct(theta):
        shift, tilt = theta[members[1].astype(int)].T
        log_odds = logits + shift + tilt * (logits - np.average(logits, weights=risk + 1))
        return outcome.total_weights @ (events * log_odds - np.logaddexp(0, log_odds))

    near, steep = np.array([[0.5, 1.0], [-2.0, -0.4]]), np.array([[0.0, 0.0], [0.0, 80.0]])
    assert fewest.is_exact(near)
    assert float(value(fewest.likelihood, near)) == pytest.approx(direct(near), abs=1e-8)
    assert not fewest.is_exact(steep)
    assert float(value(rows.likelihood, steep)) == pytest.approx(direct(steep), abs=1e-8)


def test_a_steep_slope_leaves_the_nodes():
    rng = np.random.default_rng(1)
    logits = rng.normal(size=1000)
    risk, events = special.expit(logits), (rng.logistic(size=1000) < 40 * logits).astype(int)
    post = rx.posterior(risk, events, prior=rx.priors.Normal(100, 100), method="laplace", draws=100)
    log_odds = post.draws["intercept"][..., None] + post.draws["slope"][..., None] * logits
    direct = (events * log_odds - np.logaddexp(0, log_odds)).sum(-1)
    assert post.data.log_likelihood == pytest.approx(direct, abs=points.TOLERANCE)
