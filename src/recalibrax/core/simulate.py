"""Generators of cohorts whose true risks are known. The horizon is 1, and subjects lie on the first axis."""

from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtr

from recalibrax.core.likelihood import normalise

END_OF_STUDY = 1.5  # everyone still followed is censored here, after the horizon
_LEAST_GAP = 1e-12  # between two hazards, whose difference is divided by
_RATE_TOLERANCE_POWER = 0.25  # of the machine epsilon


class Scenario(NamedTuple):
    """The numbers that shape a cohort, from `rx.simulate.scenario`.

    They may be traced, so one compilation serves every scenario.

    Attributes:
        risks: Each destination's risk (K,) for a typical subject.
        intercept: (K,). With `slope`, it is the recalibration that takes the predictions to the true risks.
        slope: (K, K).
        spread: The standard deviation of each true log odds, or log hazard.
        censored: The expected share censored before the horizon.
        dependence: The log hazard ratio of censoring for one standard deviation of the first covariate.
        correlation: That of the latent normal variables within a cluster.

    Example:
        >>> import recalibrax as rx
        >>> rx.simulate.scenario([0.2, 0.1], intercept=-0.3).intercept.tolist()
        [-0.3, -0.3]
    """

    risks: Any
    intercept: Any
    slope: Any
    spread: Any
    censored: Any
    dependence: Any
    correlation: Any


class DrawnCohort(NamedTuple):
    """A simulated cohort as a pytree of arrays.

    Attributes:
        predictions: The predicted risks (n, K + 1), the reference first.
        truth: The true risks (n, K + 1).
        category: What the status at the horizon would be without censoring (n,).
        time: When follow-up ends (n,).
        event: How it ends (n,): a destination, or 0 for a censoring.
        covariates: (n, covariates). The first drives the risks, and the censoring if that is dependent.
        cluster: Each subject's cluster (n,).
        onset: For illness-death, when illness was seen to begin (n,), or infinity.

    Example:
        >>> import recalibrax as rx
        >>> draw = jax.jit(competing_risks, static_argnames="n")
        >>> cohort = draw(jax.random.key(0), rx.simulate.scenario([0.2, 0.1]), n=256)
        >>> cohort.truth.shape, cohort.time.shape
        ((256, 3), (256,))
    """

    predictions: Array
    truth: Array
    category: Array
    time: Array
    event: Array
    covariates: Array
    cluster: Array
    onset: Array | None = None


def competing_risks(
    key: Array, scenario: Scenario, n: int, *, covariates: int = 1, cluster_size: int = 1
) -> DrawnCohort:
    """Draw first transitions to K destinations, with event times uniform before the horizon of 1.

    Args:
        key: A JAX random key. Map over keys for a batch of cohorts.
        scenario: From `rx.simulate.scenario`. It may be traced, whereas the three sizes below are static.
        n: The number of subjects.
        covariates: How many standard normal covariates to draw. Only the first drives the risks.
        cluster_size: The number of consecutive subjects in each cluster.

    Returns:
        A `DrawnCohort`, in the dtype of the scenario's risks.

    Example:
        >>> import recalibrax as rx
        >>> draw = jax.jit(competing_risks, static_argnames="n")
        >>> draw(jax.random.key(0), rx.simulate.scenario([0.2, 0.1], slope=0.8), n=256).predictions.shape
        (256, 3)
    """
    scenario = _in_one_dtype(scenario)
    count = len(scenario.risks)
    normals, uniforms, cluster = _noise(key, scenario, n, count + covariates + 1, cluster_size)
    x = normals[:covariates]
    own = normals[covariates:-1]
    fate = normals[-1]
    typical = jnp.log(scenario.risks / (1 - scenario.risks.sum()))
    log_odds = typical[:, None] + scenario.spread * (x[:1] + own) * 0.5**0.5
    truth = _probabilities(log_odds)
    chance = ndtr(fate.astype(jnp.float32)).astype(fate.dtype)  # no finer than the draw itself
    category = reduce(jnp.add, ((chance > bound).astype(jnp.int32) for bound in accumulate(truth[:-1])))
    time = jnp.where(category > 0, uniforms[0], jnp.inf)
    relative = jnp.exp(scenario.dependence * x[0])
    dropout = _censoring_exposure(relative * jnp.minimum(time, 1), uniforms[1], scenario.censored) / relative
    end = jnp.minimum(dropout, END_OF_STUDY)
    event = jnp.where(time <= end, category, 0)
    return DrawnCohort(_predictions(log_odds, scenario), truth.T, category, jnp.minimum(time, end), event, x.T, cluster)


