"""Testing one transition for a wrong level, spread and shape, each given those before it."""

import numpy as np
from scipy import special

from recalibrax.core.status import Status
from recalibrax.host.assessment.floors import model_covariance
from recalibrax.host.assessment.spline import IDEAL, from_link, to_link
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.assessment.weighted import POSITIONS, Measured
from recalibrax.host.base.estimates import Test, chi_squared_test
from recalibrax.host.model.few_events import at_least
from recalibrax.host.model.verdict import (
    LOW_AND_HIGH,
    Fault,
    FaultName,
    RiskCurve,
    largest_first,
    level_fault,
    shape_fault,
    spread_fault,
)

# The fit that repairs each fault, the one before it, and the parameters that it adds.
_STEPS: dict[FaultName, tuple[str, str | None, slice]] = {
    "level": ("large", None, slice(0, 1)),
    "spread": ("line", "large", slice(1, 2)),
    "shape": ("curve", "line", slice(2, 4)),
}
_LOW_MIDDLE_HIGH = 0.05, 0.5, 0.95


def find_faults(
    prepared: PreparedTransition, measured: Measured, link: str | None, level: float, alpha: float
) -> tuple[Fault, ...]:
    """Those whose test rejects at a third of `alpha`, the largest first."""
    tests = {name: fault_test(prepared, measured, link, name) for name in _STEPS}
    found = [name for name, test in tests.items() if test is not None and test.p_value < alpha / len(_STEPS)]
    typical, cohort = prepared.typical[1:-1], prepared.cohort

    def curve(fit: str | None) -> RiskCurve:
        if fit is None or fit in measured.failures:
            return lambda risks: risks
        values = measured.values[POSITIONS[fit]]
        return _risk_curve(prepared, np.concatenate([values, IDEAL[len(values) :]]), link or "logit")

    def size(name: FaultName) -> float:
        fit, before, _ = _STEPS[name]
        return float(np.abs(curve(fit)(typical) - curve(before)(typical)).mean())

    faults, slope = [], measured.estimate("slope", level)
    if "level" in found:
        faults.append(level_fault(size("level"), cohort.mean_predicted[1], cohort.observed[1]))
    if "spread" in found and not slope.lower <= 1 <= slope.upper:
        risks = np.quantile(typical, LOW_AND_HIGH, method="nearest")
        faults.append(spread_fault(size("spread"), slope, level, risks, curve("curve" if "shape" in found else "line")))
    if "shape" in found:
        faults.append(
            shape_fault(size("shape"), np.quantile(typical, _LOW_MIDDLE_HIGH, method="nearest"), curve("curve"))
        )
    return largest_first(faults)


def fault_test(prepared: PreparedTransition, measured: Measured, link: str | None, name: FaultName) -> Test | None:
    """A likelihood ratio, scaled under weights or clusters; for pseudo-values, Wald's test."""
    fit, before, added = _STEPS[name]
    if name == "level" and measured.failures.get(fit) == Status.EMPTY_CATEGORY:
        return _all_alike(prepared)
    if fit in measured.failures or before in measured.failures:
        return None
    values, uncertainty = measured.values[POSITIONS[fit]], measured.uncertainty.select(POSITIONS[fit])
    if link is not None:
        return uncertainty.select(added).wald_test((values - IDEAL[: len(values)])[added])
    fitted = measured.fits[fit].fitted
    gain = float(fitted.gain) - (0 if before is None else float(measured.fits[before].fitted.gain))
    statistic, count = 2 * max(gain, 0), added.stop - added.start
    if prepared.outcome.is_plain:
        return chi_squared_test("likelihood-ratio", statistic, count)
    covariance = uncertainty.interval_covariance
    if name != "level":  # these rest on the few subjects at the ends, where the jackknife runs low
        covariance = at_least(covariance, model_covariance(prepared, fit, values))
    naive = np.linalg.inv(np.asarray(fitted.information)[: len(values), : len(values)])
    effects = np.linalg.solve(naive[added, added], covariance[added, added])
    if not np.trace(effects) > 0:
        return None
    return _scaled(statistic, effects, uncertainty.degrees_of_freedom)


def _scaled(statistic: float, effects: np.ndarray, freedom: float | None) -> Test:
    """Rao and Scott's (1984) second-order correction, for the matrix of design `effects`."""
    mean = np.trace(effects) / len(effects)
    shape = np.trace(effects) ** 2 / np.trace(effects @ effects)
    ratio = statistic / np.trace(effects)
    tail = special.chdtrc(shape, ratio * shape) if freedom is None else special.fdtrc(shape, freedom, ratio)
    return Test("scaled likelihood-ratio", float(statistic / mean), len(effects), float(tail))


def _all_alike(prepared: PreparedTransition) -> Test | None:
    """Twice the chance that everyone of known status would have the one outcome seen, were the predictions right."""
    outcome, predictions = prepared.outcome, prepared.predictions
    known = np.flatnonzero(outcome.total_weights > 0)
    surprise = -np.log(predictions.probabilities[predictions.category[known], known]).sum()
    if outcome.clusters is not None:  # at worst, a cluster's subjects are as one
        surprise *= (outcome.few_clusters or len(outcome.clusters.levels)) / outcome.kept.sum()
    return Test("exact", 2 * float(surprise), 1, min(1.0, 2 * float(np.exp(-surprise))))


def _risk_curve(prepared: PreparedTransition, coefficients: np.ndarray, link: str) -> RiskCurve:
    def observed(risks: np.ndarray) -> np.ndarray:
        inside = (risks > 0) & (risks < 1)
        linear = prepared.spline.design(to_link(np.where(inside, risks, 0.5), link)) @ coefficients
        return np.where(inside, from_link(linear, link), risks)

    return observed
