"""Outcomes at a horizon, with the weights that make up for censoring."""

from dataclasses import dataclass, replace
from functools import cached_property

import jax
import numpy as np

from recalibrax.core.kaplan_meier import KaplanMeierModel
from recalibrax.core.weighting import Weighting, Weights
from recalibrax.host.base.columns import ColumnReader, Factor, Label, present_levels
from recalibrax.host.base.display import Readable, text_table
from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.runtime import HoldsDeviceArrays, compiled, in_float64, padded_size, put
from recalibrax.host.base.target import Target
from recalibrax.host.data import lost_mass
from recalibrax.host.data.censoring import NO_CENSORING, fit_censoring, risk_sets
from recalibrax.host.data.subjects import UNKNOWN, Subjects
from recalibrax.host.data.weight_checks import balance_notes, large_weight_notes, supplied_weights

FEW_CLUSTERS = 50
DEPENDENT_CENSORING = "censoring_depends_on_prediction"  # the code of a note
_UNWEIGHTED = 1e-12  # how far from 1 rounding can leave a weight


@dataclass(frozen=True, eq=False, repr=False)
class Outcome(Readable, HoldsDeviceArrays):
    """Each subject's category at the horizon, with the weights that make up for censoring.

    Make one with `observed`, `first_transition` or a `History`, and pass it with the predictions to `assess`, `update`
    and the rest. Print it to check the counts and the censoring model first.

    Attributes:
        weights: The censoring weights (n,): 0 where the status is unknown, and else the inverse of the chance of
            having stayed uncensored. The default model's groups of risk need predictions, so here it has none; read
            the weights that an analysis used from its result.
        notes: What to know about the weights, such as that a few are large.
        subjects: Each row's status, cluster and sampling weight.
        weighting: The censoring model, in the form that the bootstrap refits and the jackknife differentiates.
        row_weights: The weights that a fit uses, on the device and padded to `size`.

    Example:
        >>> import recalibrax as rx
        >>> outcome = rx.first_transition([1, 1, 2, 3], ["ill", "censored", "dead", "censored"], horizon=2.5)
        >>> outcome.category.tolist()
        ['ill', None, 'dead', 'none']
        >>> outcome.n, outcome.n_unknown, outcome.max_weight
        (4, 1, 1.5)
    """

    subjects: Subjects
    weighting: Weighting
    row_weights: Weights  # on the device, padded
    weights: np.ndarray  # the censoring weights; until predictions are given, with no groups of risk
    notes: tuple[Note, ...]

    @property
    def target(self) -> Target:
        """What the outcome is about: its kind, horizon, origin and landmark."""
        return self.subjects.target

    @property
    def n(self) -> int:
        """The number of rows, those of sampling weight 0 included."""
        return len(self.weights)

    @property
    def n_subjects(self) -> int:
        """The number of rows that are analysed: all but those of sampling weight 0."""
        return int(self.kept.sum())

    @property
    def n_clusters(self) -> int | None:
        """The number of clusters among those rows, or None if the subjects are independent."""
        return None if self.clusters is None else len(self.clusters.levels)

    @property
    def n_unknown(self) -> int:
        """The number censored before the horizon."""
        return int((self.kept & (self.subjects.status.codes == UNKNOWN)).sum())

    @property
    def categories(self) -> tuple[Label, ...]:
        """The labels that `category` may hold. Some may not have been observed by the horizon."""
        return tuple(self.subjects.status.levels)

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
        """The largest of the `total_weights`. A subject with weight 10 stands for ten."""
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

    @cached_property
    def few_clusters(self) -> float | None:
        """The effective number of clusters, if it is too small for the plain standard errors; else None."""
        if self.clusters is None:
            return None
        count = effective_count(np.bincount(self.clusters.codes, self.subjects.sampling))
        return count if count < FEW_CLUSTERS else None

    @property
    def censoring_method(self) -> str:
        """How the weights were made, as a phrase for a report."""
        return self.subjects.censoring.method

    @property
    def censoring_assumption(self) -> str:
        """What must hold for the weights to be right, as a sentence. It is empty if every outcome is known."""
        return self.subjects.censoring.assumption

    @property
    def censoring_is_estimated(self) -> bool:
        """Whether the weights come from a fitted model, which standard errors include and a bootstrap refits."""
        return self.weighting.censoring is not None

    @property
    def censoring_notes(self) -> tuple[Note, ...]:
        """The evidence, if there is any, that the censoring model is wrong."""
        return tuple(note for note in self.notes if note.code == DEPENDENT_CENSORING)

    @property
    def risk_groups(self) -> np.ndarray | None:
        """Each subject's group of predicted risk within its stratum, at the landmark; None if there are no groups."""
        follow_up = self.subjects.follow_up
        if follow_up is None or follow_up.risk_group is None:
            return None
        if follow_up.subject is None:
            return follow_up.risk_group.copy()
        return follow_up.risk_group[np.unique(follow_up.subject, return_index=True)[1]]

    @property
    def is_plain(self) -> bool:
        """Unweighted and unclustered, so that the likelihood is a true one."""
        return self.clusters is None and bool(np.allclose(self.total_weights[self.kept], 1, rtol=0, atol=_UNWEIGHTED))

    @property
    def size(self) -> int:
        """The padded number of rows."""
        return len(self.weighting.sampling)

    def noting(self, rows: ColumnReader) -> "Outcome":
        """With the notes of a reader from `new_rows`, such as on labels that it merged."""
        return replace(
            self, notes=(*self.notes, *(note for note in rows.notes if note not in self.subjects.rows.notes))
        )

    def new_rows(self) -> ColumnReader:
        """A reader for further columns about the same subjects."""
        return replace(self.subjects.rows)

    @in_float64()
    def in_risk_groups(self, groups: np.ndarray) -> "Outcome":
        """With a Kaplan-Meier curve for each stay's group. The groups empty no risk set, so no mass is lost anew."""
        assert self.subjects.follow_up is not None
        follow_up = self.subjects.follow_up._replace(risk_group=groups)
        model = KaplanMeierModel(risk_sets(follow_up, self.subjects.censoring.strata, self.size))
        notes = [note for note in self.notes if note.code not in ("large_weights", DEPENDENT_CENSORING)]
        return _weighted(replace(self.subjects, follow_up=follow_up), self.weighting._replace(censoring=model), notes)

    @in_float64()
    def training_set(self, inside: np.ndarray) -> "Outcome":
        """The subjects where `inside` holds, with the whole cohort's censoring weights held fixed."""
        fixed = self.weighting._replace(fixed=put(self.weights, self.size), censoring=None)
        return replace(self, weighting=fixed).restricted(inside)

    @in_float64()
    def restricted(self, inside: np.ndarray, *, rescale: bool = True) -> "Outcome":
        """The subgroup where `inside` holds, with the censoring model as it is. A cluster that is all of it is none."""
        sampling = self.subjects.sampling
        cluster = self.subjects.cluster
        inside = inside & self.kept
        domain = inside / (sampling[inside].mean() if rescale else 1.0)
        if cluster is not None and np.ptp(cluster.codes[inside]) == 0:
            cluster = None
        earlier = 1.0 if self.weighting.domain is None else np.asarray(self.weighting.domain)[: self.n]
        weighting = self.weighting._replace(domain=put(earlier * domain, self.size))
        subjects = replace(self.subjects, sampling=sampling * domain, cluster=cluster)
        part = Outcome(subjects, weighting, _own_weights(weighting), self.weights * inside, ())
        inherited = [note for note in self.notes if note.code in ("lost_mass", DEPENDENT_CENSORING)]
        return replace(part, notes=(*inherited, *_weight_notes(part)))

    def summary(self) -> str:
        """The target, each category's count and weighted share, the censoring model and the notes."""
        codes, levels = self.subjects.status
        shares = np.bincount(codes + 1, self.total_weights, len(levels) + 1)[1:] / self.total_weights.sum()
        table = [
            [str(level), f"{self.counts.get(level, 0):,}", f"{share:.3f}"]
            for level, share in zip(levels, shares, strict=True)
        ]
        lines = [
            f"Outcome: {self.target}",
            f"{plural(self.n_subjects, 'subject')}, {self.n_unknown:,} censored before the horizon",
            text_table(["category", "subjects", "weighted share"], table),
            f"Censoring: {self.censoring_method}",
        ]
        if self.subjects.censoring.by_risk and self.risk_groups is None:
            lines.append("Until there are predictions, these figures use no groups.")
        lines.append(f"Largest weight {self.max_weight:.2f}; effective sample size {self.effective_n:,.0f}")
        return "\n".join([*lines, *(f"Note: {note}" for note in self.notes)])


