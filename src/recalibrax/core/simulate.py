"""Generators of cohorts whose true risks are known. The horizon is 1, and subjects lie on the first axis."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr

from recalibrax.core.likelihood import log_probabilities

END_OF_STUDY = 1.5  # everyone still followed is censored here, after the horizon


class Scenario(NamedTuple):
    """The numbers that shape a cohort. They may be traced, so one compilation serves every scenario."""

    risks: Any  # (K,): each destination's risk for a typical subject
    intercept: Any  # (K,); with `slope`, the recalibration that takes the predictions to the true risks
    slope: Any  # (K, K)
    spread: Any  # the standard deviation of each true log odds, or log hazard
    censored: Any  # the expected share censored before the horizon
    dependence: Any  # the log hazard ratio of censoring for one standard deviation of the first covariate
    correlation: Any  # of the latent normal variables, within a cluster


class Cohort(NamedTuple):
    predictions: Array  # (n, K + 1), the reference first
    truth: Array  # (n, K + 1)
    category: Array  # (n,); what the status at the horizon would be without censoring
    time: Array  # (n,); when follow-up ends
    event: Array  # (n,); how it ends: a destination, or 0 for a censoring
    covariates: Array  # (n, covariates); the first drives the risks, and the censoring if that is dependent
    cluster: Array  # (n,)
    onset: Array | None = None  # (n,); for illness-death, when illness was seen to begin, or infinity


def competing_risks(key: Array, scenario: Scenario, n: int, *, covariates: int = 1, cluster_size: int = 1) -> Cohort:
    """First transitions to K destinations, with event times uniform before the horizon."""
    count = len(scenario.risks)
    normals, uniforms, cluster = _noise(key, scenario, n, count + covariates + 1, cluster_size)
    x, own, fate = normals[:covariates], normals[covariates:-1], normals[-1]
    typical = jnp.log(scenario.risks / (1 - scenario.risks.sum()))
    log_odds = typical[:, None] + scenario.spread * (x[:1] + own) * 0.5**0.5
    truth = jnp.exp(log_probabilities(log_odds))
    thresholds = jnp.tril(jnp.ones((count, count + 1), truth.dtype)) @ truth
    category = (ndtr(fate)[None, :] > thresholds).sum(0, dtype=jnp.int32)
    time = jnp.where(category > 0, uniforms[0], jnp.inf)
    relative = jnp.exp(scenario.dependence * x[0])
    dropout = _censoring_exposure(relative * jnp.minimum(time, 1), uniforms[1], scenario.censored) / relative
    end = jnp.minimum(dropout, END_OF_STUDY)
    event = jnp.where(time <= end, category, 0)
    return Cohort(_predictions(log_odds, scenario), truth.T, category, jnp.minimum(time, end), event, x.T, cluster)


def illness_death(
    key: Array, scenario: Scenario, n: int, ill_dropout: Any = 1.0, *, covariates: int = 1, cluster_size: int = 1
) -> Cohort:
    """The state occupied (0 healthy, 1 ill, 2 dead) under constant hazards; the ill drop out `ill_dropout` times as fast.

    `scenario.risks` are a typical subject's chances of leaving health for illness and for death. Illness doubles a
    typical subject's hazard of death.
    """
    normals, uniforms, cluster = _noise(key, scenario, n, covariates + 5, cluster_size)
    x, own, waits = normals[:covariates], normals[covariates:-2], -jnp.log(ndtr(normals[-2:]))
    typical = -jnp.log1p(-scenario.risks.sum()) * scenario.risks / scenario.risks.sum()
    to_ill, to_dead, ill_to_dead = jnp.append(typical, 2 * typical[1])[:, None] * jnp.exp(
        scenario.spread * (x[:1] + own) * 0.5**0.5
    )
    leaving = to_ill + to_dead
    gap = jnp.maximum(jnp.abs(leaving - ill_to_dead), 1e-12)
    ill = to_ill * jnp.exp(-jnp.minimum(leaving, ill_to_dead)) * -jnp.expm1(-gap) / gap
    log_odds = jnp.log(jnp.stack([ill, -jnp.expm1(-leaving) - ill])) + leaving[None, :]

    left, falls_ill = waits[0] / leaving, uniforms[0] < to_ill / leaving
    onset, death = jnp.where(falls_ill, left, jnp.inf), left + jnp.where(falls_ill, waits[1] / ill_to_dead, 0)
    category = jnp.where(death <= 1, 2, (onset <= 1).astype(jnp.int32))
    relative, followed = jnp.exp(scenario.dependence * x[0]), jnp.minimum(death, 1)
    exposure = relative * (followed + (ill_dropout - 1) * jnp.maximum(followed - onset, 0))
    budget = _censoring_exposure(exposure, uniforms[1], scenario.censored) / relative
    end = jnp.minimum(jnp.where(budget <= onset, budget, onset + (budget - onset) / ill_dropout), END_OF_STUDY)
    truth, event = jnp.exp(log_probabilities(log_odds)).T, jnp.where(death <= end, 2, 0).astype(jnp.int32)
    seen = jnp.where(onset <= end, onset, jnp.inf)
    return Cohort(_predictions(log_odds, scenario), truth, category, jnp.minimum(death, end), event, x.T, cluster, seen)


def _noise(key: Array, scenario: Scenario, n: int, normals: int, cluster_size: int) -> tuple[Array, Array, Array]:
    """Standard normals that are correlated within clusters, which leaves each subject's own risks exactly true."""
    dtype, cluster = scenario.risks.dtype, jnp.arange(n, dtype=jnp.int32) // cluster_size
    own_key, shared_key, uniform_key = jax.random.split(key, 3)
    noise = jax.random.normal(own_key, (normals, n), dtype)
    if cluster_size > 1:
        shared = jax.random.normal(shared_key, (normals, -(-n // cluster_size)), dtype)[:, cluster]
        noise = jnp.sqrt(scenario.correlation) * shared + jnp.sqrt(1 - scenario.correlation) * noise
    return noise, 1 - jax.random.uniform(uniform_key, (2, n), dtype), cluster


def _predictions(true_log_odds: Array, scenario: Scenario) -> Array:
    log_ratios = jnp.linalg.inv(scenario.slope) @ (true_log_odds - scenario.intercept[:, None])
    return jnp.exp(log_probabilities(log_ratios)).T


def _censoring_exposure(exposure: Array, uniform: Array, share: Array) -> Array:
    """The exposure at which each subject drops out, at the one rate that censors `share` of them on average."""
    rate = _solve_concave(lambda rate: -jnp.expm1(-rate * exposure).mean() - share, jnp.zeros((), exposure.dtype))
    return jnp.where(share > 0, -jnp.log(uniform) / rate, jnp.inf)


def _solve_concave(rising: Callable[[Array], Array], start: Array) -> Array:
    def step(_: Array, x: Array) -> Array:
        value, slope = jax.jvp(rising, (x,), (jnp.ones_like(x),))
        return x - value / slope

    return lax.fori_loop(0, 8, step, start)
