"""Intervals for ICI, E50, E90 and Emax: the distances of a curve from the diagonal.

Noise only adds to a distance, so these estimates are biased upward. That makes the usual percentile a safe upper end.
The lower end inverts a test: among true curves on the ray from the diagonal to the fitted curve, it is the distance
of the first that could plausibly give so large an estimate, and 0 if the diagonal could.
"""

import numpy as np

from recalibrax.host.assessment.curve import Curve
from recalibrax.host.assessment.measured import GAPS, Measured
from recalibrax.host.assessment.spline import IDEAL, departure, heights

_DRAWS = 1000
_STEPS = 10  # along the ray
_NO_DISTANCE = 1e-9


def gap_intervals(
    curve: Curve, measured: Measured, level: float, draws: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """The two ends for each of the `GAPS`, from bootstrap `draws` of the coefficients or else from normal errors."""
    errors = curve.noise(_DRAWS) if draws is None else draws[:_DRAWS] - curve.coefficients
    if np.isnan(errors).any():
        return {name: np.full(2, np.nan) for name in GAPS}
    design = curve.spline.design_at(curve.typical, curve.link)
    ray = departure(curve.coefficients)

    def gaps(coefficients: np.ndarray) -> np.ndarray:
        fitted = heights(curve.typical, coefficients @ design.T, curve.link)
        return _summarised(np.abs(fitted - curve.typical))

    def largest_plausible(scale: float) -> np.ndarray:
        """The estimates that chance could give, were the truth this far along the ray."""
        return np.quantile(gaps(IDEAL + scale * ray + errors), (1 + level) / 2, axis=0)

    [observed] = gaps(curve.coefficients[None])
    # The steps go where the lower ends are likely to be: within twice the largest relative margin of the fit.
    relative_margin = (largest_plausible(1) / np.maximum(observed, _NO_DISTANCE) - 1).max()
    nearest = np.clip(1 - 2 * relative_margin, 0, 1)
    scales = np.unique([0, *np.linspace(nearest, 1, _STEPS)])
    limits = np.maximum.accumulate([largest_plausible(scale) for scale in scales])
    truths = gaps(IDEAL + scales[:, None] * ray)
    truths[scales == 0] = 0  # exactly, whatever the rounding

    # The simulation runs on quantiles of the cohort, so its ends are carried over to the exact estimates.
    intervals = {}
    for name, simulated, limit, truth in zip(GAPS, observed, limits.T, truths.T, strict=True):
        value = measured.value(name)
        lower = np.interp(simulated, limit, truth)
        if simulated > 0:
            lower *= value / simulated
        intervals[name] = np.array([min(lower, value), value + max(limit[-1] - simulated, 0)])
    return intervals


def _summarised(distances: np.ndarray) -> np.ndarray:
    """(draws, gaps), from the distances at the typical risks. The two extremes count only towards the largest."""
    ascending = np.sort(distances[:, 1:-1])
    last = ascending.shape[1] - 1
    by_name = {
        "ici": ascending.mean(1),
        "e50": ascending[:, round(0.5 * last)],
        "e90": ascending[:, round(0.9 * last)],
        "emax": distances.max(1),
    }
    return np.column_stack([by_name[name] for name in GAPS])