@in_float64()
def weigh(subjects: Subjects) -> Outcome:
    """Fit the censoring model, with no groups of risk."""
    if subjects.follow_up is not None:
        subjects = replace(subjects, follow_up=subjects.follow_up._replace(risk_group=None))
    follow_up = subjects.follow_up
    plan = subjects.censoring
    sampling = subjects.sampling
    kept = sampling > 0
    known = subjects.status.codes != UNKNOWN
    size = padded_size(len(sampling))
    on_device = put(sampling, size)

    model = None
    fixed = known.astype(np.float64)
    notes: list[Note] = []
    if follow_up is not None and plan.known_weights is not None:
        lost_mass.check_follow_up_reaches(follow_up, sampling, subjects.target)
        fixed, notes = supplied_weights(plan.known_weights, known, kept)
    elif follow_up is None or known[kept].all():
        subjects = replace(subjects, censoring=NO_CENSORING)
    else:
        sets = risk_sets(follow_up, plan.strata, size)
        notes = lost_mass.check_lost_mass(follow_up, sets, plan.strata, sampling, size, subjects.target)
        lost_mass.check_follow_up_reaches(follow_up, sampling, subjects.target)
        model = fit_censoring(plan, follow_up, sets, on_device)
    if not kept.all():
        notes.append(Note("left_out", f"{plural(int((~kept).sum()), 'row')} of sampling weight 0 are left out."))
    return _weighted(subjects, Weighting(on_device, put(fixed, size), model), notes)


