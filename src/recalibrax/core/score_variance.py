"""The variance of the score that the fitted model expects. The observed one collapses when events are few.

These functions take JAX arrays, or NumPy's, which need no compilation.
"""

from typing import Any


def typical_weights(category: Any, weights: Any, categories: int) -> Any:
    """What a subject in each category counts for (categories,): sum w^2 / sum w, or everyone's if it has nobody."""
    xp = weights.__array_namespace__()
    inside = (category[None, :] == xp.arange(categories, dtype=category.dtype)[:, None]).astype(weights.dtype)
    mass = inside @ weights
    squares = inside @ weights**2
    return xp.where(mass > 0, squares / xp.where(mass > 0, mass, 1), squares.sum() / mass.sum())


def expected_score_variance(features: Any, basis: Any, fitted: Any, weights: Any, counts_for: Any) -> Any:
    """(P, P), when a row lands in each category with its `fitted` chance (K + 1, n) and then `counts_for` so much.

    Where every category counts for 1, this is the information.
    """
    xp = weights.__array_namespace__()
    destinations, width, _ = basis.shape
    chance = fitted[1:]
    own = counts_for[1:]
    shared = own[:, None, None] + own[None, :, None] - (counts_for @ fitted)[None, None, :]
    by_row = chance[:, None, :] * (xp.diag(own)[:, :, None] - shared * chance[None, :, :]) * weights[None, None, :]
    products = features[:, None, :] * features[None, :, :]
    sums = by_row.reshape(destinations**2, -1) @ products.reshape(width**2, -1).T
    by_coefficient = sums.reshape(destinations, destinations, width, width).transpose(0, 2, 1, 3)
    flat = basis.reshape(destinations * width, -1)
    return flat.T @ by_coefficient.reshape(len(flat), len(flat)) @ flat


def expected_covariance(features: Any, basis: Any, fitted: Any, category: Any, weights: Any) -> Any:
    """The sandwich (P, P) with that variance inside. Without weights it is the inverse information."""
    xp = weights.__array_namespace__()
    counts_for = typical_weights(category, weights, len(fitted))
    information = expected_score_variance(features, basis, fitted, weights, xp.ones_like(counts_for))
    # A row that is heavy for its category, as where many are censored, would be heavy in any other too.
    relative = weights / counts_for[category]
    variance = expected_score_variance(features, basis, fitted, weights * relative, counts_for)
    return xp.linalg.solve(information, xp.linalg.solve(information, variance).T)
