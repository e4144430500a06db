"""Aalen-Johansen pseudo-values, and regression on them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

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

Link = Literal["logit", "cloglog"]
LINKS: tuple[Link, ...] = get_args(Link)

_CLOGLOG_OF_CERTAINTY = 6  # the risk is 1 to every digit, and its derivatives have not yet overflowed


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
            now, before = carried
            hazard, source, goal, new_time, new_stratum = row
            now = jnp.where(new_stratum, self.origin, now)
            before = jnp.where(new_time, now, before)
            flow = jnp.where(states == source, before, 0).sum() * hazard
            now += jnp.where(states == goal, flow, 0) - jnp.where(states == source, flow, 0)
            return (now, before), now

        rows = hazard, self.source, self.goal, self.new_time, self.new_stratum
        _, after_each_move = lax.scan(move, (self.origin, self.origin), rows)
        return take(after_each_move, self.final)

    def pseudo_values(self, weights: Array, state: Array) -> Array:
        """The infinitesimal jackknife's pseudo-values (n,) for `state`: one reverse pass serves every stratum."""
        estimates, pull_back = jax.vjp(lambda weights: self.occupation(weights)[:, state], weights)
        stratum_sizes = total_by(weights, self.stratum, len(self.final))
        [departures] = pull_back(stratum_sizes)
        return take(estimates, self.stratum) + departures


def inverse_link(linear: Array, link: Link) -> Array:
    if link == "logit":
        return jax.nn.sigmoid(linear)
    return -jnp.expm1(-jnp.exp(jnp.minimum(linear, _CLOGLOG_OF_CERTAINTY)))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LeastSquares:
    """The estimating equation of a generalised linear model with a constant working variance."""

    model: Model
    response: Array
    weights: Array
    link: Link = field(metadata={"static": True})

    @property
    def scale(self) -> Array:
        return information_scale(self.model, self.weights)

    def score(self, theta: Array) -> Array:
        return self.expand(theta).score

    def expand(self, theta: Array, *, uphill: bool = False) -> newton.Expansion:
        """With `uphill`, the Gauss-Newton matrix stands in wherever the exact one is not positive definite."""
        linear = self.model.log_odds(theta)[0]
        design = self.model.project(self.model.features[None])
        ones = (jnp.ones_like(linear),)

        def with_slope(linear: Array) -> tuple[Array, Array]:
            return jax.jvp(lambda linear: inverse_link(linear, self.link), (linear,), ones)

        def cross_product(by_row: Array) -> Array:
            return (design * (self.weights * by_row)[None, :]) @ design.T

        (mean, slope), (_, bend) = jax.jvp(with_slope, (linear,), ones)
        residual = self.response - mean
        information = cross_product(slope**2 - residual * bend)
        if uphill:
            held = jnp.diag((self.scale == 0).astype(theta.dtype))
            indefinite = invert(information + held, self.scale).singular
            information = jnp.where(indefinite, cross_product(slope**2), information) + held
        value = -self.weights @ residual**2 / 2
        return newton.Expansion(value, design @ (self.weights * residual * slope), information)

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
        """NaN if the weights leave the information singular."""
        equation = self.under(weights)
        here = equation.expand(self.theta, uphill=True)
        # The cohort's scale tells a parameter that is held from one that these weights say nothing about.
        scale = self.equation.scale
        unseen = ((equation.scale == 0) & (scale > 0)).any()
        return self.report(jnp.where(unseen, jnp.nan, newton.one_step(self.theta, here, scale)))
