"""The Cox model of censoring (Breslow ties and baseline), as a function of case weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import newton, quasi_newton
from recalibrax.core.arrays import ratio
from recalibrax.core.risk_sets import RiskSets

# Only a subject whom a replicate leaves out can reach this; an overflow would turn its weight of 0 into NaN.
_LARGEST_HAZARD = 80


class Stays(NamedTuple):
    """The partial likelihood's data, with a last axis of lanes on `weights`."""

    sets: RiskSets
    covariates: Array  # (stays, p), standardised
    weights: Array  # (stays, lanes)
    censored: Array  # (slots, lanes)

    @classmethod
    def of(cls, sets: RiskSets, covariates: Array, subject_weights: Array) -> "Stays":
        weights = sets.by_stay(subject_weights)
        return cls(sets, covariates, weights, sets.censored(weights))

    @property
    def scale(self) -> Array:
        return self.weights[:, 0] @ self.covariates**2

    def expected(self, beta: Array) -> Array:
        """Each stay's cumulative hazard of censoring, for coefficients (p, lanes)."""
        risk = jnp.exp(self.covariates @ beta)
        at_risk = self.sets.at_risk(self.weights * risk)
        return risk * self.sets.exposure(ratio(self.censored, at_risk, at_risk > 0))

    def score(self, beta: Array) -> Array:
        """For a single lane, and coefficients (p,)."""
        return self.scores(beta[:, None])[:, 0]

    def scores(self, beta: Array) -> Array:
        lost = self.sets.lost.astype(beta.dtype)[:, None]
        return self.covariates.T @ (self.weights * (lost - self.expected(beta)))

    def expand(self, beta: Array) -> newton.Expansion:
        """For a single lane, and coefficients (p,)."""
        log_risk = self.covariates @ beta[:, None]
        weighted_risk = self.weights * jnp.exp(log_risk)
        at_risk = self.sets.at_risk(weighted_risk)
        means = ratio(self.sets.at_risk(weighted_risk * self.covariates), at_risk, at_risk > 0)
        value = jnp.where(self.sets.lost[:, None], self.weights * log_risk, 0).sum()
        value -= (self.censored * jnp.log(jnp.where(self.censored > 0, at_risk, 1))).sum()
        information = self.covariates.T @ (self.weights * self.expected(beta[:, None]) * self.covariates)
        information -= means.T @ (self.censored * means)
        # An overflow must look like a bad step, not like an infinite gain.
        value = jnp.where(jnp.isfinite(value + information.sum()), value, jnp.nan)
        return newton.Expansion(value, self.score(beta), information)

    def inverse_survival(self, beta: Array, subjects: int) -> Array:
        hazard = self.sets.by_subject(self.expected(beta), subjects)
        return jnp.exp(jnp.minimum(hazard, _LARGEST_HAZARD))


def solve(sets: RiskSets, covariates: Array, weights: Array) -> newton.Maximum:
    """Fit to subjects' weights (n,).

    A level with no censorings sends its coefficient to minus infinity while the weights converge, and a covariate
    may be aliased. Both are valid fits, so flat directions are dropped.
    """
    stays = Stays.of(sets, *lax.stop_gradient((covariates, weights[:, None])))
    start = jnp.zeros(covariates.shape[1], covariates.dtype)
    return newton.maximise(stays.expand, start, stays.scale, stays.weights.sum(), drop_flat=True)


def differentiable(sets: RiskSets, covariates: Array, weights: Array, beta: Array) -> Array:
    """The estimate `beta` as a differentiable function of the covariates and the weights (n,)."""
    return newton.implicit(Stays.of(sets, covariates, weights[:, None]), beta)


class CoxModel(NamedTuple):
    """A fit to the whole cohort. See `weighting.Weighting` for what the three methods promise."""

    sets: RiskSets
    covariates: Array
    beta: Array
    inverse: Array  # of the information
    influence: Array  # (p, n): d beta / d weight

    def linearised(self, weights: Array) -> Array:
        # The influence values are the derivative of beta, so a step along them is exact to first order.
        beta = self.beta + self.influence @ (weights - lax.stop_gradient(weights))[:, 0]
        return Stays.of(self.sets, self.covariates, weights).inverse_survival(beta[:, None], len(weights))

    def quick(self, weights: Array) -> tuple[Array, Array]:
        stays = Stays.of(self.sets, self.covariates, weights)
        # The influence values of the whole cohort sum to zero, so no baseline needs subtracting.
        step = (self.influence @ weights).T
        inverse = jnp.broadcast_to(self.inverse, (len(step), *self.inverse.shape))

        def size(step: Array) -> Array:
            return jnp.abs(step).max(1)

        def scores(beta: Array) -> Array:
            return stays.scores(beta.T).T

        beta, settled = quasi_newton.refine(scores, self.beta[None, :] + step, inverse, size, size(step))
        return stays.inverse_survival(beta.T, len(weights)), settled

    def exact(self, weights: Array) -> tuple[Array, Array]:
        found = jax.vmap(lambda lane: solve(self.sets, self.covariates, lane), in_axes=1)(weights)
        stays = Stays.of(self.sets, self.covariates, weights)
        return stays.inverse_survival(found.theta.T, len(weights)), found.converged


def fit(sets: RiskSets, covariates: Array, weights: Array) -> tuple[CoxModel, Array]:
    """The fit to the whole cohort's weights (n,), and whether it converged."""
    found = solve(sets, covariates, weights)
    scores = jax.jacrev(lambda w: Stays.of(sets, covariates, w[:, None]).score(found.theta))(weights)
    return CoxModel(sets, covariates, found.theta, found.inverse, found.inverse @ scores), found.converged
