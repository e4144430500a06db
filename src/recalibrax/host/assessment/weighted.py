"""The assessment by censoring weights."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from recalibrax.core.assessment import Gaps, Scores
from recalibrax.core.measures import GAPS, SCORES
from recalibrax.core.status import Status
from recalibrax.host.assessment.floors import floored_fit, score_variances
from recalibrax.host.assessment.spline import FREE, IDEAL
from recalibrax.host.assessment.transition import Part, PreparedTransition
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.runtime import HoldsDeviceArrays
from recalibrax.host.model.few_events import too_few
from recalibrax.host.model.inference import Jackknife, Uncertainty, estimate_with_jackknife

LINE = ("intercept", "slope")
MEASURES = (*LINE, "calibration_in_the_large", *SCORES, *GAPS)
# Where each part lies in the vector of all estimates. The curve's four coefficients come last.
POSITIONS = {"line": np.r_[0:2], "large": np.r_[2:3], "scores": np.r_[3:7], "gaps": np.r_[7:11], "curve": np.r_[11:15]}
LENGTH = 15

_LOG_SCALE, _LOGIT_SCALE = ("observed_expected",), ("brier", "auc")


@dataclass(frozen=True, eq=False)
class Measured(HoldsDeviceArrays):
    """All of one transition's estimates. One that does not exist is NaN, with derivatives of 0."""

    fits: dict[str, Part]
    failures: dict[str, Status]
    values: np.ndarray
    jackknife: Jackknife
    uncertainty: Uncertainty

    def estimate(self, name: str, level: float) -> Estimate:
        """With a Wald interval, on a scale that keeps it within the measure's bounds."""
        position = MEASURES.index(name)
        value, se, margin = (
            self.values[position],
            self.uncertainty.se[position],
            self.uncertainty.margin(level)[position],
        )
        if np.isnan(value):
            return Estimate(value, value, value, value)
        ends = value + np.array([-margin, margin])
        if name in _LOG_SCALE + _LOGIT_SCALE and on_boundary(name, value):
            ends = np.full(2, np.nan)
        elif name in _LOG_SCALE:
            ends = value * np.exp(np.minimum((ends - value) / value, 700))
        elif name in _LOGIT_SCALE:
            ends = special.expit(special.logit(value) + (ends - value) / (value * (1 - value)))
        return Estimate(value, se, *ends)


def on_boundary(name: str, value: float) -> bool:
    """No resample can move such a value, so neither the jackknife nor the bootstrap gives it an interval."""
    return bool(
        value == 0 if name in ("observed_expected", "brier") else name == "auc" and min(value, 1 - value) < 1e-12
    )


def measure(prepared: PreparedTransition, wanted: tuple[str, ...] = tuple(POSITIONS)) -> Measured:
    outcome = prepared.outcome
    attempts = {name: prepared.fit(name) for name in FREE if name in wanted}
    fits = {name: part for name, part in attempts.items() if isinstance(part, Part)}
    parts = {name: (part.values, part.jackknife) for name, part in fits.items()}
    if "scores" in wanted:
        parts["scores"] = estimate_with_jackknife(Scores(prepared.core.ranked), outcome)
    if "gaps" in wanted and "curve" in fits:
        parts["gaps"] = estimate_with_jackknife(Gaps(prepared.core, fits["curve"].fitted.theta), outcome)
    values, jackknife = gather(parts, outcome.n)
    failures = {name: status for name, status in attempts.items() if isinstance(status, Status)}
    return Measured(fits, failures, values, jackknife, uncertainty_of(prepared, values, jackknife))


def uncertainty_of(prepared: PreparedTransition, values: np.ndarray, jackknife: Jackknife) -> Uncertainty:
    """The jackknife's, with the floors that few events need."""
    uncertainty = jackknife.uncertainty(prepared.outcome)
    wide, named = uncertainty.interval_covariance.copy(), dict(zip(MEASURES, values, strict=False))
    for name in FREE:
        own = POSITIONS[name]
        if not np.isnan(values[own]).any():
            floored = floored_fit(prepared, name, values[own], uncertainty.select(own))
            wide[np.ix_(own, own)] = floored.interval_covariance
    needed = named["calibration_in_the_large"], named["brier"], named["auc"]
    if too_few(min(prepared.cohort.counts), len(IDEAL)) and not np.isnan(needed).any():
        for name, floor in score_variances(prepared, *needed).items():
            position = MEASURES.index(name)
            wide[position, position] = np.maximum(wide[position, position], floor)
    return replace(uncertainty, interval_covariance=wide)


def gather(parts: dict[str, tuple[np.ndarray, Jackknife]], n: int) -> tuple[np.ndarray, Jackknife]:
    """Put the parts in their `POSITIONS`."""
    values, influence, left_out = np.full(LENGTH, np.nan), np.zeros((LENGTH, n)), None
    for name, (estimates, jackknife) in parts.items():
        exists = ~np.isnan(estimates)
        positions = POSITIONS[name][exists]
        values[positions], influence[positions] = estimates[exists], jackknife.influence[exists]
        if jackknife.left_out is not None:
            left_out = np.zeros((LENGTH, jackknife.left_out.shape[1])) if left_out is None else left_out
            left_out[positions] = jackknife.left_out[exists]
    return values, Jackknife(influence, left_out)
