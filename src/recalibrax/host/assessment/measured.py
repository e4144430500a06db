"""All of one transition's estimates, by name, whichever estimator made them.

They lie in one vector, so that they have one covariance. Only this file decides where.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from recalibrax.core.estimate import Fitted
from recalibrax.core.measures import TABLE, names_in
from recalibrax.core.statistics import Parameters
from recalibrax.core.status import Status
from recalibrax.host.assessment.links import LARGEST_EXPONENT
from recalibrax.host.assessment.spline import COEFFICIENTS
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.runtime import HoldsDeviceArrays
from recalibrax.host.model.inference import Jackknife, Uncertainty

DEFINITION = {measure.name: measure for measure in TABLE}
MEASURES = tuple(DEFINITION)
LINE_MEASURES = names_in("line", "large")
GAPS = names_in("gaps")

# The vector holds the measures, and then the curve's coefficients.
LENGTH = len(MEASURES) + COEFFICIENTS
POSITION = {name: position for position, name in enumerate(MEASURES)}

_ROUNDING = 1e-12  # a share of 1 is a quotient of two sums, and so may fall short of it


def positions_of(names: Iterable[str]) -> np.ndarray:
    return np.array([POSITION[name] for name in names])


PARTS = {measure.part: positions_of(names_in(measure.part)) for measure in TABLE} | {
    "curve": np.arange(len(MEASURES), LENGTH)
}


class NestedFit(NamedTuple):
    """One of the fits in `spline.FREE`, by maximum likelihood."""

    fitted: Fitted
    parameters: Parameters


@dataclass(frozen=True, eq=False)
class Measured(HoldsDeviceArrays):
    """An estimate that does not exist is NaN, with derivatives of 0."""

    fits: dict[str, NestedFit]  # none for pseudo-values, which have no likelihood
    failures: dict[str, Status]
    values: np.ndarray
    jackknife: Jackknife
    uncertainty: Uncertainty

    def value(self, name: str) -> float:
        return self.values[POSITION[name]]

    def values_of(self, names: Iterable[str]) -> np.ndarray:
        return self.values[positions_of(names)]

    def jackknife_of(self, names: Iterable[str]) -> Jackknife:
        return self.jackknife.select(positions_of(names))

    def uncertainty_of(self, names: Iterable[str]) -> Uncertainty:
        return self.uncertainty.select(positions_of(names))

    def part(self, name: str) -> tuple[np.ndarray, Uncertainty]:
        """The estimates of one of the `PARTS`. Those of a fit are its free coefficients."""
        return self.values[PARTS[name]], self.uncertainty.select(PARTS[name])

    def on_boundary(self, name: str) -> bool:
        """At the end of its scale no resample moves a value, so neither jackknife nor bootstrap gives an interval."""
        measure = DEFINITION[name]
        low, high = measure.bounds
        return measure.scale != "plain" and bool(self.value(name) <= low or self.value(name) > high - _ROUNDING)

    def estimate(self, name: str, level: float) -> Estimate:
        """With a Wald interval that is symmetric on the measure's scale."""
        value = self.value(name)
        if np.isnan(value):
            return Estimate(value, value, value, value)
        se = self.uncertainty.se[POSITION[name]]
        if self.on_boundary(name):
            return Estimate(value, se, *np.full(2, np.nan))
        margin = self.uncertainty.margin(level)[POSITION[name]]
        return Estimate(value, se, *_moved(value, np.array([-margin, margin]), DEFINITION[name].scale))


def gather(parts: Mapping[str, tuple[np.ndarray, Jackknife]], n: int) -> tuple[np.ndarray, Jackknife]:
    """The vector of all estimates and its jackknife, from those of some of the `PARTS`."""
    values = np.full(LENGTH, np.nan)
    influence = np.zeros((LENGTH, n))
    left_out = None
    for name, (estimates, jackknife) in parts.items():
        exists = ~np.isnan(estimates)
        positions = PARTS[name][exists]
        values[positions] = estimates[exists]
        influence[positions] = jackknife.influence[exists]
        if jackknife.left_out is not None:
            if left_out is None:
                left_out = np.zeros((LENGTH, jackknife.left_out.shape[1]))
            left_out[positions] = jackknife.left_out[exists]
    return values, Jackknife(influence, left_out)


def _moved(value: float, steps: np.ndarray, scale: str) -> np.ndarray:
    """The value after `steps` that the delta method carries to the `scale`."""
    if scale == "log":
        return value * np.exp(np.minimum(steps / value, LARGEST_EXPONENT))
    if scale == "logit":
        return special.expit(special.logit(value) + steps / (value * (1 - value)))
    return value + steps
