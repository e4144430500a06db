"""Maximum likelihood on the rows: plain, with Firth's penalty, or with a ridge."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import likelihood, newton
from recalibrax.core.likelihood import Model, Tally
from recalibrax.core.linalg import invert
from recalibrax.core.newton import Expansion
from recalibrax.core.status import Status


class Firth(NamedTuple):
    """Jeffreys' prior as a penalty: half the log determinant of the information (Firth 1993)."""


class Ridge(NamedTuple):
    """The penalty theta' matrix theta / 2."""

    matrix: Array


Penalty = Firth | Ridge | None


class Objective(NamedTuple):
    """The penalised log-likelihood of one weighted sample."""

    model: Model
    sample: Tally
    penalty: Penalty = None

    @classmethod
    def of(cls, model: Model, category: Array, weights: Array, penalty: Penalty = None) -> "Objective":
        return cls(model, likelihood.tally(model, category, weights), penalty)

    @property
    def scale(self) -> Array:
        return likelihood.information_scale(self.model, self.sample.weights)

    def penalty_value(self, theta: Array) -> Array:
        if isinstance(self.penalty, Ridge):
            return -theta @ self.penalty.matrix @ theta / 2
        return invert(likelihood.information(self.model, self.sample.weights, theta), self.scale).log_determinant / 2

    def value(self, theta: Array) -> Array:
        plain = likelihood.loglik(self.model, self.sample, theta)
        return plain if self.penalty is None else plain + self.penalty_value(theta)

    def score(self, theta: Array) -> Array:
        plain = likelihood.score(self.model, self.sample, theta)
        return plain if self.penalty is None else plain + jax.grad(self.penalty_value)(theta)

    def expand(self, theta: Array) -> Expansion:
        plain = likelihood.expand(self.model, self.sample, theta)
        if self.penalty is None:
            return plain
        value, gradient = jax.value_and_grad(self.penalty_value)(theta)
        if isinstance(self.penalty, Ridge):
            return Expansion(plain.value + value, plain.score + gradient, plain.information + self.penalty.matrix)
        information = plain.information - jax.hessian(self.penalty_value)(theta)
        # Firth's objective is not concave everywhere; there, the plain information still points uphill.
        information = jnp.where(invert(information, self.scale).singular, plain.information, information)
        return Expansion(plain.value + value, plain.score + gradient, information)

    def maximise(self, start: Array) -> newton.Maximum:
        weights = self.sample.weights
        return newton.maximise(
            self.expand, start, self.scale, weights.sum(), reach=likelihood.reach(self.model, weights)
        )

    def one_step(self, theta: Array) -> Array:
        return newton.one_step(theta, self.expand(theta), self.scale)


class Solution(NamedTuple):
    theta: Array  # 0 when there is no estimate, which keeps derivatives finite
    status: Array


def solve(
    model: Model, category: Array, weights: Array, penalty: Penalty = None, *, start: Array | None = None
) -> Solution:
    """Fit the model, or say why it has no maximum. Not differentiable: see `differentiable`.

    A `start` near the maximum saves steps, but then separation may be reported as rank deficiency.
    """
    model, weights, penalty = lax.stop_gradient((model, weights, penalty))
    objective = Objective.of(model, category, weights, penalty)
    # Starting with every category equally likely, only the design itself can make the information singular.
    uniform = -model.project(model.offset) / jnp.maximum((model.basis**2).sum((0, 1)), 1)
    found = objective.maximise(uniform if start is None else lax.stop_gradient(start))
    empty = (objective.sample.totals[:, 0] == 0).any() | ~((category == 0) & (weights != 0)).any()
    status = jnp.where(found.flat & (found.evaluations == 1), jnp.int32(Status.RANK_DEFICIENT), found.status)
    # A penalty may give a maximum even though a category is empty.
    lacks_category = empty & ((status != Status.OK) | (penalty is None))
    status = jnp.where(lacks_category, jnp.int32(Status.EMPTY_CATEGORY), status)
    return Solution(jnp.where(status == Status.OK, found.theta, 0), status)


class Fitted(NamedTuple):
    theta: Array
    status: Array
    loglik: Array  # without the penalty
    gain: Array  # in the objective, over ideal calibration
    information: Array  # without the penalty


def fit(model: Model, category: Array, weights: Array, penalty: Penalty = None) -> Fitted:
    """`solve`, with what a report needs at the maximum."""
    theta, status = solve(model, category, weights, penalty)
    objective = Objective.of(model, category, weights, penalty)
    here = likelihood.expand(model, objective.sample, theta)
    gain = objective.value(theta) - objective.value(jnp.zeros_like(theta))
    return Fitted(theta, status, here.value, gain, here.information)


def hold(model: Model, free: Array) -> tuple[Model, Ridge]:
    """Hold at ideal the parameters where `free` is 0. The shapes do not change, so nothing is compiled again."""
    return model._replace(basis=model.basis * free[None, None, :]), Ridge(jnp.diag(1 - free))


def differentiable(model: Model, category: Array, weights: Array, penalty: Penalty, theta: Array) -> Array:
    """The estimate `theta` as a differentiable function of the model, the weights and the penalty."""
    return newton.implicit(Objective.of(model, category, weights, penalty), theta)


def one_step(model: Model, category: Array, weights: Array, penalty: Penalty, theta: Array) -> Array:
    """One Newton step from `theta` under other weights; NaN if they leave the information singular."""
    return Objective.of(model, category, weights, penalty).one_step(theta)


def profile(objective: Objective, origin: Array, directions: Array) -> Array:
    """The maximum of the objective over `origin + directions @ u`. Zero columns are ignored."""

    def restricted(u: Array) -> Expansion:
        here = objective.expand(origin + directions @ u)
        return Expansion(here.value, here.score @ directions, directions.T @ here.information @ directions)

    scale = objective.scale @ directions**2
    found = newton.maximise(restricted, jnp.zeros_like(origin), scale, objective.sample.weights.sum(), drop_flat=True)
    return objective.value(origin + directions @ found.theta)
