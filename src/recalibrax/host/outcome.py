"""Outcomes at a horizon, with the weights that make up for censoring."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from recalibrax.core.weighting import Weighting, Weights
from recalibrax.host import lost_mass
from recalibrax.host.censoring import (
    NO_CENSORING,
    CensoringPlan,
    FollowUp,
    fit_censoring,
    risk_sets,
)
from recalibrax.host.columns import Factor, Label, Rows, present_levels
from recalibrax.host.display import Readable, text_table
from recalibrax.host.errors import Note, plural, refuse_rows
from recalibrax.host.runtime import HoldsDeviceArrays, compiled, in_float64, padded_size, put
from recalibrax.host.target import Target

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
