"""Whether calibration differs between subgroups, and the verdict on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recalibrax.host.assessment.result import Assessment
from recalibrax.host.assessment.weighted import MEASURES
from recalibrax.host.base.columns import Factor, Label, Table, declared_order, present_levels
from recalibrax.host.base.display import p_value, share
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.estimates import Test
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.data.within import within_subgroups
from recalibrax.host.model.inference import Jackknife, Uncertainty
from recalibrax.host.model.verdict import FaultName

# A third of the false alarms each goes to a difference in level, one in spread, and any subgroup's own faults.
CHECKS = 3
DIFFERENCES: dict[FaultName, str] = {"level": "calibration_in_the_large", "spread": "slope"}
MAX_SUBGROUPS = 200
_MOST_NAMED = 4


class SplitOutcome(NamedTuple):
    """An outcome with a censoring model within each subgroup, and the subgroups that can be given figures."""

    whole: Outcome
    parts: dict[Label, Outcome]


def split_outcome(outcome: Outcome, by: Table, coded: Predictions, missing: np.ndarray | None = None) -> SplitOutcome:
    """The rows that are `missing` belong to no subgroup, whatever `by` holds there."""
    rows, missing = outcome.new_rows(), np.zeros(outcome.n, bool) if missing is None else missing
    codes, levels = present_levels(rows.crossed("by", by), outcome.kept & ~missing)
    if len(levels) > MAX_SUBGROUPS:
        raise InputError(
            f"`by` makes {len(levels):,} subgroups, and the limit is {MAX_SUBGROUPS}. Group a continuous "
            "variable first."
        )
    groups = Factor(np.where(missing, len(levels), codes), (*levels, "missing"))
    whole, given = within_subgroups(outcome, groups)
    whole = reweighed(whole, coded).noting(rows)
    shown = [levels.index(level) for level in declared_order(by, levels)]
    return SplitOutcome(whole, {levels[code]: whole.restricted(groups.codes == code) for code in shown if given[code]})


def joint_uncertainty(parts: Sequence[Assessment], measures: Sequence[str], whole: Outcome) -> Uncertainty:
    """Of the `measures` of each subgroup in turn. Each estimate is widened as its own interval is."""
    positions, cluster, units = [MEASURES.index(name) for name in measures], whole.subjects.cluster, None
    if cluster is not None:
        # In a subgroup that is one cluster, the subjects are the units, as they are for its own estimates.
        alone = np.any([each.outcome.kept & (each.outcome.clusters is None) for each in parts], axis=0)
        units = np.where(alone, len(cluster.levels) + np.arange(whole.n), cluster.codes)
    influence = np.vstack([each.measured.jackknife.influence[positions] for each in parts])
    covariance = Jackknife(influence, None).covariance(units)
    own = [each.measured.uncertainty.select(positions) for each in parts]
    plain, wide = np.diag(covariance), np.concatenate([np.diag(each.interval_covariance) for each in own])
    widening = np.sqrt(np.divide(wide, plain, out=np.ones(len(wide)), where=plain > 0))
    freedoms = [each.degrees_of_freedom for each in own if each.degrees_of_freedom is not None]
    return Uncertainty(covariance, covariance * np.outer(widening, widening), min(freedoms, default=None))


def heterogeneity(parts: Mapping[Label, Assessment], measure: str, whole: Outcome) -> Test | None:
    """Wald's test that every subgroup with an estimate has the same true value."""
    usable = [each for each in parts.values() if np.isfinite(each[measure].lower)]
    if len(usable) < 2:
        return None
    contrasts = np.eye(len(usable))[1:] - np.eye(len(usable))[0]
    values = np.array([each[measure].value for each in usable])
    return joint_uncertainty(usable, [measure], whole).combined(contrasts).wald_test(contrasts @ values)


def difference_sentence(parts: Mapping[Label, Assessment], fault: FaultName, test: Test) -> str:
    """Among many subgroups, it names the two lowest and the two highest."""
    measure = DIFFERENCES[fault]
    names = sorted(
        (name for name in parts if np.isfinite(parts[name][measure].value)), key=lambda name: parts[name][measure].value
    )
    shown = names if len(names) <= _MOST_NAMED else names[: _MOST_NAMED // 2] + names[-_MOST_NAMED // 2 :]
    figures = [_means(parts[name]) if fault == "level" else f"slope {parts[name]['slope'].value:.2f}" for name in shown]
    each = "; ".join(f"in {name}, {figure}" for name, figure in zip(shown, figures, strict=True))
    extremes = "" if shown == names else ", at the extremes"
    return f"The {fault} differs between subgroups ({p_value(test.p_value)}){extremes}: {each}."


def own_sentences(parts: Mapping[Label, Assessment], explained: Sequence[FaultName]) -> list[str]:
    """The largest faults of single subgroups, but for the kinds that are `explained` already."""
    found = [
        (name, fault)
        for name, each in parts.items()
        for fault in each.findings
        if fault.name not in explained or _no_estimate(each, fault.name)
    ]
    found.sort(key=lambda pair: -pair[1].size)
    sentences = [f"In {name}, {fault.sentence[0].lower()}{fault.sentence[1:]}" for name, fault in found[:_MOST_NAMED]]
    others = dict.fromkeys(f"{name} ({fault.name})" for name, fault in found[_MOST_NAMED:])
    return sentences + [f"There are further faults in {', '.join(others)}."] * bool(others)


def _no_estimate(assessment: Assessment, fault: FaultName) -> bool:
    """A subgroup without events has no part in the test of a difference."""
    return fault == "level" and np.isnan(assessment[DIFFERENCES[fault]].value)


def _means(assessment: Assessment) -> str:
    cohort, ratio = assessment.prepared.cohort, assessment["observed_expected"].value
    return f"{share(cohort.mean_predicted[1])} predicted and {share(cohort.observed[1])} observed (O/E {ratio:.2f})"
