"""Outcomes from a user's columns of labels and times."""

import numpy as np

from recalibrax.host.base.checks import check_between
from recalibrax.host.base.columns import Column, ColumnReader, Factor
from recalibrax.host.base.errors import InputError, refuse_rows
from recalibrax.host.base.labels import Label, as_label, meaning
from recalibrax.host.base.limits import MAX_CATEGORIES
from recalibrax.host.base.rounding import merge_rounding_ties
from recalibrax.host.base.statuses import TIMED_OUTCOME, censoring_labels, is_censoring_indicator, read_statuses
from recalibrax.host.base.target import NONE, Target, TargetKind
from recalibrax.host.base.terms import advice, argument, feature, setting
from recalibrax.host.data.censoring import ByRisk, Censoring, FollowUp, read_censoring
from recalibrax.host.data.outcome import UNKNOWN, Outcome, Subjects, weigh

_ALL_KNOWN = f"{feature('observed', '`observed`')} is for outcomes that are known for everyone"


def observed(
    labels: Column,
    *,
    competing: object = (),
    cluster: Column = None,
    sampling_weights: Column = None,
    origin: Label | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
) -> Outcome:
    """An outcome that is known for everyone, such as death in hospital.

    Any function that takes an outcome also takes a bare column of labels. Use this one to add a design or a target.

    Args:
        labels: What happened to each subject (n,), as text, numbers or truth values.
        competing: Labels that look missing or censored, such as 99, but are outcomes in their own right.
        cluster: A column (n,), or several. Rows that share a value are not independent, which the standard errors,
            the bootstrap and the folds then allow for.
        sampling_weights: The design's weights (n,). Their scale does not matter, and 0 leaves a row out.
        origin: The state that subjects start in. Like the next two, it only labels the target.
        horizon: The time by which the outcome was recorded.
        time_unit: The unit of the horizon, such as "days".

    Returns:
        An `Outcome` whose censoring weights are all 1.

    Example:
        >>> observed(["none", "death", "none"]).counts
        {'death': 1, 'none': 2}
    """
    rows = ColumnReader()
    status = rows.factor("outcome", labels)
    refuse_rows(
        status.is_in([level for level in status.levels if meaning(level) == "censored"]),
        f"The outcome is labelled censored in <rows>, but {_ALL_KNOWN}. Use {TIMED_OUTCOME}.",
    )
    if is_censoring_indicator(name := getattr(labels, "name", None), status.levels):
        raise InputError(
            f"The name {name!r} suggests that some subjects are censored, but {_ALL_KNOWN}. Use {TIMED_OUTCOME}, or "
            f"if nobody is, {advice('complete', 'rename the column')}."
        )
    rows.statuses = read_statuses(status.levels, competing=competing)
    target = make_target("observed", horizon, origin, None, time_unit)
    return weigh(Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster)))