def illness_death(
    key: Array, scenario: Scenario, n: int, ill_dropout: Any = 1.0, *, covariates: int = 1, cluster_size: int = 1
) -> DrawnCohort:
    """Draw the state occupied at the horizon of 1 (0 healthy, 1 ill, 2 dead), under constant hazards.

    Illness doubles a typical subject's hazard of death.

    Args:
        key: A JAX random key. Map over keys for a batch of cohorts.
        scenario: Its two `risks` are a typical subject's chances of leaving health for illness and for death.
        n: The number of subjects. It is static, as are `covariates` and `cluster_size`.
        ill_dropout: How many times as fast the ill drop out as the healthy.
        covariates: How many standard normal covariates to draw. Only the first drives the risks.
        cluster_size: The number of consecutive subjects in each cluster.

    Returns:
        A `DrawnCohort` with the `onset` of illness. Its `event` is 2 for a death and 0 for a censoring.

    Example:
        >>> import recalibrax as rx
        >>> draw = jax.jit(illness_death, static_argnames="n")
        >>> draw(jax.random.key(0), rx.simulate.scenario([0.35, 0.15]), n=256).onset.shape
        (256,)
    """
    scenario = _in_one_dtype(scenario)
    ill_dropout = jnp.asarray(ill_dropout, scenario.risks.dtype)
    normals, uniforms, cluster = _noise(key, scenario, n, covariates + 5, cluster_size)
    x = normals[:covariates]
    own = normals[covariates:-2]
    waits = -jnp.log(ndtr(normals[-2:]))
    typical = -jnp.log1p(-scenario.risks.sum()) * scenario.risks / scenario.risks.sum()
    to_ill, to_dead, ill_to_dead = jnp.append(typical, 2 * typical[1])[:, None] * jnp.exp(
        scenario.spread * (x[:1] + own) * 0.5**0.5
    )
    leaving = to_ill + to_dead
    gap = jnp.maximum(jnp.abs(leaving - ill_to_dead), _LEAST_GAP)
    ill = to_ill * jnp.exp(-jnp.minimum(leaving, ill_to_dead)) * -jnp.expm1(-gap) / gap
    log_odds = jnp.log(jnp.stack([ill, -jnp.expm1(-leaving) - ill])) + leaving[None, :]

    left = waits[0] / leaving
    falls_ill = uniforms[0] < to_ill / leaving
    onset = jnp.where(falls_ill, left, jnp.inf)
    death = left + jnp.where(falls_ill, waits[1] / ill_to_dead, 0)
    category = jnp.where(death <= 1, 2, (onset <= 1).astype(jnp.int32))
    relative = jnp.exp(scenario.dependence * x[0])
    followed = jnp.minimum(death, 1)
    exposure = relative * (followed + (ill_dropout - 1) * jnp.maximum(followed - onset, 0))
    budget = _censoring_exposure(exposure, uniforms[1], scenario.censored) / relative
    end = jnp.minimum(jnp.where(budget <= onset, budget, onset + (budget - onset) / ill_dropout), END_OF_STUDY)
    truth = _probabilities(log_odds).T
    event = jnp.where(death <= end, 2, 0).astype(jnp.int32)
    seen = jnp.where(onset <= end, onset, jnp.inf)
    return DrawnCohort(
        _predictions(log_odds, scenario), truth, category, jnp.minimum(death, end), event, x.T, cluster, seen
    )


def _in_one_dtype(scenario: Scenario) -> Scenario:
    return Scenario(*(jnp.asarray(value, jnp.asarray(scenario.risks).dtype) for value in scenario))


def _noise(key: Array, scenario: Scenario, n: int, normals: int, cluster_size: int) -> tuple[Array, Array, Array]:
    """Standard normals that are correlated within clusters, which leaves each subject's own risks exactly true."""
    dtype = scenario.risks.dtype
    cluster = jnp.arange(n, dtype=jnp.int32) // cluster_size
    own_key, shared_key, uniform_key = jax.random.split(key, 3)
    noise = _normals(own_key, normals, n).astype(dtype)
    if cluster_size > 1:
        shared = _normals(shared_key, normals, -(-n // cluster_size)).astype(dtype)[:, cluster]
        noise = jnp.sqrt(scenario.correlation) * shared + jnp.sqrt(1 - scenario.correlation) * noise
    return noise, 1 - jax.random.uniform(uniform_key, (2, n), dtype), cluster


def _normals(key: Array, rows: int, n: int) -> Array:
    """Single precision is ample, and faster. The loop keeps XLA from repeating a draw wherever it is used."""
    return lax.map(lambda key: jax.random.normal(key, (n,), jnp.float32), jax.random.split(key, rows))


def _probabilities(log_odds: Array) -> Array:
    """(K + 1, n), the reference first."""
    reference = 1 / (1 + reduce(jnp.add, jnp.exp(log_odds)))
    return jnp.concatenate([reference[None, :], normalise(log_odds)[0]])


def _predictions(true_log_odds: Array, scenario: Scenario) -> Array:
    departures = true_log_odds - scenario.intercept[:, None]
    undo = jnp.linalg.inv(scenario.slope)
    return _probabilities(reduce(jnp.add, (undo[:, k, None] * row[None, :] for k, row in enumerate(departures)))).T


def _censoring_exposure(exposure: Array, uniform: Array, share: Array) -> Array:
    """The exposure at which each subject drops out, at the one rate that censors `share` of them on average."""
    exposure, share = lax.stop_gradient((exposure, share))
    tolerance = float(jnp.finfo(exposure.dtype).eps) ** _RATE_TOLERANCE_POWER

    def advance(search: tuple[Array, Array]) -> tuple[Array, Array]:
        staying = jnp.exp(-search[0] * exposure)
        step = (staying.mean() - (1 - share)) / (exposure * staying).mean()
        return search[0] + step, step

    # The share is concave in the rate, so Newton's method rises to the root from this bound, which is Jensen's.
    start = -jnp.log1p(-share) / exposure.mean()
    rate, _ = lax.while_loop(lambda search: search[1] > tolerance * search[0], advance, (start, start))
    return jnp.where(share > 0, -jnp.log(uniform) / jnp.where(share > 0, rate, 1), jnp.inf)
