"""Outcomes at a horizon, with the weights that make up for censoring."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from recalibrax.core.weighting import Weighting, Weights
from recalibrax.host import lost_mass
from recalibrax.host.censoring import (
    NO_CENSORING,
    Censoring,
    CensoringPlan,
    FollowUp,
    KaplanMeier,
    fit_censoring,
    read_censoring,
    risk_sets,
)
from recalibrax.host.columns import Column, Factor, Label, Rows, as_label, as_labels, present_levels
from recalibrax.host.display import Readable, text_table
from recalibrax.host.errors import InputError, Note, check_between, listing, plural, refuse_rows, suggestion
from recalibrax.host.limits import MAX_CATEGORIES
from recalibrax.host.runtime import HoldsDeviceArrays, compiled, in_float64, padded_size, put
from recalibrax.host.target import NONE, Target

UNKNOWN = -1
LARGE_WEIGHT = 10.0  # times the mean weight
UNBALANCED = 0.1  # how far the mean of Cox weights may be from 1


@dataclass(frozen=True, eq=False)
class Subjects:
    """What is known about each row before any model is fitted."""

    target: Target
    status: Factor  # the category at the horizon; its code is UNKNOWN after an early censoring
    rows: Rows
    sampling: np.ndarray  # mean 1 over the rows that are not left out
    cluster: Factor | None
    follow_up: FollowUp | None = None
    censoring: CensoringPlan = NO_CENSORING
    stays: FollowUp | None = None  # for state occupied, whether or not the censoring model uses them


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Readable, HoldsDeviceArrays):
    """Each subject's category at the horizon, and censoring weights. Made by `observed`, `first_transition` or a
    `History`.
    """

    subjects: Subjects
    weighting: Weighting
    row_weights: Weights  # on the device, padded
    weights: np.ndarray  # the censoring weights
    notes: tuple[Note, ...]

    @property
    def target(self) -> Target:
        return self.subjects.target

    @property
    def n(self) -> int:
        """The number of rows, those of sampling weight 0 included."""
        return len(self.weights)

    @property
    def n_unknown(self) -> int:
        """The number censored before the horizon."""
        return int((self.kept & (self.subjects.status.codes == UNKNOWN)).sum())

    @property
    def category(self) -> np.ndarray:
        """Each subject's label, or None where it is unknown."""
        codes, levels = self.subjects.status
        return np.array([*levels, None], object)[codes]

    @cached_property
    def kept(self) -> np.ndarray:
        """False for the rows that a sampling weight of 0 leaves out."""
        return self.subjects.sampling > 0

    @cached_property
    def total_weights(self) -> np.ndarray:
        """Sampling times censoring weights."""
        return self.subjects.sampling * self.weights

    @cached_property
    def counts(self) -> dict[Label, int]:
        """The number of subjects who count towards each category that was observed."""
        codes, levels = self.subjects.status
        counts = np.bincount(codes[self.total_weights > 0], minlength=len(levels))
        return {level: int(count) for level, count in zip(levels, counts, strict=True) if count}

    @property
    def max_weight(self) -> float:
        return float(self.total_weights.max())

    @property
    def effective_n(self) -> float:
        """Kish's effective sample size, (sum w)^2 / sum w^2."""
        return float(self.total_weights.sum() ** 2 / (self.total_weights**2).sum())

    @cached_property
    def clusters(self) -> Factor | None:
        """The clusters that have a row of positive sampling weight. Rows that are left out get code 0."""
        if self.subjects.cluster is None:
            return None
        return present_levels(self.subjects.cluster, self.kept)

    @property
    def is_plain(self) -> bool:
        """Unweighted and unclustered, so that the likelihood is a true one."""
        return self.clusters is None and bool(np.allclose(self.total_weights[self.kept], 1, rtol=0, atol=1e-12))

    @property
    def size(self) -> int:
        """The padded number of rows."""
        return len(self.weighting.sampling)

    def new_rows(self) -> Rows:
        """A reader for further columns about the same subjects."""
        return replace(self.subjects.rows)

    def within(self, groups: Factor) -> "Outcome":
        """The same outcome with the censoring model refitted within each group (Cox: a baseline for each)."""
        return weigh(replace(self.subjects, censoring=self.subjects.censoring.within(groups)))

    @in_float64()
    def restricted(self, inside: np.ndarray, *, rescale: bool = True) -> "Outcome":
        """The subgroup where `inside` holds, with the censoring model as it is. A cluster that is all of it is none."""
        sampling, cluster = self.subjects.sampling, self.subjects.cluster
        inside = inside & self.kept
        domain = inside / (sampling[inside].mean() if rescale else 1.0)
        if cluster is not None and np.ptp(cluster.codes[inside]) == 0:
            cluster = None
        weighting = self.weighting._replace(domain=put(domain, self.size))
        subjects = replace(self.subjects, sampling=sampling * domain, cluster=cluster)
        part = Outcome(subjects, weighting, _own_weights(weighting), self.weights * inside, ())
        return replace(part, notes=(*(note for note in self.notes if note.code == "lost_mass"), *_weight_notes(part)))

    def summary(self) -> str:
        codes, levels = self.subjects.status
        shares = np.bincount(codes + 1, self.total_weights, len(levels) + 1)[1:] / self.total_weights.sum()
        table = [
            [str(level), f"{self.counts.get(level, 0):,}", f"{share:.3f}"]
            for level, share in zip(levels, shares, strict=True)
        ]
        lines = [
            f"Outcome: {self.target}",
            f"{plural(int(self.kept.sum()), 'subject')}, {self.n_unknown:,} censored before the horizon",
            text_table(["category", "subjects", "weighted share"], table),
            f"Censoring: {self.subjects.censoring.method}",
            f"Largest weight {self.max_weight:.2f}; effective sample size {self.effective_n:,.0f}",
        ]
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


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
    plan = read_censoring(KaplanMeier() if censoring is None else censoring, rows, by_state=False)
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


