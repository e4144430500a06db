"""The multinomial logit likelihood behind every recalibration model; the binary model is K = 1.

Subjects lie on the last axis. The outcomes enter only through `Tally.totals`, so the rows may be subjects,
or any weighted points that stand in for them.
"""

from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core.newton import Expansion

SATURATED = 100.0  # a log-ratio beyond this carries no more information, so it must not set any scale
_NO_SPREAD = 1e-6  # a squared feature this small is rounding noise


class Model(NamedTuple):
    """Log odds against the reference: `(offset + basis @ theta) @ features`."""

    features: Array  # (F, n); the first row is all ones
    possible: Array | None  # (K, n); False at a structural zero
    offset: Array  # (K, F); the coefficients of ideal calibration, so that theta = 0 is no update
    basis: Array  # (K, F, P)

    def coefficients(self, theta: Array) -> Array:
        return self.offset + self.basis @ theta

    def log_odds(self, theta: Array) -> Array:
        return exclude_impossible(self.coefficients(theta) @ self.features, self.possible)

    def project(self, by_coefficient: Array) -> Array:
        """The chain rule from coefficients (K, F, ...) to parameters (P, ...)."""
        return jnp.tensordot(self.basis, by_coefficient, ((0, 1), (0, 1)))

    def take(self, rows: Array) -> "Model":
        possible = None if self.possible is None else self.possible[:, rows]
        return self._replace(features=self.features[:, rows], possible=possible)


class Tally(NamedTuple):
    """Sufficient statistics."""

    weights: Array  # (n,)
    totals: Array  # (K, F); weighted sums of the features over the subjects in each destination


def exclude_impossible(log_odds: Array, possible: Array | None) -> Array:
    return log_odds if possible is None else jnp.where(possible, log_odds, -jnp.inf)


def indicators(model: Model, category: Array) -> Array:
    """(K, n): which destination each subject reached."""
    destinations = jnp.arange(1, len(model.offset) + 1, dtype=category.dtype)
    return (category[None, :] == destinations[:, None]).astype(model.features.dtype)


def tally(model: Model, category: Array, weights: Array) -> Tally:
    return Tally(weights, (indicators(model, category) * weights[None, :]) @ model.features.T)


def normalise(log_odds: Array) -> tuple[Array, Array]:
    """The destinations' probabilities (K, n), and minus the log of the reference's (n,)."""
    # Only log odds so large that the reference is lost in rounding are shifted, so its odds can stay 1.
    large = 2 - float(np.log(jnp.finfo(log_odds.dtype).eps))
    shift = lax.stop_gradient(jnp.maximum(reduce(jnp.maximum, log_odds) - large, 0))
    odds = jnp.exp(log_odds - shift[None, :])
    # Folding over categories fuses into one loop over subjects; a reduction along that short axis does not.
    total = 1 + reduce(jnp.add, odds)
    return odds * (1 / total)[None, :], shift + jnp.log(total)


def log_probabilities(log_odds: Array) -> Array:
    """(K + 1, n), the reference first."""
    with_reference = jnp.concatenate([jnp.zeros_like(log_odds[:1]), log_odds])
    return with_reference - normalise(log_odds)[1][None, :]


def loglik(model: Model, sample: Tally, theta: Array) -> Array:
    _, log_total = normalise(model.log_odds(theta))
    return (model.coefficients(theta) * sample.totals).sum() - (sample.weights * log_total).sum()


def score(model: Model, sample: Tally, theta: Array) -> Array:
    fitted, _ = normalise(model.log_odds(theta))
    return model.project(sample.totals - (fitted * sample.weights[None, :]) @ model.features.T)


def information(model: Model, weights: Array, theta: Array) -> Array:
    """Minus the exact Hessian. It does not depend on the outcomes."""
    covariances, products = curvature_factors(model, theta)
    return assemble_information(model, (covariances * weights[None, :]) @ products.T)


def expand(model: Model, sample: Tally, theta: Array) -> Expansion:
    return Expansion(
        loglik(model, sample, theta), score(model, sample, theta), information(model, sample.weights, theta)
    )


def curvature_factors(model: Model, theta: Array) -> tuple[Array, Array]:
    """Each row's information is a Kronecker product of two symmetric matrices; these are their upper triangles."""
    fitted, _ = normalise(model.log_odds(theta))
    covariances = [q * (float(j == k) - fitted[k]) for j, q in enumerate(fitted) for k in range(j, len(fitted))]
    first, second = np.triu_indices(len(model.features))
    return jnp.stack(covariances), model.features[first] * model.features[second]


def assemble_information(model: Model, sums: Array) -> Array:
    """The (P, P) information from the weighted sums of products of `curvature_factors`."""
    destinations, features = (_positions_in_triangle(size) for size in model.offset.shape)
    full = sums[destinations[:, None, :, None], features[None, :, None, :]]
    return model.project(jnp.tensordot(full, model.basis, 2))


def information_scale(model: Model, weights: Array) -> Array:
    """The yardstick for a pivot of the information."""
    squares = (jnp.minimum(model.features**2, SATURATED**2) + _NO_SPREAD) @ weights
    return ((model.basis**2).sum(0) * squares[:, None]).sum(0)


def reach(model: Model, weights: Array) -> Array:
    """The most that a unit of each parameter moves the log odds of a row that has weight."""
    largest = jnp.where(weights[None, :] != 0, jnp.abs(model.features), 0).max(1)
    return (jnp.abs(model.basis).max(0) * largest[:, None]).sum(0)


def _positions_in_triangle(size: int) -> np.ndarray:
    positions = np.zeros((size, size), np.int32)
    positions[np.triu_indices(size)] = np.arange(size * (size + 1) // 2)
    return np.maximum(positions, positions.T)
