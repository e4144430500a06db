"""The tests of one transition: of ideal calibration, and of each fault given those before it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from recalibrax.host.assessment.floors import model_covariance
from recalibrax.host.assessment.measured import Measured
from recalibrax.host.assessment.spline import departure
from recalibrax.host.assessment.transition import PreparedTransition, in_doubt
from recalibrax.host.base.estimates import Test, chi_squared_test
from recalibrax.host.model.few_events import at_least
from recalibrax.host.model.verdict import FaultName


class Repair(NamedTuple):
    """The step from one nested fit to the next."""

    fit: str
    before: str | None  # None for the predictions as they are
    added: slice  # the coefficients that it frees


REPAIRS: dict[FaultName, Repair] = {
    "level": Repair("large", None, slice(0, 1)),
    "spread": Repair("line", "large", slice(1, 2)),
    "shape": Repair("curve", "line", slice(2, 4)),
}


def ideal_test(prepared: PreparedTransition, measured: Measured) -> Test | None:
    """The joint test of intercept 0 and slope 1; without a slope, that of calibration-in-the-large."""
    fit = "large" if "line" in measured.failures else "line"
    if fit in measured.failures:
        return None
    coefficients, uncertainty = measured.part(fit)
    if prepared.outcome.is_plain and fit in measured.fits:
        return chi_squared_test("likelihood-ratio", _likelihood_ratio(measured, fit, None), len(coefficients))
    return uncertainty.wald_test(departure(coefficients))


def fault_test(prepared: PreparedTransition, measured: Measured, fault: FaultName) -> Test | None:
    """A likelihood ratio, scaled under weights or clusters; for pseudo-values, Wald's test."""
    fit, before, added = REPAIRS[fault]
    if fault == "level" and fit in measured.failures and _all_alike(prepared):
        return _all_alike_test(prepared)
    if fit in measured.failures or before in measured.failures:
        return None
    coefficients, uncertainty = measured.part(fit)
    if fit not in measured.fits:
        return uncertainty.select(added).wald_test(departure(coefficients)[added])
    statistic = _likelihood_ratio(measured, fit, before)
    if prepared.outcome.is_plain:
        return chi_squared_test("likelihood-ratio", statistic, len(coefficients[added]))

    covariance = uncertainty.interval_covariance
    if fault != "level":  # these rest on the few subjects at the ends, where the jackknife runs low
        covariance = at_least(covariance, model_covariance(prepared, coefficients))
    free = slice(len(coefficients))
    naive = np.linalg.inv(np.asarray(measured.fits[fit].fitted.information)[free, free])
    effects = np.linalg.solve(naive[added, added], covariance[added, added])
    return _scaled_test(statistic, effects, uncertainty.degrees_of_freedom)


def _likelihood_ratio(measured: Measured, fit: str, before: str | None) -> float:
    gain = float(measured.fits[fit].fitted.gain)
    if before is not None:
        gain -= float(measured.fits[before].fitted.gain)
    return 2 * max(gain, 0)


def _scaled_test(statistic: float, effects: np.ndarray, freedom: float | None) -> Test | None:
    """Rao and Scott's (1984) second-order correction, for the matrix of design `effects`."""
    total = np.trace(effects)
    if not total > 0:
        return None
    df = total**2 / np.trace(effects @ effects)
    ratio = statistic / total
    tail = special.chdtrc(df, ratio * df) if freedom is None else special.fdtrc(df, freedom, ratio)
    return Test("scaled likelihood-ratio", float(ratio * len(effects)), len(effects), float(tail))


def _all_alike(prepared: PreparedTransition) -> bool:
    """Whether everyone of known status had one outcome, apart from those whom a structural zero left no choice."""
    predictions = prepared.predictions
    return len(np.unique(predictions.category[(prepared.outcome.total_weights > 0) & in_doubt(predictions)])) < 2


def _all_alike_test(prepared: PreparedTransition) -> Test:
    """Twice the chance that everyone of known status would have the one outcome seen, were the predictions right."""
    outcome = prepared.outcome
    predictions = prepared.predictions
    known = np.flatnonzero(outcome.total_weights > 0)
    surprise = -np.log(predictions.probabilities[predictions.category[known], known]).sum()
    if outcome.clusters is not None:  # at worst, a cluster's subjects are as one
        clusters = outcome.few_clusters or len(outcome.clusters.levels)
        surprise *= clusters / outcome.kept.sum()
    return Test("exact", 2 * float(surprise), 1, min(1.0, 2 * float(np.exp(-surprise))))
