"""A fitted calibration curve, and its bands."""

import math
from dataclasses import dataclass

import numpy as np

from recalibrax.core.pseudo import Link
from recalibrax.host.assessment.links import link_slope, to_link, uncertain
from recalibrax.host.assessment.spline import COEFFICIENTS, Spline, heights
from recalibrax.host.base.columns import Column, ColumnReader
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.predictions import read_risks
from recalibrax.host.model.inference import Uncertainty

_BAND_POINTS = 200
_BAND_DRAWS = 20_000
_DRAWS_AT_ONCE = 2000
_CELLS_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Curve:
    """The observed risk as a smooth function of the predicted one."""

    spline: Spline
    coefficients: np.ndarray
    uncertainty: Uncertainty
    typical: np.ndarray  # see `PreparedTransition`
    link: Link

    def at(self, risks: np.ndarray, level: float, simultaneous: bool) -> Estimate:
        """Wald limits on the link scale; a simultaneous band holds over the whole range of the cohort's predictions."""
        wide = self.uncertainty.interval_covariance
        if simultaneous:
            multiplier = self._critical_value(self.noise(_BAND_DRAWS), wide, level)
        else:
            multiplier = self.uncertainty.multiplier(level)
        design = self.spline.design_at(risks, self.link)
        linear = design @ self.coefficients
        margin = multiplier * _spread(design, wide)
        se = link_slope(linear, self.link) * _spread(design, self.uncertainty.covariance)
        return Estimate(
            value=heights(risks, linear, self.link),
            se=np.where(uncertain(risks), se, 0),
            lower=heights(risks, linear - margin, self.link),
            upper=heights(risks, linear + margin, self.link),
        )

    def band(self, draws: np.ndarray, risks: np.ndarray, level: float, simultaneous: bool) -> np.ndarray:
        """(2, m), from bootstrap `draws` of the coefficients.

        It is symmetric on the link scale: percentiles would double the spline's bias where subjects are sparse.
        """
        design = self.spline.design_at(risks, self.link)
        errors = draws - self.coefficients
        if simultaneous:
            covariance = np.cov(draws.T)
            margin = self._critical_value(errors, covariance, level) * _spread(design, covariance)
        else:
            count = math.ceil(len(design) * len(draws) / _CELLS_AT_ONCE)
            blocks = np.array_split(design, min(len(design), count))
            margin = np.concatenate([np.quantile(np.abs(block @ errors.T), level, axis=1) for block in blocks])
        return heights(risks, design @ self.coefficients + np.outer([-1, 1], margin), self.link)

    def noise(self, count: int) -> np.ndarray:
        """(count, 4): sampling errors of the coefficients. They are the same every time, so no result needs a seed."""
        covariance = self.uncertainty.interval_covariance
        if np.isnan(covariance).any():
            return np.full((count, COEFFICIENTS), np.nan)
        variances, axes = np.linalg.eigh(covariance)
        root = axes * np.sqrt(variances.clip(0)) @ axes.T
        rng = np.random.default_rng(0)
        normal = rng.standard_normal((count, COEFFICIENTS)) @ root
        df = self.uncertainty.degrees_of_freedom
        return normal if df is None else normal / np.sqrt(rng.chisquare(df, (count, 1)) / df)

    def _critical_value(self, errors: np.ndarray, covariance: np.ndarray, level: float) -> float:
        """The quantile of the largest standardised error along the curve, from `errors` (draws, 4)."""
        x = to_link(self.typical[uncertain(self.typical)], self.link)
        # An even grid covers the tails, and some of the quantiles cover where the subjects crowd.
        design = self.spline.design(np.concatenate([np.linspace(x[0], x[-1], _BAND_POINTS), x[::4]]))
        standardised = design / _spread(design, covariance)[:, None]
        blocks = np.array_split(errors, math.ceil(len(errors) / _DRAWS_AT_ONCE))
        largest = np.concatenate([np.abs(block @ standardised.T).max(1) for block in blocks])
        return float(np.quantile(largest, level))


def read_curve_points(p: Column) -> np.ndarray:
    return read_risks(ColumnReader(), "p", [p] if np.ndim(p) == 0 else p)


def _spread(design: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.sqrt((design @ covariance * design).sum(1).clip(0))
