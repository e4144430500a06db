"""From follow-up times to the category at a horizon and its censoring weight, inside `jit`. Event 0 is a censoring."""

import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import cox
from recalibrax.core.kaplan_meier import inverse_survival
from recalibrax.core.risk_sets import RiskSets, index_risk_sets


def category_at(time: Array, event: Array, horizon: Array) -> Array:
    """The event by the horizon, or 0 for none or an unknown status."""
    return jnp.where(time <= horizon, event.astype(jnp.int32), 0)


def first_transition_sets(time: Array, event: Array, horizon: Array, strata: Array | None = None) -> RiskSets:
    """One stay for each subject, until the first event, a censoring or the horizon."""
    stratum = jnp.zeros(len(time), jnp.int32) if strata is None else strata
    stop = lax.stop_gradient(jnp.minimum(time, horizon))
    sets, _ = index_risk_sets(stratum, None, stop, ~event.astype(bool) & (time < horizon))
    # One stratum needs no more than its opening slot and one for each subject.
    return sets._replace(opens=sets.opens[: len(time) + 1]) if strata is None else sets


def censoring_weights(
    time: Array, event: Array, horizon: Array, weights: Array, strata: Array | None, covariates: Array | None
) -> Array:
    """1 / G, or 0 for an unknown status: by Kaplan-Meier, or with `covariates` (n, p) by Cox. NaN if there are none."""
    usable = (time >= 0) & (event.astype(time.dtype) >= 0) & (weights >= 0) & jnp.isfinite(weights)
    if covariates is not None:
        usable &= jnp.isfinite(covariates).all(1)
    ok = (usable | (weights == 0)).all() & (horizon > 0)
    sets = first_transition_sets(jnp.where(usable, time, 0), event, horizon, strata)
    weights = jnp.where(usable, weights, 0)
    if covariates is None:
        inverse = inverse_survival(sets, weights[:, None])
    else:
        covariates = _standardised(jnp.where(usable[:, None], covariates, 0), weights)
        found = cox.solve(sets, covariates, weights)
        beta = cox.differentiable(sets, covariates, weights, jnp.where(found.converged, found.theta, 0))
        inverse = cox.Stays.of(sets, covariates, weights[:, None]).inverse_survival(beta[:, None], len(time))
        ok &= found.converged
    return jnp.where(ok, jnp.where(sets.lost, 0, inverse[:, 0]), jnp.nan)


def _standardised(covariates: Array, weights: Array) -> Array:
    """The censoring weights do not depend on the covariates' origin or unit, so these need no derivative."""
    fixed = lax.stop_gradient(covariates)
    counted = (weights > 0)[:, None]
    low = fixed.min(0, where=counted, initial=jnp.inf)
    high = fixed.max(0, where=counted, initial=-jnp.inf)
    varies = high > low
    mean = jnp.where(varies, fixed.mean(0, where=counted), 0)
    return (covariates - mean[None, :]) * jnp.where(varies, 1 / fixed.std(0, where=counted), 0)[None, :]