def first_transition(
    time: Column,
    event: Column,
    *,
    horizon: float,
    censored: object = ...,
    competing: object = (),
    censoring: Censoring | None = None,
    cluster: Column = None,
    sampling_weights: Column = None,
    origin: Label | None = None,
    time_unit: str | None = None,
) -> Outcome:
    """Which destination each subject reaches first by the horizon, or "none": survival, or competing risks.

    Someone censored before the horizon has weight 0. The rest are weighted by the inverse of their chance of staying
    uncensored (Robins and Rotnitzky 1992; Graf et al. 1999). A competing event is a known outcome, not a censoring.

    Args:
        time: The time from the prediction to the event or the censoring (n,).
        event: What ended follow-up (n,). Every label that is not a censoring is a transition.
        horizon: The time that is predicted, in the unit of `time`. An event at that very time counts.
        censored: The label, or labels, of a censoring: by default 0, False, or "censored" in any letter case. None
            states that nobody is censored.
        competing: Labels that look missing or censored, such as 99 or "lost to follow-up", but are events. Unless
            listed, such a label is refused once it would compete with the event.
        censoring: The model of censoring: `ByRisk` (the default), `KaplanMeier`, `Cox` or `KnownWeights`.
        cluster: A column (n,), or several. Rows that share a value are not independent, which the standard errors,
            the bootstrap and the folds then allow for.
        sampling_weights: The design's weights (n,). Their scale does not matter, and 0 leaves a row out.
        origin: The state that subjects start in. It only labels the target.
        time_unit: The unit of the times, such as "months". It only labels the target.

    Returns:
        An `Outcome`, whose categories are "none" and the transitions.

    Raises:
        InputError: Among other reasons, if censoring leaves nobody at risk before the horizon. The message gives the
            longest usable one.

    Example:
        >>> first_transition([1, 1, 2, 3], [1, 0, 2, 0], horizon=2.5).weights.tolist()
        [1.0, 0.0, 1.5, 1.5]
    """
    rows = ColumnReader()
    target = make_target("first_transition", check_between("horizon", horizon, 0, np.inf), origin, None, time_unit)
    times = rows.numbers("time", time)
    end = float(horizon)
    refuse_rows(times < 0, f"{argument('time')} is negative in <rows>. Count time from the moment of prediction.")
    times = merge_rounding_ties(times, [end], rows.array("time", time).dtype)
    events = rows.factor("event", event, [NONE])
    if len(events.levels) > MAX_CATEGORIES:
        raise InputError(
            f"{argument('event')} has {len(events.levels):,} different values, and the limit is {MAX_CATEGORIES}. Are "
            f"{argument('time')} and {argument('event')} swapped?"
        )
    censorings = censoring_labels(events.levels, censored, getattr(event, "name", None))
    rows.statuses = read_statuses(events.levels, censorings, competing, ends_follow_up=bool(censorings))
    dropped_out = events.is_in(censorings)
    refuse_rows(
        events.is_in([NONE]) & ~dropped_out & (times < end),
        f"{argument('event')} is {NONE!r} before the horizon in <rows>. If follow-up ended there without a "
        f"transition, list {NONE!r} in {setting('censored')}.",
    )
    moved = ~dropped_out & (times <= end)
    follow_up = FollowUp(np.minimum(times, end), dropped_out & (times < end))
    destinations = [events.levels[code] for code in np.unique(events.codes[~dropped_out])]
    levels = tuple(dict.fromkeys([NONE, *destinations]))
    recode = np.array([levels.index(level) if level in levels else 0 for level in events.levels], np.int32)
    status = Factor(np.where(follow_up.lost, UNKNOWN, np.where(moved, recode[events.codes], 0)), levels)
    plan = read_censoring(ByRisk() if censoring is None else censoring, rows, by_state=False)
    return weigh(Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster), follow_up, plan))


def as_outcome(outcome: "Outcome | Column") -> Outcome:
    return outcome if isinstance(outcome, Outcome) else observed(outcome)


def make_target(
    kind: TargetKind, horizon: float | None, origin: object, landmark: float | None, time_unit: str | None
) -> Target:
    return Target(
        kind,
        None if horizon is None else check_between("horizon", horizon, landmark or 0, np.inf),
        None if origin is None else as_label(origin),
        landmark,
        None if time_unit is None else str(time_unit),
    )


def read_design(rows: ColumnReader, sampling_weights: Column, cluster: Column) -> tuple[np.ndarray, Factor | None]:
    sampling = np.ones(rows.length or 0)
    if sampling_weights is not None:
        sampling = rows.weights("sampling_weights", sampling_weights)
        sampling /= sampling.max()
        sampling /= sampling[sampling > 0].mean()
    clusters = None if cluster is None else rows.crossed("cluster", cluster)
    if clusters is not None and np.ptp(clusters.codes[sampling > 0]) == 0:
        raise InputError(
            f"{argument('cluster')} has a single value, and one cluster says nothing about uncertainty. Leave "
            f"{argument('cluster')} out."
        )
    return sampling, clusters
