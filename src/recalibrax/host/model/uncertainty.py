"""A covariance of estimates, and the Wald intervals and tests built on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from recalibrax.host.base.estimates import Estimate, Test, chi_squared_test

_SINGULAR = 1e-13  # an eigenvalue of a correlation matrix


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The covariance of some estimates, and the one that their intervals use, which differs with few clusters."""

    covariance: np.ndarray
    interval_covariance: np.ndarray
    degrees_of_freedom: float | None = None  # of Student's t; None for the normal distribution

    @property
    def se(self) -> np.ndarray:
        return np.sqrt(np.diag(self.covariance))

    def multiplier(self, level: float) -> float:
        return critical_value(level, self.degrees_of_freedom)

    def margin(self, level: float) -> np.ndarray:
        return self.multiplier(level) * np.sqrt(np.diag(self.interval_covariance))

    def estimates(self, values: np.ndarray, level: float) -> Estimate:
        return Estimate(values, self.se, values - self.margin(level), values + self.margin(level))

    def select(self, which: Any) -> "Uncertainty":
        covariance, for_intervals = (matrix[which][:, which] for matrix in (self.covariance, self.interval_covariance))
        return Uncertainty(covariance, for_intervals, self.degrees_of_freedom)

    def combined(self, matrix: np.ndarray) -> "Uncertainty":
        """For the linear combinations `matrix @ estimates`. An undefined estimate spoils only those that use it."""

        def carried(covariance: np.ndarray) -> np.ndarray:
            spoiled = (matrix != 0) @ np.isnan(np.diag(covariance))
            return np.where(spoiled[:, None] | spoiled, np.nan, matrix @ np.nan_to_num(covariance) @ matrix.T)

        return Uncertainty(carried(self.covariance), carried(self.interval_covariance), self.degrees_of_freedom)

    def along(self, gradients: np.ndarray, values: np.ndarray, level: float) -> Estimate:
        """Wald intervals for `values`, whose gradients with respect to the estimates are the rows of `gradients`."""
        se, wide = (
            np.sqrt((gradients @ matrix * gradients).sum(-1).clip(0))
            for matrix in (self.covariance, self.interval_covariance)
        )
        return Estimate(values, se, values - self.multiplier(level) * wide, values + self.multiplier(level) * wide)

    def wald_test(self, departure: np.ndarray) -> Test | None:
        """The joint test that `departure` is 0, with Hotelling's F for few clusters. None if the covariance is
        singular.
        """
        count = len(departure)
        df = self.degrees_of_freedom
        spread = np.sqrt(np.diag(self.interval_covariance))
        if not (spread > 0).all() or (df is not None and df <= count - 1):
            return None
        correlation = self.interval_covariance / np.outer(spread, spread)
        if np.linalg.eigvalsh(correlation)[0] < _SINGULAR:
            return None
        statistic = float(departure / spread @ np.linalg.solve(correlation, departure / spread))
        if df is None:
            return chi_squared_test("Wald", statistic, count)
        denominator = df - count + 1
        p_value = special.fdtrc(count, denominator, statistic * denominator / (df * count))
        return Test("Wald", statistic, count, float(p_value))


def critical_value(level: float, freedom: float | None) -> float:
    """The two-sided quantile of Student's t, or of the normal distribution for None."""
    tail = (1 + level) / 2
    return float(special.ndtri(tail) if freedom is None else special.stdtrit(freedom, tail))
