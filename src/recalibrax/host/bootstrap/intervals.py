"""Percentile and BCa intervals from replicates, and their Monte Carlo errors."""

import numpy as np
from scipy import special

METHODS = ("percentile", "bca")


def too_many_failed(failed: int, replicates: int, level: float) -> bool:
    """Failed replicates are the extreme ones. Once they could fill a whole tail, that end is unknown."""
    return failed > replicates * (1 - level) / 2 * (1 + 1e-9)


def acceleration(influence: np.ndarray) -> float:
    """Efron's (1987) acceleration, from the units' influence values."""
    variance = (influence**2).sum()
    return float((influence**3).sum() / (6 * variance**1.5)) if variance > 0 else 0.0


def interval(draws: np.ndarray, level: float, bca: tuple[float, float] | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The two ends, and their Monte Carlo errors. `bca` holds the estimate and its acceleration.

    An end's error is that of its tail probability, carried through the empirical quantile function.
    """
    count, tails = len(draws), np.array([1 - level, 1 + level]) / 2
    variance = tails * (1 - tails)
    if bca is not None:
        estimate, accelerated = bca
        below = np.clip(((draws < estimate).mean() + (draws <= estimate).mean()) / 2, 0.5 / count, 1 - 0.5 / count)
        bias = special.ndtri(below)
        shifted = bias + special.ndtri(tails)
        stretch = 1 / np.maximum(1 - accelerated * shifted, 1e-6)
        adjusted = bias + shifted * stretch
        tails = special.ndtr(adjusted)
        # The bias correction is estimated from the same draws, which adds a correlated error.
        gain = (1 + stretch**2) * np.exp((bias**2 - adjusted**2) / 2)
        variance = (
            tails * (1 - tails) + gain**2 * below * (1 - below) - 2 * gain * (np.minimum(tails, below) - tails * below)
        )
    error = np.sqrt(variance.clip(0) / count)
    lower, ends, upper = np.quantile(draws, np.clip([tails - error, tails, tails + error], 0, 1))
    return ends, (upper - lower) / 2
