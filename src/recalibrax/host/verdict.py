"""One plain sentence on calibration, which claims no more than the intervals show."""

from typing import NamedTuple

import numpy as np

from recalibrax.host.cohort import Cohort
from recalibrax.host.design import Layout
from recalibrax.host.display import percent, span
from recalibrax.host.inference import Test, Uncertainty
from recalibrax.host.outcome import Outcome

CLOSE_ODDS_RATIO = 1.25


class Evidence(NamedTuple):
    level: float
    slope: tuple[float, float] | None  # its interval, when there is just one
    test: Test | None  # of ideal calibration
    shift_bound: float | None
    binary: Cohort | None  # for one transition, whose mean risks the sentence can quote
    level_only: bool = False  # no slope was fitted
    bends: bool = False  # the curve is not a straight line

    def verdict(self) -> str:
        close = not self.bends and self.shift_bound is not None and self.shift_bound < np.log(CLOSE_ODDS_RATIO)
        typically = f"an update would typically change the odds by less than {CLOSE_ODDS_RATIO - 1:.0%}"
        by_little = f", though {typically}" if close else ""
        if self.slope is not None and (self.slope[1] < 1 or self.slope[0] > 1):
            lower, upper = self.slope
            interval = f"the {percent(self.level)} interval for the slope is {span(lower, upper)}"
            if upper < 0:
                return f"The predictions run backwards, with higher predictions going with lower risk: {interval}."
            if lower <= 0:
                return f"The predictions are too extreme, and may not rank subjects at all: {interval}."
            return f"The predictions are too {'extreme' if upper < 1 else 'compressed'}: {interval}{by_little}."
        if self.test is not None and self.test.p_value < 1 - self.level:
            means = ""
            if self.binary is not None:
                predicted, observed = self.binary.mean_predicted[1], self.binary.observed[1]
                means = f": the mean predicted risk is {predicted:.1%} and the observed risk {observed:.1%}"
            return f"The predictions depart from ideal calibration by more than chance explains{means}{by_little}."
        if self.bends:
            return "The slope and intercept show no clear fault, but the curve bends, so some predictions are off."
        if close:
            scope = "on average" if self.level_only else "under this model"
            return f"The predictions are close to ideal {scope}: with {percent(self.level)} confidence, {typically}."
        return (
            f"These data cannot tell whether the predictions need updating: at the {percent(self.level)} level they "
            "allow both no change and a change that would matter."
        )


def shift_bound(
    layout: Layout, values: np.ndarray, uncertainty: Uncertainty, level: float, log_ratios: np.ndarray, outcome: Outcome
) -> float | None:
    """Over destinations, the largest root-mean-square change in log odds plus its margin of error."""
    features, sampling = np.vstack([np.ones(outcome.n), log_ratios]), outcome.subjects.sampling
    moments = (features * sampling) @ features.T / sampling.sum()
    change = layout.basis @ (values - layout.ideal)
    squared = (change @ moments * change).sum(1)
    variance = (moments @ layout.basis * (layout.basis @ uncertainty.interval_covariance)).sum((1, 2))
    bound = float((np.sqrt(squared.clip(0)) + uncertainty.multiplier(level) * np.sqrt(variance.clip(0))).max())
    return None if np.isnan(bound) else bound
