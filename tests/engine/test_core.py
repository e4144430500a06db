"""Closed forms against automatic differentiation, and the solver against an exact test for separation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from recalibrax.core import arrays, cox, estimate, forms, likelihood, resample
from recalibrax.core.linalg import invert
from recalibrax.core.risk_sets import index_risk_sets
from recalibrax.core.status import Status

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("form", forms.FORMS)
def test_the_score_and_information_are_the_derivatives_of_the_likelihood(form):
    rng = np.random.default_rng(0)
    p, category, weights = rng.dirichlet(np.ones(4), 30).T, rng.integers(0, 3, 30), rng.random(30)
    p[3, :10] = 0

    @jax.jit
    def both_ways(p, category, weights):
        model = forms.build_model(forms.log_ratios(p, (3,)), jnp.array([0.1, -0.2, 0.3]), form)
        sample, theta = likelihood.tally(model, category, weights), jnp.linspace(-0.4, 0.5, model.basis.shape[2])
        direct = likelihood.log_probabilities(model.log_odds(theta))[category, jnp.arange(30)] @ weights
        automatic = (derivative(likelihood.loglik, 2)(model, sample, theta) for derivative in (jax.grad, jax.hessian))
        return likelihood.expand(model, sample, theta), (direct, next(automatic), -next(automatic))

    for closed, automatic in zip(*both_ways(p, category, weights), strict=True):
        assert_allclose(closed, automatic, atol=1e-12)


def test_the_cox_score_and_information_are_the_derivatives_of_its_likelihood():
    rng = np.random.default_rng(1)
    start = rng.integers(0, 4, 40)
    sets, _ = index_risk_sets(rng.integers(0, 2, 40), start, start + rng.integers(1, 5, 40), rng.random(40) < 0.5)

    @jax.jit
    def both_ways(sets, x, weights, beta):
        stays = cox.Stays.of(sets, x, weights)
        return stays.expand(beta)[1:], (jax.grad(lambda b: stays.expand(b).value)(beta), -jax.jacfwd(stays.score)(beta))

    for closed, automatic in zip(
        *both_ways(sets, rng.normal(size=(40, 2)), rng.random((40, 1)), np.array([0.3, -0.5])), strict=True
    ):
        assert_allclose(closed, automatic, atol=1e-12)


def test_the_sweep_inverts_and_flags_a_singular_matrix():
    x = np.random.default_rng(2).normal(size=(20, 6))
    gram, aliased = x.T @ x, np.c_[x[:, :5], x[:, 0] - x[:, 1]]
    inverse = invert(jnp.asarray(gram), jnp.diag(gram))
    assert_allclose(inverse.matrix, np.linalg.inv(gram), atol=1e-14)
    assert_allclose(inverse.log_determinant, np.linalg.slogdet(gram)[1])
    gram = aliased.T @ aliased
    generalised = invert(jnp.asarray(gram), jnp.diag(gram), drop_flat=True)
    assert_allclose(gram @ generalised.matrix @ gram, gram, atol=1e-12)
    assert (bool(inverse.singular), bool(generalised.singular)) == (False, True)


@pytest.mark.parametrize("accumulate", [arrays._sequential, arrays._parallel])
def test_running_totals_restart(accumulate):
    values, restart = jnp.arange(1.0, 6)[:, None], jnp.array([True, False, True, False, False])
    assert accumulate(jnp.multiply, values, restart, False).ravel().tolist() == [1, 2, 3, 12, 60]
    assert accumulate(jnp.add, values, restart, True).ravel().tolist() == [1, 5, 3, 9, 5]


def test_splitmix_gives_the_published_stream():
    words = resample.splitmix(jnp.uint64(1234567), jnp.arange(3, dtype=jnp.uint64))
    assert words.tolist() == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def has_a_maximum(z, category):
    """Albert and Anderson (1984): there is none if some direction never lowers any subject's log odds of their own
    category.
    """
    x, count = np.c_[np.ones(len(z)), z], z.shape[1]
    own = np.eye(count + 1)[:, 1:]
    rows = np.array(
        [
            np.kron(own[y] - own[other], features)
            for features, y in zip(x, category, strict=True)
            for other in range(count + 1)
        ]
    )
    return (
        np.linalg.matrix_rank(x) > count
        and -linprog(-rows.sum(0), -rows, np.zeros(len(rows)), bounds=(-1, 1)).fun < 1e-7
    )


@pytest.mark.parametrize(("count", "n"), [(1, 7), (2, 12)])
def test_the_status_agrees_with_linear_programming(count, n):
    rng = np.random.default_rng(count)
    z = rng.normal(size=(200, n, count))
    z[:100] = z[:100].round()  # ties make separation quasi-complete
    category = (np.concatenate([0 * z[..., :1], z], 2) + rng.gumbel(size=(200, n, count + 1))).argmax(2)

    def status(z, category):
        model = forms.build_model(forms.LogRatios(z.T, None), z.mean(0), "full")
        return estimate.solve(model, category, jnp.ones(n)).status

    statuses = np.asarray(jax.jit(jax.vmap(status))(z, category))
    exists = [has_a_maximum(*each) for each in zip(z, category, strict=True)]
    assert (statuses == Status.OK).tolist() == exists
    assert 40 < sum(exists) < 160
    assert Status.NOT_CONVERGED not in statuses
