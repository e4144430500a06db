"""Profile-likelihood intervals and the likelihood-ratio test, which hold only for unweighted, unclustered data."""

import numpy as np
from jax import Array
from scipy import special

from recalibrax.core import estimate
from recalibrax.core.statistics import Parameters
from recalibrax.host.base.runtime import compiled, in_float64
from recalibrax.host.data.outcome import Outcome

_DOUBLINGS = 20
_FIRST_TRIAL = 1.25  # times the Wald distance
_PRECISION = 1e-9  # in standard errors


@in_float64()
def profile_bounds(
    parameters: Parameters, outcome: Outcome, covariance: np.ndarray, which: np.ndarray, level: float
) -> np.ndarray:
    """Lower and upper ends (2, P) for the parameters in `which`, and NaN for the others.

    `covariance` is the inverse information; it only guides the search.
    """
    from scipy.optimize import brentq

    report = parameters.report.on_host()
    theta = np.asarray(parameters.theta)
    to_theta = np.linalg.inv(report.matrix)
    values = report(theta)
    critical = special.ndtri((1 + level) / 2)
    best = float(_profile(parameters, outcome.row_weights.known, theta, np.zeros_like(to_theta)))

    def excess(distance: float, index: int) -> float:
        """The root of the deviance, less its critical value, so many standard errors from the estimate."""
        origin = theta + distance * to_theta @ covariance[index] / np.sqrt(covariance[index, index])
        value = _profile(parameters, outcome.row_weights.known, origin, to_theta * (np.arange(len(theta)) != index))
        return np.sqrt(2 * max(best - float(value), 0)) - critical

    bounds = np.full((2, len(theta)), np.nan)
    for index in which:
        for end, side in enumerate((-1, 1)):
            trials = side * _FIRST_TRIAL * critical * 2.0 ** np.arange(_DOUBLINGS)
            far = next((trial for trial in trials if excess(trial, index) > 0), None)
            distance = side * np.inf if far is None else brentq(excess, 0, far, (index,), xtol=_PRECISION)
            bounds[end, index] = values[index] + distance * np.sqrt(covariance[index, index])
    return bounds


@compiled
def _profile(parameters: Parameters, weights: Array, origin: Array, directions: Array) -> Array:
    objective = estimate.Objective.of(parameters.model, parameters.category, weights, parameters.penalty)
    return estimate.profile(objective, origin, directions)
