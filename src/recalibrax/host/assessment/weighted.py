"""The assessment by censoring weights."""

from collections.abc import Collection

from recalibrax.core.assessment import Gaps, Scores
from recalibrax.core.estimate import hold
from recalibrax.core.statistics import Parameters
from recalibrax.core.status import Status
from recalibrax.host.assessment.floors import floored_uncertainty
from recalibrax.host.assessment.measured import PARTS, Measured, NestedFit, gather
from recalibrax.host.assessment.spline import FREE
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.model.design import maximum_likelihood
from recalibrax.host.model.inference import estimate_with_jackknife, jackknife


@in_float64()
def measure(prepared: PreparedTransition, wanted: Collection[str] = tuple(PARTS)) -> Measured:
    """The estimates of the `wanted` parts."""
    outcome = prepared.outcome
    attempts = {name: _fit(prepared, name) for name in FREE if name in wanted}
    fits = {name: fit for name, fit in attempts.items() if isinstance(fit, NestedFit)}
    failures = {name: status for name, status in attempts.items() if isinstance(status, Status)}

    parts = {}
    for name, fit in fits.items():
        coefficients = prepared.coefficients(name, fit.fitted.theta)
        parts[name] = coefficients, jackknife(fit.parameters, coefficients, outcome)
    if "scores" in wanted:
        parts["scores"] = estimate_with_jackknife(Scores(prepared.core.ranked), outcome)
    if "gaps" in wanted and "curve" in fits:
        parts["gaps"] = estimate_with_jackknife(Gaps(prepared.core, fits["curve"].fitted.theta), outcome)

    values, derivatives = gather(parts, outcome.n)
    return Measured(fits, failures, values, derivatives, floored_uncertainty(prepared, values, derivatives))


def _fit(prepared: PreparedTransition, name: str) -> NestedFit | Status:
    """The fit, or why there is none."""
    if name == "curve" and prepared.spline.problem:
        return Status.RANK_DEFICIENT
    core = prepared.core
    model, pinned = hold(core.model, put(FREE[name]))
    fitted = maximum_likelihood(model, core.category, prepared.outcome.row_weights.known, pinned)
    status = Status(int(fitted.status))
    if status != Status.OK:
        return status
    return NestedFit(fitted, Parameters(model, core.category, pinned, fitted.theta, core.report))