def effective_count(sizes: np.ndarray) -> float:
    """The number of equal clusters that would give a mean the same precision."""
    return round(float(sizes.sum() ** 2 / (sizes @ sizes)), 9)


def _weighted(subjects: Subjects, weighting: Weighting, notes: list[Note]) -> Outcome:
    sampling = subjects.sampling
    if weighting.censoring is None:
        row_weights = Weights(weighting.sampling, put(np.asarray(weighting.sampling) * np.asarray(weighting.fixed)))
    else:
        row_weights = _own_weights(weighting)
    known = np.asarray(row_weights.known)[: len(sampling)]
    weights = np.divide(known, sampling, out=np.zeros(len(sampling)), where=sampling > 0)
    weights.flags.writeable = False
    outcome = Outcome(subjects, weighting, row_weights, weights, tuple(notes))
    return replace(outcome, notes=(*notes, *_weight_notes(outcome)))


@compiled
def _own_weights(weighting: Weighting) -> Weights:
    return weighting.linearised(jax.numpy.ones_like(weighting.sampling))


def _weight_notes(outcome: Outcome) -> list[Note]:
    mean = outcome.total_weights.sum() / outcome.kept.sum()
    notes = [] if outcome.subjects.censoring.covariates is None else balance_notes(mean)
    return notes + large_weight_notes(mean, outcome.max_weight, outcome.effective_n)
