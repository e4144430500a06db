"""Estimates as functions of weights: what standard errors differentiate and what the bootstrap repeats."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from recalibrax.core import estimate, nodes
from recalibrax.core.anchor import Anchor
from recalibrax.core.estimate import Penalty
from recalibrax.core.likelihood import Model, Tally
from recalibrax.core.status import Status
from recalibrax.core.weighting import Refitted, Weighting, Weights


class Statistic(Protocol):
    """A vector of estimates, held as a pytree of arrays."""

    def linearised(self, weights: Weights) -> Array:
        """The estimates (V,) at the cohort's own weights, differentiable in them."""

    def one_step(self, weights: Weights) -> Array:
        """The estimates (V,) under other weights, with one Newton step in place of each fit."""


class Replicable(Protocol):
    """Estimates that the bootstrap can repeat, with a status for each part that can fail alone."""

    def exact(self, weights: Weights) -> tuple[Array, Array]:
        """The estimates (V,) and statuses (parts,) under other weights, from the rows."""


class Shortcut(Protocol):
    """A faster way to a statistic's replicates, which knows when it cannot be trusted."""

    def quick(self, weights: Refitted) -> tuple[Array, Array]:
        """Estimates (lanes, V) and statuses (lanes, parts). NOT_CONVERGED leaves a lane to `Replicable.exact`."""


class ReportedScale(NamedTuple):
    """From theta to the parameters as they are reported. It holds JAX arrays, or NumPy's after `on_host`."""

    ideal: Any  # (P,)
    matrix: Any  # (P, P)

    def __call__(self, theta: Any) -> Any:
        """For any leading axes on `theta`."""
        departure = theta @ self.matrix.T
        return departure.__array_namespace__().broadcast_to(self.ideal, departure.shape) + departure

    def covariance(self, of_theta: Any) -> Any:
        """That of the reported parameters."""
        return self.matrix @ of_theta @ self.matrix.T

    def on_host(self) -> "ReportedScale":
        """For NumPy arguments, with nothing to compile."""
        return jax.device_get(self)


class Parameters(NamedTuple):
    """The parameters of a fitted model, as a `Statistic`."""

    model: Model
    category: Array
    penalty: Penalty
    theta: Array
    report: ReportedScale

    def linearised(self, weights: Weights) -> Array:
        return self.report(estimate.differentiable(self.model, self.category, weights.known, self.penalty, self.theta))

    def one_step(self, weights: Weights) -> Array:
        return self.report(estimate.one_step(self.model, self.category, weights.known, self.penalty, self.theta))

    def exact(self, weights: Weights) -> tuple[Array, Array]:
        theta, status = estimate.solve(self.model, self.category, weights.known, self.penalty)
        return self.report(theta), status[None]


class OnNodes(NamedTuple):
    """The shortcut for one transition. The panels' extra columns are the event indicator times each feature."""

    panels: nodes.Panels
    model: Model  # on the nodes
    theta: Array
    report: ReportedScale

    def quick(self, weights: Refitted) -> tuple[Array, Array]:
        at_nodes, totals = self.panels.reduce(lambda rows: weights.weights(rows).known)
        theta, status = nodes.refit(self.model, Tally(at_nodes, totals[:, None]), self.theta, self.report.matrix)
        return self.report(theta), status[:, None]


class FromAnchor(NamedTuple):
    """The shortcut for several destinations."""

    anchor: Anchor
    report: ReportedScale

    def quick(self, weights: Refitted) -> tuple[Array, Array]:
        theta, status = self.anchor.refit(weights.weights(self.anchor.rows).known, self.report.matrix)
        return self.report(theta), status[:, None]


def replicate_quickly(weighting: Weighting, shortcut: Shortcut, case: Array) -> tuple[Array, Array]:
    """Estimates and statuses for each lane of case weights (n, lanes), leaving hard lanes NOT_CONVERGED."""
    weights, solved = weighting.refit(case, exact=False)
    values, status = shortcut.quick(weights)
    return values, jnp.where(solved[:, None], status, jnp.int32(Status.NOT_CONVERGED))


def replicate_exactly(weighting: Weighting, statistic: Replicable, case: Array) -> tuple[Array, Array]:
    """As `replicate_quickly`, with the very code of a single fit."""
    weights, solved = weighting.refit(case, exact=True)
    values, status = jax.vmap(statistic.exact, in_axes=1)(weights.weights())
    return values, jnp.where(solved[:, None], status, jnp.int32(Status.CENSORING_MODEL))


def derivatives(statistic: Statistic, weights: Weights, which: Array) -> tuple[Array, Weights]:
    """The estimates, and the derivatives (D, n) of those numbered `which` in the two kinds of row weight."""
    values, pull_back = jax.vjp(statistic.linearised, weights)
    return values, jax.vmap(pull_back)(jax.nn.one_hot(which, len(values), dtype=values.dtype))[0]


def through_censoring(weighting: Weighting, by_row_weight: Weights) -> Array:
    """Carry one row of `derivatives` on to the case weights (n,): the infinitesimal jackknife's influence values."""
    _, pull_back = jax.vjp(weighting.linearised, jnp.ones_like(weighting.sampling))
    return pull_back(by_row_weight)[0]
