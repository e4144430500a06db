"""Percentile and BCa intervals from replicates, and their Monte Carlo errors."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy import special

IntervalMethod = Literal["percentile", "bca"]
METHODS: tuple[IntervalMethod, ...] = get_args(IntervalMethod)

_FEWEST_IN_A_TAIL = 5
_ROUNDING = 1e-9  # 1 - level is inexact, and a count on the very limit must pass
_LEAST_DENOMINATOR = 1e-6  # at 0, BCa's map of the tails would turn back on itself


class Ends(NamedTuple):
    """Each is (2,): for the lower end, then the upper."""

    values: np.ndarray
    errors: np.ndarray  # Monte Carlo standard errors


def no_ends() -> Ends:
    return Ends(np.full(2, np.nan), np.full(2, np.nan))


def too_many_failed(failed: int, replicates: int, level: float) -> bool:
    """Failed replicates are the extreme ones. Once they could fill a whole tail, that end is unknown."""
    return failed > _in_a_tail(replicates, level) * (1 + _ROUNDING)


def too_few_replicates(replicates: int, level: float) -> bool:
    return _in_a_tail(replicates, level) < _FEWEST_IN_A_TAIL * (1 - _ROUNDING)


def acceleration(influence: np.ndarray) -> float:
    """Efron's (1987) acceleration, from the units' influence values."""
    variance = (influence**2).sum()
    return float((influence**3).sum() / (6 * variance**1.5)) if variance > 0 else 0.0


def interval(draws: np.ndarray, level: float, bca: tuple[float, float] | None = None) -> Ends:
    """`bca` holds the estimate and its acceleration.

    An end's error is that of its tail probability, carried through the empirical quantile function.
    """
    tails = np.array([1 - level, 1 + level]) / 2
    variance = tails * (1 - tails)
    if bca is not None:
        tails, variance = _bca_tails(draws, tails, *bca)
    error = np.sqrt(variance.clip(0) / len(draws))
    below, ends, above = np.quantile(draws, np.clip([tails - error, tails, tails + error], 0, 1))
    return Ends(ends, (above - below) / 2)


def _bca_tails(
    draws: np.ndarray, nominal: np.ndarray, estimate: float, acceleration: float
) -> tuple[np.ndarray, np.ndarray]:
    """The adjusted tail probabilities, and their variances for a single draw."""
    half_a_draw = 0.5 / len(draws)
    below = ((draws < estimate).mean() + (draws <= estimate).mean()) / 2
    below = np.clip(below, half_a_draw, 1 - half_a_draw)
    bias = special.ndtri(below)
    shifted = bias + special.ndtri(nominal)
    stretch = 1 / np.maximum(1 - acceleration * shifted, _LEAST_DENOMINATOR)
    adjusted = bias + shifted * stretch
    tails = special.ndtr(adjusted)

    # The bias correction is estimated from the same draws, which adds a correlated error.
    gain = (1 + stretch**2) * np.exp((bias**2 - adjusted**2) / 2)
    covariance = np.minimum(tails, below) - tails * below
    return tails, tails * (1 - tails) + gain**2 * below * (1 - below) - 2 * gain * covariance


def _in_a_tail(replicates: int, level: float) -> float:
    return replicates * (1 - level) / 2
