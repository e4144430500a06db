"""Refitting a multinomial model from the full-sample fit.

At that fit every row's score and information are fixed columns, so one matrix product gives each replicate its
exact first Newton step. The full sample's third derivatives correct that step, and a few scores finish it.
"""

from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from recalibrax.core import likelihood, quasi_newton
from recalibrax.core.likelihood import Model
from recalibrax.core.linalg import invert
from recalibrax.core.status import Status

# Far enough out every score is tiny, even under separation. A lane that moves a log odds further is not trusted.
_FURTHEST_LOG_ODDS = 10.0


class Curvature(NamedTuple):
    """Worth its memory only for a few destinations: the columns grow as K^4."""

    columns: Array  # (m, rows): observed and expected features in each destination, then the information
    derivative: Array  # (P, P, P), of the full sample's information
    scale: Array


class Anchor(NamedTuple):
    rows: Array  # the subjects of known status; padding has all its features 0
    model: Model  # on those rows
    category: Array
    theta: Array
    inverse: Array
    reach: Array  # (F, F); d' reach d bounds the squared change of any row's log odds when its coefficients move by d
    curvature: Curvature | None

    def refit(self, weights: Array, report: Array) -> tuple[Array, Array]:
        """Fit each lane of `weights` (rows, lanes). The status is NOT_CONVERGED where Newton's method must decide."""
        model = self.model
        if self.curvature is None:
            samples = jax.vmap(likelihood.tally, (None, None, 1))(model, self.category, weights)
            totals = samples.totals
            score = jax.vmap(likelihood.score, (None, 0, None))(model, samples, self.theta)
            step = score @ self.inverse
            inverse = jnp.broadcast_to(self.inverse, (len(score), *self.inverse.shape))
        else:
            totals, step, inverse = jax.vmap(self._corrected_step, 1)(self.curvature.columns @ weights)

        def scores(theta: Array) -> Array:
            return jax.vmap(model.project)(totals - _expected(model, weights, theta))

        def size(step: Array) -> Array:
            return jnp.abs(step @ report.T).max(1)

        empty = (totals[:, :, 0] == 0).any(1)
        start = jnp.where(empty[:, None], jnp.nan, self.theta[None, :] + step)
        theta, settled = quasi_newton.refine(scores, start, inverse, size, size(step))
        moved = jnp.einsum("kfp,rp->rkf", model.basis, theta - self.theta[None, :])
        near = ((moved @ self.reach * moved).sum(2) < _FURTHEST_LOG_ODDS**2).all(1)
        status = jnp.where(settled & near, Status.OK, Status.NOT_CONVERGED)
        return theta, jnp.where(empty, Status.EMPTY_CATEGORY, status).astype(jnp.int32)

    def _corrected_step(self, sums: Array) -> tuple[Array, Array, Array]:
        assert self.curvature is not None
        _, derivative, scale = self.curvature
        destinations, features = self.model.offset.shape
        first, second = jnp.split(sums, [2 * destinations * features])
        totals, expected = first.reshape(2, destinations, features)
        score = self.model.project(totals - expected)
        information = likelihood.assemble_information(self.model, second.reshape(-1, features * (features + 1) // 2))
        step = invert(information, scale).matrix @ score
        change = derivative @ step
        inverse = invert(information + change, scale).matrix
        return totals, step - inverse @ (change @ step) / 2, inverse


def build(
    model: Model, category: Array, weights: Array, theta: Array, rows: Array, filled: Array, curved: bool
) -> Anchor:
    """Anchor at the estimate `theta`, on the `rows` that are `filled`."""
    model = model.take(rows)
    model = model._replace(features=jnp.where(filled[None, :], model.features, 0))
    weights = jnp.where(filled, weights[rows], 0)
    features = model.features
    scale = likelihood.information_scale(model, weights)
    inverse = invert(likelihood.information(model, weights, theta), scale).matrix
    gram = features @ features.T
    leverage = (features * (invert(gram, jnp.diag(gram), drop_flat=True).matrix @ features)).sum(0)
    curvature = None
    if curved:
        covariances, products = likelihood.curvature_factors(model, theta)
        derivative = jax.jacfwd(lambda theta: likelihood.information(model, weights, theta))(theta)
        outcomes = likelihood.indicators(model, category[rows])
        fitted, _ = likelihood.normalise(model.log_odds(theta))
        pairs = (outcomes, features), (fitted, features), (covariances, products)
        columns = jnp.concatenate([(left[:, None] * right[None]).reshape(-1, len(rows)) for left, right in pairs])
        curvature = Curvature(columns, derivative, scale)
    return Anchor(rows, model, category[rows], theta, inverse, gram * leverage.max(), curvature)


def _expected(model: Model, weights: Array, theta: Array) -> Array:
    """The fitted counterpart of `Tally.totals` (lanes, K, F), with the lanes kept last while rows are summed.

    This is the hot loop. An array for each destination is a tenth faster than `likelihood.normalise`, and needs no
    guard: an overflow gives NaN, which leaves the lane to Newton's method.
    """
    odds = [jnp.exp(model.features.T @ each) for each in jax.vmap(model.coefficients, out_axes=2)(theta)]
    if model.possible is not None:
        odds = [jnp.where(possible[:, None], each, 0) for possible, each in zip(model.possible, odds, strict=True)]
    in_reference = weights / (1 + reduce(jnp.add, odds))
    return jnp.stack([model.features @ (each * in_reference) for each in odds]).transpose(2, 0, 1)
