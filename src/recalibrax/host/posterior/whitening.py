"""Finding the coordinates in which a posterior is nearly a standard normal."""

from typing import Any

import jax
import numpy as np
from jax import Array, lax

from recalibrax.core.bayes.density import Custom, Density, Point, Whitened
from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.bayes.hierarchy import Hierarchy
from recalibrax.host.base.runtime import in_threads
from recalibrax.host.update.mode import find_mode

SCALES_DF = 5  # of the Student's t that proposes the scales
_BATCH = 256
_ROUNDS = 4
_WIDE_START = 1.5  # of the latent scales
_ELITE = 24  # the largest weights are levelled to this many, so that no round collapses on one point

_roots = jax.jit(Hierarchy.roots)


@jax.jit
def _points(source: Density | Whitened | Custom, positions: Array) -> Point:
    return lax.map(source.point, positions)


def points(source: Density | Whitened | Custom, positions: np.ndarray) -> Any:
    """The `Point` of each row, as NumPy arrays."""
    padded = np.pad(positions, ((0, -len(positions) % _BATCH), (0, 0))).reshape(-1, _BATCH, positions.shape[1])
    batches = in_threads(lambda batch: jax.device_get(_points(source, batch)), list(padded))
    return Point(*(np.concatenate(parts)[: len(positions)] for parts in zip(*batches, strict=True)))  # type: ignore[arg-type]


def student_t(rng: np.random.Generator, count: int, size: int, df: float) -> tuple[np.ndarray, np.ndarray]:
    """Draws (count, size) of a standard multivariate t in antithetic pairs, and their log density up to a constant."""
    half = rng.standard_normal((-(-count // 2), size)) / np.sqrt(rng.chisquare(df, (-(-count // 2), 1)) / df)
    draws = np.concatenate([half, -half])[:count]
    return draws, -(df + size) / 2 * np.log1p((draws**2).sum(1) / df)


def whiten(likelihood: GroupedLikelihood, prior: Hierarchy, rng: np.random.Generator) -> tuple[Whitened, np.ndarray]:
    """The coordinates, and the mode (G, P) at which they expand the likelihood.

    Learned scales take a few rounds: find the mode given typical scales, then the scales' mean and covariance under
    the expansion there, by importance sampling.
    """
    scales = prior.size
    centre = np.zeros(scales)
    root = np.eye(scales)
    mode = find_mode(likelihood, _roots(prior, centre + _WIDE_START) if scales else prior.roots(centre))  # type: ignore[arg-type]
    coordinates: Any = Whitened(prior, mode.quadratic, centre, root, None if scales else mode.conditional)  # type: ignore[arg-type]
    for _ in range(_ROUNDS if scales else 0):
        proposed, log_proposal = student_t(rng, _BATCH, scales, SCALES_DF)
        found = points(coordinates, np.pad(proposed, ((0, 0), (0, coordinates.size - scales))))
        log_weights = np.nan_to_num(found.log_prior + found.log_likelihood - log_proposal, nan=-np.inf)
        weights = np.exp(np.minimum(log_weights - np.sort(log_weights)[-_ELITE], 0))
        centre = np.average(found.latent, 0, weights)
        root = np.linalg.cholesky(np.cov(found.latent.T, aweights=weights).reshape(scales, scales))
        # Above the mean, because the large scales are those under which the likelihood's shape matters.
        mode = find_mode(likelihood, _roots(prior, centre + np.linalg.norm(root, axis=1) / 2), mode)
        coordinates = Whitened(prior, mode.quadratic, centre, root, None)  # type: ignore[arg-type]
    return jax.device_put(coordinates), np.asarray(mode.theta)


def effective_parameters(information: np.ndarray, theta: np.ndarray) -> float:
    """The trace of the information (G, P, P) times the covariance of the draws (chains, draws, G, P)."""
    mean = theta.mean((0, 1))
    departures = np.moveaxis((theta - mean).reshape(-1, *mean.shape), 0, 1)
    return float(np.clip((departures @ information * departures).sum() / departures.shape[1], 0, mean.size))
