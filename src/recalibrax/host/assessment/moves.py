"""A cohort's transitions in order of time, from which Aalen-Johansen pseudo-values are computed."""

import numpy as np
from jax import Array

from recalibrax.core.pseudo import Moves
from recalibrax.host.base.columns import Factor, Label, cross
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.labels import spelt_as
from recalibrax.host.base.runtime import padded_part, padded_size, put
from recalibrax.host.data.censoring import FollowUp, risk_sets
from recalibrax.host.data.outcome import Outcome

_NOWHERE = -1  # what a stay that ends in no transition has entered
_BEFORE_ALL = -1  # a time, among ranks


def state_code(outcome: Outcome, event: Label) -> Array:
    """An event that nobody had gets the spare state after the last."""
    levels = outcome.subjects.status.levels
    event = spelt_as(event, levels)
    return put(np.array(levels.index(event) if event in levels else len(levels), np.int32))


def lay_out_moves(outcome: Outcome) -> Moves:
    stays, origin = _stays(outcome)
    assert stays.entered is not None
    assert stays.state is not None
    source, goal = stays.state.codes, stays.entered
    stays = _with_moves_as_events(stays, goal != _NOWHERE)
    strata = _strata(outcome)
    stratum = np.zeros(outcome.n, np.int32) if strata is None else strata.codes
    count = int(stratum.max()) + 1

    moving = np.flatnonzero(stays.lost).astype(np.int32)
    # Each stratum opens with an idle move, from state 0 to itself, so that it has a last one.
    idle = np.zeros(count, np.int32)
    stratum_of_move = np.concatenate([np.arange(count), stays.by_stay(stratum)[moving]])
    time = np.concatenate([np.full(count, _BEFORE_ALL), stays.stop[moving]])
    order = np.lexsort((time, stratum_of_move))
    time = time[order]
    size = padded_part(len(order), outcome.size)

    def by_move(by_stay: np.ndarray) -> Array:
        return put(np.concatenate([idle, by_stay[moving]]).astype(np.int32)[order], size)

    opens = time == _BEFORE_ALL
    final = np.searchsorted(stratum_of_move[order], np.arange(count), "right") - 1
    states = len(outcome.subjects.status.levels) + 1
    return Moves(
        sets=risk_sets(stays, strata, outcome.size),
        stay=by_move(np.arange(len(stays.stop))),
        source=by_move(source),
        goal=by_move(goal),
        new_time=put(opens | (time != np.roll(time, 1)), size),
        new_stratum=put(opens, size),
        final=put(final, padded_size(count)),
        stratum=put(stratum, outcome.size),
        origin=put(np.eye(states)[origin]),
    )


def _stays(outcome: Outcome) -> tuple[FollowUp, int]:
    """Stays with their states and what they lead to, and the code of the origin."""
    subjects = outcome.subjects
    status = subjects.status
    if subjects.stays is not None:
        return subjects.stays, status.levels.index(subjects.target.origin)  # type: ignore[arg-type]
    if subjects.follow_up is None:
        raise InputError(
            "Pseudo-values need follow-up times, and without censoring they are the outcomes themselves. Use the "
            "weighted estimator."
        )
    # For a first transition, everyone has one stay in state 0.
    state = Factor(np.zeros(outcome.n, np.int32), status.levels)
    entered = np.where(status.codes > 0, status.codes, _NOWHERE)
    return subjects.follow_up._replace(state=state, entered=entered), 0


def _with_moves_as_events(stays: FollowUp, moved: np.ndarray) -> FollowUp:
    """Stays whose risk sets are those of a transition, in place of a censoring.

    Times become ranks, doubled so that a transition can precede the censorings and arrivals at the same time.
    """
    times = np.unique(stays.stop if stays.start is None else np.concatenate([stays.stop, stays.start]))
    stop = 2 * np.searchsorted(times, stays.stop) + np.where(moved, 0, 1)
    start = None if stays.start is None else 2 * np.searchsorted(times, stays.start) + 1
    return stays._replace(start=start, stop=stop, lost=moved, risk_group=None)


def _strata(outcome: Outcome) -> Factor | None:
    """The censoring strata, and the groups of predicted risk within them."""
    strata = outcome.subjects.censoring.strata
    groups = outcome.risk_groups
    if groups is None:
        return strata
    by_risk = Factor(groups, tuple(range(groups.max() + 1)))
    return by_risk if strata is None else cross(strata, by_risk)