@in_float64()
def weigh(subjects: Subjects) -> Outcome:
    """Fit the censoring model."""
    follow_up, plan, sampling = subjects.follow_up, subjects.censoring, subjects.sampling
    n, kept, known = len(sampling), sampling > 0, subjects.status.codes != UNKNOWN
    size, model = padded_size(n), None
    notes: list[Note] = []
    fixed, on_device = known.astype(np.float64), put(sampling, size)
    if follow_up is not None and plan.known_weights is not None:
        lost_mass.check_follow_up_reaches(follow_up, sampling, subjects.target)
        fixed, notes = _supplied_weights(plan.known_weights, known, kept)
    elif follow_up is None or known[kept].all():
        subjects = replace(subjects, censoring=NO_CENSORING)
    else:
        sets = risk_sets(follow_up, plan.strata, size)
        notes = lost_mass.check_lost_mass(follow_up, sets, plan.strata, sampling, size, subjects.target)
        lost_mass.check_follow_up_reaches(follow_up, sampling, subjects.target)
        model = fit_censoring(plan, follow_up, sets, on_device)
    weighting = Weighting(on_device, put(fixed, size), model)
    row_weights = Weights(on_device, put(sampling * fixed, size)) if model is None else _own_weights(weighting)
    weights = np.divide(np.asarray(row_weights.known)[:n], sampling, out=np.zeros(n), where=kept)
    weights.flags.writeable = False
    if not kept.all():
        notes.append(Note("left_out", f"{plural(int((~kept).sum()), 'row')} of sampling weight 0 are left out."))
    outcome = Outcome(subjects, weighting, row_weights, weights, tuple(notes))
    return replace(outcome, notes=(*notes, *_weight_notes(outcome)))


@compiled
def _own_weights(weighting: Weighting) -> Weights:
    return weighting.near(jax.numpy.ones_like(weighting.sampling))


def _supplied_weights(weights: np.ndarray, known: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, list[Note]]:
    refuse_rows(
        known & kept & ~(weights > 0),
        "`KnownWeights` is missing or 0 in <rows>, where the status is known. An inverse probability is positive; "
        "to leave rows out, give them a sampling weight of 0.",
    )
    ignored = int((~known & kept & (weights > 0)).sum())
    message = (
        f"The supplied weights of {plural(ignored, 'subject')} censored before the horizon were set to 0: their "
        "status is unknown."
    )
    return np.where(known & kept, weights, 0), [Note("weights_of_unknown", message)] if ignored else []


def _weight_notes(outcome: Outcome) -> list[Note]:
    mean = outcome.total_weights.sum() / outcome.kept.sum()
    notes = []
    if outcome.subjects.censoring.covariates is not None and abs(mean - 1) > UNBALANCED:
        message = (
            f"The Cox weights sum to {mean:.0%} of the cohort, not 100%, so the estimates may be badly biased. "
            "Follow-up may end before the horizon for some values of a covariate: shorten the horizon, or make that "
            "covariate `strata` to check."
        )
        notes.append(Note("unbalanced_weights", message))
    if outcome.max_weight <= LARGE_WEIGHT * mean:
        return notes
    message = (
        f"The largest weight is {outcome.max_weight:.1f} and the effective sample size is {outcome.effective_n:,.0f}, "
        "so a few subjects count for much. No weight was capped; consider a shorter horizon or a simpler censoring "
        "model."
    )
    return [*notes, Note("large_weights", message)]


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
