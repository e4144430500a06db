"""Aalen-Johansen pseudo-values, and regression on them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import newton
from recalibrax.core.arrays import ratio, take, total_by
from recalibrax.core.likelihood import Model, information_scale
from recalibrax.core.linalg import invert
from recalibrax.core.risk_sets import RiskSets
from recalibrax.core.statistics import ReportedScale
from recalibrax.core.weighting import Weights

LINKS = ("logit", "cloglog")


class Moves(NamedTuple):
    """Every transition in order of stratum and time. The risk sets are those of leaving each state."""

    sets: RiskSets
    stay: Array  # (moves,); the stay that each move ends
    source: Array  # (moves,); padding moves from a state to itself
    goal: Array
    new_time: Array
    new_stratum: Array
    final: Array  # (strata,); each stratum's last move
    stratum: Array  # (n,)
    origin: Array  # (states,); 1 for the state in which everyone starts

    def occupation(self, weights: Array) -> Array:
        """The Aalen-Johansen state probabilities (strata, states) at the horizon, in one pass over the moves."""
        by_stay = self.sets.by_stay(weights)
        at_risk = take(self.sets.at_risk(by_stay[:, None])[:, 0], take(self.sets.last, self.stay))
        hazard = ratio(take(by_stay, self.stay), at_risk, at_risk > 0)
        states = jnp.arange(len(self.origin), dtype=self.source.dtype)

        def move(carried: tuple[Array, Array], row: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
            (now, before), (hazard, source, goal, new_time, new_stratum) = carried, row
            now = jnp.where(new_stratum, self.origin, now)
            before = jnp.where(new_time, now, before)
            flow = jnp.where(states == source, before, 0).sum() * hazard
            now += jnp.where(states == goal, flow, 0) - jnp.where(states == source, flow, 0)
            return (now, before), now

        rows = hazard, self.source, self.goal, self.new_time, self.new_stratum
        return take(lax.scan(move, (self.origin, self.origin), rows)[1], self.final)

    def pseudo_values(self, weights: Array, state: Array) -> Array:
        """The infinitesimal jackknife's pseudo-values (n,) for `state`: one reverse pass serves every stratum."""
        estimates, pull_back = jax.vjp(lambda weights: self.occupation(weights)[:, state], weights)
        return take(estimates, self.stratum) + pull_back(total_by(weights, self.stratum, len(self.final)))[0]


def inverse_link(linear: Array, link: str) -> Array:
    return jax.nn.sigmoid(linear) if link == "logit" else -jnp.expm1(-jnp.exp(jnp.minimum(linear, 6)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LeastSquares:
    """The estimating equation of a generalised linear model with a constant working variance."""

    model: Model
    response: Array
    weights: Array
    link: str = field(metadata={"static": True})

    @property
    def scale(self) -> Array:
        return information_scale(self.model, self.weights)

    def score(self, theta: Array) -> Array:
        return self.expand(theta).score

    def expand(self, theta: Array, *, uphill: bool = False) -> newton.Expansion:
        """With `uphill`, the Gauss-Newton matrix stands in wherever the exact one is not positive definite."""
        linear, design = self.model.log_odds(theta)[0], self.model.project(self.model.features[None])
        ones = (jnp.ones_like(linear),)

        def with_slope(linear: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda linear: inverse_link(linear, self.link), (linear,), ones)

        (mean, slope), (_, bend) = jax.jvp(with_slope, (linear,), ones)
        residual = self.response - mean
        plain, exact = (
            (design * (self.weights * each)[None, :]) @ design.T for each in (slope**2, slope**2 - residual * bend)
        )
        if uphill:
            held = jnp.diag((self.scale == 0).astype(theta.dtype))
            exact = jnp.where(invert(exact + held, self.scale).singular, plain, exact) + held
        return newton.Expansion(-self.weights @ residual**2 / 2, design @ (self.weights * residual * slope), exact)

    def solve(self) -> newton.Maximum:
        start = jnp.zeros_like(self.scale)
        return newton.maximise(lambda theta: self.expand(theta, uphill=True), start, self.scale, self.weights.sum())


class Regression(NamedTuple):
    """Regression on pseudo-values as a statistic. Its derivative passes through the pseudo-values too."""

    moves: Moves
    state: Array
    equation: LeastSquares
    theta: Array
    report: ReportedScale

    def under(self, weights: Weights) -> LeastSquares:
        response = self.moves.pseudo_values(weights.cohort, self.state)
        return LeastSquares(self.equation.model, response, weights.cohort, self.equation.link)

    def linearised(self, weights: Weights) -> Array:
        return self.report(newton.implicit(self.under(weights), self.theta))

    def one_step(self, weights: Weights) -> Array:
        here = self.under(weights).expand(self.theta, uphill=True)
        return self.report(self.theta + invert(here.information, self.equation.scale).matrix @ here.score)
