"""The Kaplan-Meier model of censoring, as a function of case weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core.arrays import ratio, running, take
from recalibrax.core.risk_sets import RiskSets

_ROUNDING_POWER = 0.6  # of the precision: a risk set that keeps less than that share of its weight is empty


def inverse_survival(sets: RiskSets, weights: Array) -> Array:
    """1 / G for each subject (n, lanes), from the subjects' weights (n, lanes).

    A risk set that censoring empties is passed over. No subject of known status is in one, and those who are
    get 1 / G(t-), the mass that is lost there.
    """
    at_risk, censored = sets.at_risk_and_censored(sets.by_stay(weights))
    staying = at_risk - censored
    rounding = float(jnp.finfo(weights.dtype).eps) ** _ROUNDING_POWER * jnp.abs(at_risk)
    growth = ratio(at_risk, staying, staying > rounding, otherwise=1)
    if sets.subject is None and sets.first is None:
        return take(running(jnp.multiply, growth, sets.opens), sets.last)
    return jnp.exp(sets.by_subject(sets.exposure(jnp.log(growth)), len(weights)))


class KaplanMeierModel(NamedTuple):
    """See `weighting.Weighting` for what the three methods promise. Nothing is iterated, so they agree."""

    sets: RiskSets

    def linearised(self, weights: Array) -> Array:
        return inverse_survival(self.sets, weights)

    def quick(self, weights: Array) -> tuple[Array, Array]:
        return self.linearised(weights), jnp.ones(weights.shape[1], bool)

    def exact(self, weights: Array) -> tuple[Array, Array]:
        return self.quick(weights)
