"""The assessment by Aalen-Johansen pseudo-values."""

from dataclasses import replace

import numpy as np
from jax import Array

from recalibrax.core.estimate import hold
from recalibrax.core.pseudo import LeastSquares, Moves, Regression
from recalibrax.core.status import Status
from recalibrax.host.assessment.spline import FREE, IDEAL
from recalibrax.host.assessment.transition import PreparedTransition, lay_out
from recalibrax.host.assessment.weighted import MEASURES, Measured, gather, measure, uncertainty_of
from recalibrax.host.base.columns import Factor, Label, cross
from recalibrax.host.base.display import number
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.labels import spelt_as
from recalibrax.host.base.runtime import compiled, in_float64, padded_part, padded_size, put
from recalibrax.host.data.censoring import FollowUp, risk_sets
from recalibrax.host.data.outcome import Outcome, weigh
from recalibrax.host.data.reweigh import SIGNIFICANT
from recalibrax.host.model.inference import Jackknife, jackknife

PSEUDO_MEASURES = MEASURES[:3]

_pseudo_values = compiled(Moves.pseudo_values)
_solve = compiled(LeastSquares.solve)


@in_float64()
def pseudo_values(outcome: Outcome, event: Label) -> np.ndarray:
    """Each subject's pseudo-value for being in `event` at the horizon, within the censoring strata; 0 for a row left
    out.
    """
    moves, state = _moves(outcome), _state_code(outcome, event)
    return np.asarray(_pseudo_values(moves, outcome.row_weights.cohort, state))[: outcome.n] * outcome.kept


@in_float64()
def measure_by_pseudo_values(
    prepared: PreparedTransition, link: str, wanted: tuple[str, ...] = ("large", "line", "curve")
) -> Measured:
    outcome, core = prepared.outcome, prepared.core
    moves, state = _moves(outcome), _state_code(outcome, prepared.event)
    response = _pseudo_values(moves, outcome.row_weights.cohort, state)
    parts, failures = {}, {}
    for name in wanted:
        equation = LeastSquares(hold(core.model, put(FREE[name]))[0], response, outcome.row_weights.cohort, link)
        found = _solve(equation)
        if min(prepared.cohort.counts) == 0:
            failures[name] = Status.EMPTY_CATEGORY
        elif (name == "curve" and prepared.spline.problem) or (found.flat and found.evaluations == 1):
            failures[name] = Status.RANK_DEFICIENT
        elif found.flat or not found.converged:
            failures[name] = Status.SEPARATED if found.flat else Status.NOT_CONVERGED
        else:
            values = (IDEAL + np.asarray(core.report.matrix) @ np.asarray(found.theta))[FREE[name] > 0]
            parts[name] = (
                values,
                jackknife(Regression(moves, state, equation, found.theta, core.report), values, outcome),
            )
    values, derivatives = gather(parts, outcome.n)
    return Measured({}, failures, values, derivatives, uncertainty_of(prepared, values, derivatives))


def pseudo_notes(prepared: PreparedTransition, measured: Measured, link: str) -> list[Note]:
    """Compare with the Kaplan-Meier-weighted estimates, on the logit scale, by the jackknife of their difference."""
    outcome, notes, plan = prepared.outcome, [], prepared.outcome.subjects.censoring
    if plan.covariates is not None or plan.known_weights is not None:
        message = (
            "Pseudo-values use only the censoring strata, not Cox covariates or supplied weights. If censoring "
            "depends on more, use the weighted estimator."
        )
        notes.append(Note("pseudo_ignores_censoring_model", message))
        outcome = weigh(replace(outcome.subjects, censoring=replace(plan, covariates=None, known_weights=None)))
    if link != "logit" or outcome is not prepared.outcome:
        prepared = lay_out(prepared.predictions, outcome)
        measured = measure_by_pseudo_values(prepared, "logit", ("large", "line"))
    weighted = measure(prepared, ("large", "line"))
    both = Jackknife.stacked([each.jackknife.select(slice(3)) for each in (measured, weighted)])
    margin = both.combined(np.hstack([np.eye(3), -np.eye(3)])).uncertainty(outcome).margin(1 - SIGNIFICANT)
    for position in (1, 2):
        ours, theirs = measured.values[position], weighted.values[position]
        if abs(ours - theirs) > margin[position] + 1e-6:
            message = (
                f"On the logit scale, pseudo-values give a {MEASURES[position].replace('_', '-')} of {number(ours)} "
                f"and Kaplan-Meier weights {number(theirs)}, further apart than chance explains. Either censoring "
                "depends on the risk, or the line does not fit: compare the curves, and try censoring strata."
            )
            notes.append(Note("estimators_disagree", message))
    return notes


