"""Finding a wrong level, spread and shape in one transition, and saying how large each is."""

from functools import partial

import numpy as np

from recalibrax.core.pseudo import Link
from recalibrax.host.assessment.measured import Measured
from recalibrax.host.assessment.significance import REPAIRS, fault_test
from recalibrax.host.assessment.spline import completed, heights
from recalibrax.host.assessment.transition import EVENT, PreparedTransition
from recalibrax.host.model.verdict import (
    LOW_AND_HIGH,
    Fault,
    FaultName,
    largest_first,
    level_fault,
    shape_fault,
    spread_fault,
)

_LOW_MIDDLE_HIGH = 0.05, 0.5, 0.95  # the quantiles of predicted risk at which a shape is shown


def find_faults(
    prepared: PreparedTransition, measured: Measured, link: Link, level: float, alpha: float
) -> tuple[Fault, ...]:
    """Those whose test rejects at a third of `alpha`, the largest first."""
    tests = {name: fault_test(prepared, measured, name) for name in REPAIRS}
    found = [name for name, test in tests.items() if test is not None and test.p_value < alpha / len(REPAIRS)]
    typical = prepared.quantiles

    def repaired(fit: str | None, risks: np.ndarray) -> np.ndarray:
        if fit is None:
            return risks
        coefficients, _ = measured.part(fit)
        return heights(risks, prepared.spline.design_at(risks, link) @ completed(coefficients), link)

    def size(name: FaultName) -> float:
        repair = REPAIRS[name]
        return float(np.abs(repaired(repair.fit, typical) - repaired(repair.before, typical)).mean())

    faults = []
    if "level" in found:
        predicted = prepared.cohort.mean_predicted[EVENT]
        observed = prepared.cohort.observed[EVENT]
        # With a single outcome there is no fit, and the repair would move every risk to that outcome.
        distance = float(abs(predicted - observed)) if "large" in measured.failures else size("level")
        faults.append(level_fault(distance, predicted, observed))
    slope = measured.estimate("slope", level)
    if "spread" in found and not slope.lower <= 1 <= slope.upper:
        shown = np.quantile(typical, LOW_AND_HIGH, method="nearest")
        best_fit = "curve" if "shape" in found else "line"
        faults.append(spread_fault(size("spread"), slope, level, shown, partial(repaired, best_fit)))
    if "shape" in found:
        shown = np.quantile(typical, _LOW_MIDDLE_HIGH, method="nearest")
        faults.append(shape_fault(size("shape"), shown, partial(repaired, "curve")))
    return largest_first(faults)
