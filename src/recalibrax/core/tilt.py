"""A fit under informative censoring.

A subject of censoring weight w counts once for itself, and w - 1 times as a stand-in for those censored. The model
fitted to the stand-ins gives the risks of the censored, at each prediction, if censoring is independent. Tilting those
risks moves expected outcomes between categories, which changes only the likelihood's sufficient statistics.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core import estimate, likelihood, newton
from recalibrax.core.estimate import Objective, Ridge
from recalibrax.core.statistics import Parameters
from recalibrax.core.status import Status
from recalibrax.core.weighting import Weights

_RIDGE_PER_ROW = 1e-9  # negligible, unless the stand-ins lack a category: its risk is then nearly 0, not undefined


class StandIns(NamedTuple):
    parameters: Parameters  # of the untilted fit
    known: Array  # (n,); 1 where the status is known, else 0
    event: Array  # (K + 1,); 1 for the category that is tilted, else 0
    on_odds: Array  # whether a factor multiplies the odds, and not the risk

    def weights(self, weights: Weights) -> Array:
        return weights.known - weights.cohort * self.known

    @property
    def penalty(self) -> Ridge:
        return Ridge(_RIDGE_PER_ROW * self.known.sum() * jnp.eye(len(self.parameters.theta), dtype=self.known.dtype))

    def fit(self, weights: Weights) -> estimate.Solution:
        return estimate.solve(self.parameters.model, self.parameters.category, self.weights(weights), self.penalty)

    def tilted_objective(self, weights: Weights, own_theta: Array, factor: Array) -> Objective:
        """The likelihood when the censored, whose untilted risks `own_theta` gives, have `factor` times the risk."""
        model = self.parameters.model
        event = self.event[:, None]
        risks = jnp.exp(likelihood.log_probabilities(model.log_odds(own_theta)))
        risk = (event * risks).sum(0)
        others = (1 - event) * risks
        rest = jnp.maximum(others.sum(0), jnp.finfo(risks.dtype).eps)
        added = (factor - 1) * risk
        added = jnp.where(self.on_odds, added * rest / (rest + factor * risk), jnp.minimum(added, rest))
        moved = (added * self.weights(weights))[None, :] * (event - others / rest[None, :])
        sample = likelihood.tally(model, self.parameters.category, weights.known)
        return Objective(model, sample._replace(totals=sample.totals + moved[1:] @ model.features.T))

    def solve(self, weights: Weights, own_theta: Array, factor: Array) -> estimate.Solution:
        found = self.tilted_objective(weights, own_theta, factor).maximise(self.parameters.theta)
        theta = jnp.where(found.status == Status.OK.value, found.theta, self.parameters.theta)
        return estimate.Solution(theta, found.status)


class Tilted(NamedTuple):
    """The parameters at one factor, as a `Statistic`."""

    stand_ins: StandIns
    own_theta: Array  # of the stand-ins' fit
    factor: Array
    theta: Array

    def linearised(self, weights: Weights) -> Array:
        stand_ins = self.stand_ins
        fit = stand_ins.parameters
        own_theta = estimate.differentiable(
            fit.model, fit.category, stand_ins.weights(weights), stand_ins.penalty, self.own_theta
        )
        return fit.report(newton.implicit(stand_ins.tilted_objective(weights, own_theta, self.factor), self.theta))

    def one_step(self, weights: Weights) -> Array:
        objective = self.stand_ins.tilted_objective(weights, self.stand_ins.fit(weights).theta, self.factor)
        return self.stand_ins.parameters.report(objective.one_step(self.theta))

    def exact(self, weights: Weights) -> tuple[Array, Array]:
        own_theta, own_status = self.stand_ins.fit(weights)
        theta, status = self.stand_ins.solve(weights, own_theta, self.factor)
        return self.stand_ins.parameters.report(theta), jnp.maximum(own_status, status)[None]