def _state_code(outcome: Outcome, event: Label) -> Array:
    levels = outcome.subjects.status.levels
    event = spelt_as(event, levels)
    return put(np.array(levels.index(event) if event in levels else len(levels), np.int32))


def _stays(outcome: Outcome) -> tuple[FollowUp, int]:
    """Stays with their states and what they lead to, and the code of the origin."""
    subjects, n = outcome.subjects, outcome.n
    if subjects.stays is not None:
        return subjects.stays, subjects.status.levels.index(subjects.target.origin)  # type: ignore[arg-type]
    if subjects.follow_up is None:
        raise InputError(
            "Pseudo-values need follow-up times, and without censoring they are the outcomes themselves. Use the "
            "weighted estimator."
        )
    entered = np.where(subjects.status.codes > 0, subjects.status.codes, -1)
    return subjects.follow_up._replace(state=Factor(np.zeros(n, np.int32), subjects.status.levels), entered=entered), 0


def _strata(outcome: Outcome) -> Factor | None:
    """The censoring strata, and the groups of predicted risk within them."""
    strata, groups = outcome.subjects.censoring.strata, outcome.risk_groups
    if groups is None:
        return strata
    by_risk = Factor(groups, tuple(range(groups.max() + 1)))
    return by_risk if strata is None else cross(strata, by_risk)


def _moves(outcome: Outcome) -> Moves:
    stays, origin = _stays(outcome)
    strata = _strata(outcome)
    assert stays.entered is not None
    assert stays.state is not None
    moved, stratum = stays.entered >= 0, np.zeros(outcome.n, np.int32) if strata is None else strata.codes
    # Here a transition is the event, and it precedes the censorings and arrivals at the same time.
    times = np.unique(stays.stop if stays.start is None else np.concatenate([stays.stop, stays.start]))
    stop = 2 * np.searchsorted(times, stays.stop) + ~moved
    start = None if stays.start is None else 2 * np.searchsorted(times, stays.start) + 1
    sets = risk_sets(stays._replace(start=start, stop=stop, lost=moved, risk_group=None), strata, outcome.size)
    count = int(stratum.max()) + 1
    # Each stratum opens with an idle move, so that it has a last one.
    stay = np.concatenate([np.zeros(count, np.int32), np.flatnonzero(moved).astype(np.int32)])
    idle = np.arange(len(stay)) < count
    of_move, time = np.where(idle, np.arange(len(stay)), stays.by_stay(stratum)[stay]), np.where(idle, -1, stop[stay])
    order = np.lexsort((time, of_move))
    stay, idle, time = stay[order], idle[order], time[order]
    source, goal = (np.where(idle, 0, codes[stay]).astype(np.int32) for codes in (stays.state.codes, stays.entered))
    size, final = padded_part(len(stay), outcome.size), np.searchsorted(of_move[order], np.arange(count), "right") - 1
    columns = (put(each, size) for each in (stay, source, goal, idle | (time != np.roll(time, 1)), idle))
    start_state = np.eye(len(outcome.subjects.status.levels) + 1)[origin]
    return Moves(sets, *columns, put(final, padded_size(count)), put(stratum, outcome.size), put(start_state))  # type: ignore[call-arg, arg-type]
