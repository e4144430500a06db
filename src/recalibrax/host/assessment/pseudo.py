"""The assessment by regression on Aalen-Johansen pseudo-values."""

from collections.abc import Collection

import numpy as np

from recalibrax.core.estimate import hold
from recalibrax.core.newton import Maximum
from recalibrax.core.pseudo import LeastSquares, Link, Moves, Regression
from recalibrax.core.status import Status
from recalibrax.host.assessment.floors import floored_uncertainty
from recalibrax.host.assessment.measured import Measured, gather
from recalibrax.host.assessment.moves import lay_out_moves, state_code
from recalibrax.host.assessment.spline import FREE
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.columns import Label
from recalibrax.host.base.runtime import compiled, in_float64, put
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.inference import jackknife

_pseudo_values = compiled(Moves.pseudo_values)
_solve = compiled(LeastSquares.solve)


@in_float64()
def pseudo_values(outcome: Outcome, event: Label) -> np.ndarray:
    """Each subject's, for being in `event` at the horizon, within the censoring strata; 0 for a row left out."""
    padded = _pseudo_values(lay_out_moves(outcome), outcome.row_weights.cohort, state_code(outcome, event))
    return np.asarray(padded)[: outcome.n] * outcome.kept


@in_float64()
def measure_by_pseudo_values(
    prepared: PreparedTransition, link: Link, wanted: Collection[str] = tuple(FREE)
) -> Measured:
    """The estimates of the `wanted` fits."""
    outcome = prepared.outcome
    weights = outcome.row_weights.cohort
    moves = lay_out_moves(outcome)
    state = state_code(outcome, prepared.event)
    response = _pseudo_values(moves, weights, state)

    parts = {}
    failures: dict[str, Status] = {}
    for name in wanted:
        model, _ = hold(prepared.core.model, put(FREE[name]))
        equation = LeastSquares(model, response, weights, link)
        found = _solve(equation)
        status = _status(prepared, name, found)
        if status != Status.OK:
            failures[name] = status
            continue
        coefficients = prepared.coefficients(name, found.theta)
        regression = Regression(moves, state, equation, found.theta, prepared.core.report)
        parts[name] = coefficients, jackknife(regression, coefficients, outcome)

    values, derivatives = gather(parts, outcome.n)
    return Measured({}, failures, values, derivatives, floored_uncertainty(prepared, values, derivatives))


def _status(prepared: PreparedTransition, name: str, found: Maximum) -> Status:
    if prepared.rarest == 0:
        return Status.EMPTY_CATEGORY
    flat_from_the_start = found.flat and found.evaluations == 1
    if flat_from_the_start or (name == "curve" and prepared.spline.problem):
        return Status.RANK_DEFICIENT
    return Status(int(found.status))
