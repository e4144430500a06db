"""A fitted calibration curve: its bands, and intervals for its distance from the diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalibrax.host.assessment.spline import IDEAL, Spline, from_link, to_link
from recalibrax.host.base.columns import Column, ColumnReader
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.predictions import read_risks
from recalibrax.host.model.inference import Uncertainty

_BAND_POINTS = 200
_BAND_DRAWS = 20_000
_GAP_DRAWS = 1000
_GAP_STEPS = 10


@dataclass(frozen=True, eq=False)
class Curve:
    spline: Spline
    coefficients: np.ndarray
    uncertainty: Uncertainty
    typical: np.ndarray  # the cohort's smallest risk, evenly spaced quantiles, and its largest
    link: str = "logit"

    def at(self, risks: Column, level: float, simultaneous: bool = False) -> Estimate:
        """Wald limits on the link scale; a simultaneous band holds over the whole range of the cohort's predictions."""
        multiplier = self.uncertainty.multiplier(level)
        if simultaneous:
            multiplier = self.critical_value(self._noise(_BAND_DRAWS), self.uncertainty.interval_covariance, level)
        risks, design = self.design(risks)
        linear, se = design @ self.coefficients, _spread(design, self.uncertainty.covariance)
        margin = multiplier * _spread(design, self.uncertainty.interval_covariance)
        value, lower, upper = (self.risks_from(risks, each) for each in (linear, linear - margin, linear + margin))
        slope = value * (1 - value) if self.link == "logit" else (1 - value) * np.exp(np.minimum(linear, 700))
        return Estimate(value, np.where((risks > 0) & (risks < 1), slope * se, 0), lower, upper)

    def design(self, risks: Column) -> tuple[np.ndarray, np.ndarray]:
        risks = read_curve_points(risks)
        return risks, self.spline.design(to_link(np.where((risks > 0) & (risks < 1), risks, 0.5), self.link))

    def risks_from(self, risks: np.ndarray, linear: np.ndarray) -> np.ndarray:
        """The curve's heights. A prediction of exactly 0 or 1 stays as it is."""
        return np.where((risks > 0) & (risks < 1), from_link(linear, self.link), risks)

    def critical_value(self, errors: np.ndarray, covariance: np.ndarray, level: float) -> float:
        """The quantile of the largest standardised error along the curve, from `errors` (draws, 4) of its
        coefficients.
        """
        x = to_link(self.typical[(self.typical > 0) & (self.typical < 1)], self.link)
        design = self.spline.design(np.concatenate([np.linspace(x[0], x[-1], _BAND_POINTS), x[::4]]))
        standardised = design / _spread(design, covariance)[:, None]
        blocks = np.array_split(errors, -(-len(errors) // 2000))
        return float(np.quantile(np.concatenate([np.abs(block @ standardised.T).max(1) for block in blocks]), level))

    def band(self, draws: np.ndarray, risks: Column, level: float, simultaneous: bool) -> np.ndarray:
        """(2, m), from bootstrap `draws` of the coefficients.

        It is symmetric on the link scale: percentiles would double the spline's bias where subjects are sparse.
        """
        (risks, design), errors = self.design(risks), draws - self.coefficients
        if simultaneous:
            covariance = np.cov(draws.T)
            margin = self.critical_value(errors, covariance, level) * _spread(design, covariance)
        else:
            blocks = np.array_split(design, min(len(design), -(-len(design) * len(draws) // 2**22)))
            margin = np.concatenate([np.quantile(np.abs(block @ errors.T), level, axis=1) for block in blocks])
        return self.risks_from(risks, design @ self.coefficients + np.outer([-1, 1], margin))

    def gap_intervals(self, values: np.ndarray, level: float, errors: np.ndarray | None = None) -> np.ndarray:
        """(2, 4) for ICI, E50, E90 and Emax, whose estimates are `values`, given `errors` (draws, 4) of the
        coefficients.

        Noise only adds to a distance, so these estimates are biased upward. That makes the usual percentile a safe
        upper end. The lower end inverts a test: among true curves on the ray from the diagonal to the fitted curve, it
        is the distance of the first that could plausibly give so large an estimate, and 0 if the diagonal could.
        """
        errors = self._noise(_GAP_DRAWS) if errors is None else errors[:_GAP_DRAWS]
        if np.isnan(errors).any():
            return np.full((2, 4), np.nan)
        departure, observed = self.coefficients - IDEAL, self._gaps(self.coefficients[None])[0]

        def plausible(scale: float) -> np.ndarray:
            return np.quantile(self._gaps(IDEAL + scale * departure + errors), (1 + level) / 2, axis=0)

        reach = 2 * float((plausible(1) / np.maximum(observed, 1e-9) - 1).max())
        scales = np.unique([0, *np.linspace(np.clip(1 - reach, 0, 1), 1, _GAP_STEPS)])
        limits = np.maximum.accumulate([plausible(scale) for scale in scales])
        truths = self._gaps(IDEAL + scales[:, None] * departure) * (scales > 0)[:, None]
        lower = np.array([np.interp(observed[k], limits[:, k], truths[:, k]) for k in range(4)])
        # The simulation runs on quantiles of the cohort, so its ends are carried over to the exact estimates.
        lower *= np.divide(values, observed, out=np.ones(4), where=observed > 0)
        return np.stack([np.minimum(lower, values), values + np.maximum(limits[-1] - observed, 0)])

    @cached_property
    def _typical_design(self) -> np.ndarray:
        return self.design(self.typical)[1]

    def _gaps(self, coefficients: np.ndarray) -> np.ndarray:
        """(draws, 4), over the `typical` subjects."""
        distance = np.abs(self.risks_from(self.typical, coefficients @ self._typical_design.T) - self.typical)
        inner = np.sort(distance[:, 1:-1])
        middle, high = (inner[:, round(share * (inner.shape[1] - 1))] for share in (0.5, 0.9))
        return np.column_stack([inner.mean(1), middle, high, distance.max(1)])

    def _noise(self, count: int) -> np.ndarray:
        """The same draws every time, so that results do not depend on a seed."""
        covariance, df = self.uncertainty.interval_covariance, self.uncertainty.degrees_of_freedom
        if np.isnan(covariance).any():
            return np.full((count, 4), np.nan)
        rng, (variances, axes) = np.random.default_rng(0), np.linalg.eigh(covariance)
        noise = rng.standard_normal((count, 4)) @ (axes * np.sqrt(variances.clip(0)) @ axes.T)
        return noise if df is None else noise / np.sqrt(rng.chisquare(df, (count, 1)) / df)


def read_curve_points(risks: Column) -> np.ndarray:
    return read_risks(ColumnReader(), "p", [risks] if np.ndim(risks) == 0 else risks)


def _spread(design: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.sqrt((design @ covariance * design).sum(1).clip(0))
