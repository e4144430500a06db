"""Quantiles under sampling weights."""

import numpy as np


def weighted_quantiles(ascending: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """By the rule of `core.measures.Distances.quantile`: the average of the values over one unit of weight."""
    reached = np.cumsum(weights)
    quantiles = []
    for start in max(reached[-1] - 1, 0) * shares:
        first = np.searchsorted(reached, start, "right")
        last = np.searchsorted(reached, start + 1)
        values = ascending[first : last + 1]
        overlap = np.diff((reached[first : last + 1] - start).clip(0, 1), prepend=0)
        # Measured from the first value, so that tied values give exactly their own value.
        quantiles.append(values[0] + overlap @ (values - values[0]) / overlap.sum())
    return np.array(quantiles)
