"""Outcomes from a user's columns of labels and times."""

import numpy as np

from recalibrax.host.censoring import (
    ByRisk,
    Censoring,
    FollowUp,
    read_censoring,
)
from recalibrax.host.columns import Column, Factor, Label, Rows, as_label, as_labels
from recalibrax.host.errors import InputError, check_between, listing, refuse_rows, suggestion
from recalibrax.host.limits import MAX_CATEGORIES
from recalibrax.host.outcome import UNKNOWN, Outcome, Subjects, weigh
from recalibrax.host.target import NONE, Target


def observed(
    labels: Column,
    *,
    cluster: Column = None,
    sampling_weights: Column = None,
    origin: Label | None = None,
    horizon: float | None = None,
    time_unit: str | None = None,
) -> Outcome:
    """An outcome that is known for everyone. `origin`, `horizon` and `time_unit` only label the target.

    >>> observed(["none", "death", "none"]).counts
    {'death': 1, 'none': 2}
    """
    rows = Rows()
    status = rows.factor("outcome", labels)
    refuse_rows(
        status.is_in(_text_for_censored(status)),
        "The outcome is labelled censored in <rows>, but `observed` is for outcomes that are known for everyone. "
        "Use rx.first_transition(time, event, horizon=...).",
    )
    target = make_target("observed", horizon, origin, None, time_unit)
    return weigh(Subjects(target, status, rows, *read_design(rows, sampling_weights, cluster)))


def first_transition(
    time: Column,
    event: Column,
    *,
    horizon: float,
    censored: object = ...,
    censoring: Censoring | None = None,
    cluster: Column = None,
    sampling_weights: Column = None,
    origin: Label | None = None,
    time_unit: str | None = None,
) -> Outcome:
    """Which destination each subject reaches first by the horizon, or "none".

    `censored` is the label, or labels, in `event` that mean a censoring: by default 0, False, or "censored" in any
    letter case; None states that nobody is censored. Someone censored before the horizon has weight 0, and the rest
    are weighted by the inverse of their chance of staying uncensored, which `censoring` estimates.

    >>> first_transition([1, 1, 2, 3], [1, 0, 2, 0], horizon=2.5).weights.tolist()
    [1.0, 0.0, 1.5, 1.5]
    """
    rows = Rows()
    target = make_target("first_transition", check_between("horizon", horizon, 0, np.inf), origin, None, time_unit)
    times, end = rows.numbers("time", time), float(horizon)
    refuse_rows(times < 0, "`time` is negative in <rows>. Count time from the moment of prediction.")
    times = merge_rounding_ties(times, [end], rows.array("time", time).dtype)
    events = rows.factor("event", event)
    if len(events.levels) > MAX_CATEGORIES:
        raise InputError(
            f"`event` has {len(events.levels):,} different values, and the limit is {MAX_CATEGORIES}. Are `time` and "
            "`event` swapped?"
        )
    dropped_out = events.is_in(_censoring_labels(events, censored))
    refuse_rows(
        events.is_in([NONE]) & ~dropped_out & (times < end),
        f"`event` is {NONE!r} before the horizon in <rows>. If follow-up ended there without a transition, list "
        f"{NONE!r} in `censored=`.",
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
    kind: str, horizon: float | None, origin: object, landmark: float | None, time_unit: str | None
) -> Target:
    return Target(
        kind,  # type: ignore[arg-type]
        None if horizon is None else check_between("horizon", horizon, landmark or 0, np.inf),
        None if origin is None else as_label(origin),
        landmark,
        None if time_unit is None else str(time_unit),
    )


def merge_rounding_ties(times: np.ndarray, marks: list[float], dtype: np.dtype) -> np.ndarray:
    """Tie times that differ only by floating-point rounding, such as 0.1 + 0.2 and 0.3, with each other and with the
    `marks`.
    """
    distinct, codes = np.unique(times, return_inverse=True)
    apart = np.concatenate([[True], np.diff(distinct) > 1e-13 * np.abs(distinct[1:])])
    merged = distinct[apart][np.cumsum(apart) - 1]
    for mark in marks:
        merged[np.abs(merged - mark) <= (2e-7 if dtype == np.float32 else 2e-13) * abs(mark)] = mark
    return merged[codes]


def read_design(rows: Rows, sampling_weights: Column, cluster: Column) -> tuple[np.ndarray, Factor | None]:
    sampling = np.ones(rows.length or 0)
    if sampling_weights is not None:
        sampling = rows.weights("sampling_weights", sampling_weights)
        sampling /= sampling.max()
        sampling /= sampling[sampling > 0].mean()
    clusters = None if cluster is None else rows.crossed("cluster", cluster)
    if clusters is not None and np.ptp(clusters.codes[sampling > 0]) == 0:
        raise InputError(
            "`cluster` has a single value, and one cluster says nothing about uncertainty. Leave `cluster` out."
        )
    return sampling, clusters


def _text_for_censored(events: Factor) -> list[Label]:
    return [level for level in events.levels if isinstance(level, str) and level.strip().casefold() == "censored"]


def _censoring_labels(events: Factor, censored: object) -> list[Label]:
    found = f"The labels found are {listing(events.levels)}."
    if censored is ...:
        labels = [level for level in events.levels if level == 0] + _text_for_censored(events)
        if not labels:
            raise InputError(
                f"No value of `event` is 0, False or 'censored', so it is unclear who is censored. {found} Give the "
                "label with `censored=` (R's survival also codes 1 = censored, 2 = dead), or `censored=None` if "
                "nobody is."
            )
        return labels
    labels = [] if censored is None else list(as_labels(censored))
    others = [level for level in events.levels if level not in labels]
    texts = [level for level in others if isinstance(level, str)]
    missed = [f" {level!r} would count as a transition." for level in _text_for_censored(events) if level in others]
    missed += [suggestion(label, texts) for label in labels if label not in events.levels]
    if any(missed):
        raise InputError(
            f"`censored={censored!r}` seems to miss a censoring. {found}{max(missed, key=len)} List every label of a "
            "censoring."
        )
    # A numeric cohort with no 0 may just have no censorings; any other miss is more likely a mistake.
    usual = labels == [0] and not any(isinstance(level, str) for level in events.levels)
    if labels and not usual and not any(label in events.levels for label in labels):
        raise InputError(
            f"`censored={censored!r}` matches no value of `event`. {found} Use `censored=None` if nobody is censored."
        )
    return labels
