"""Whether calibration differs between subgroups, and the sentences that say so."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from recalibrax.host.assessment.conclusion import SHOWN_BY
from recalibrax.host.assessment.paired import widening
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import p_value, share
from recalibrax.host.base.estimates import Test
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.inference import Jackknife, Uncertainty
from recalibrax.host.model.verdict import FaultName

DIFFERENCES = {fault: measure for fault, (measure, _) in SHOWN_BY.items()}
# The false alarms are shared equally by each of those differences, and any subgroup's own faults.
CHECKS = len(DIFFERENCES) + 1
_MOST_NAMED = 4


def joint_uncertainty(parts: Sequence[Assessment], measures: Sequence[str], whole: Outcome) -> Uncertainty:
    """Of the `measures` of each subgroup in turn. Each estimate is widened as its own interval is."""
    influence = np.vstack([each.measured.jackknife_of(measures).influence for each in parts])
    covariance = Jackknife(influence, None).covariance(_independent_units(parts, whole))
    own = [each.measured.uncertainty_of(measures) for each in parts]
    wide = np.concatenate([np.diag(each.interval_covariance) for each in own])
    factors = widening(np.diag(covariance), wide)
    freedoms = [each.degrees_of_freedom for each in own if each.degrees_of_freedom is not None]
    return Uncertainty(covariance, covariance * np.outer(factors, factors), min(freedoms, default=None))


def heterogeneity_test(parts: Mapping[Label, Assessment], fault: FaultName, whole: Outcome) -> Test | None:
    """Wald's test that every subgroup with an interval has the same true level, or the same true spread."""
    measure = DIFFERENCES[fault]
    tested = list(_with_intervals(parts, measure).values())
    if len(tested) < 2:
        return None
    first, *others = np.eye(len(tested))
    contrasts = np.array(others) - first
    values = np.array([each[measure].value for each in tested])
    return joint_uncertainty(tested, [measure], whole).combined(contrasts).wald_test(contrasts @ values)


def difference_sentence(parts: Mapping[Label, Assessment], fault: FaultName, test: Test) -> str:
    """Among many subgroups that were tested, it names the two lowest and the two highest."""
    measure = DIFFERENCES[fault]
    names = sorted(_with_intervals(parts, measure), key=lambda name: parts[name][measure].value)
    opening = f"The {fault} differs between subgroups ({p_value(test.p_value)})"
    if len(names) > _MOST_NAMED:
        at_each_end = _MOST_NAMED // 2
        names = names[:at_each_end] + names[-at_each_end:]
        opening += ", at the extremes"
    figures = "; ".join(f"in {name}, {_figures(parts[name], fault)}" for name in names)
    return f"{opening}: {figures}."


def own_sentences(parts: Mapping[Label, Assessment], explained: Collection[FaultName]) -> list[str]:
    """The largest faults of single subgroups, but for the kinds that are `explained` already."""
    found = [
        (name, fault)
        for name, each in parts.items()
        for fault in each.findings
        if fault.name not in explained or _no_estimate(each, fault.name)
    ]
    found.sort(key=lambda pair: -pair[1].size)
    sentences = [f"In {name}, {fault.sentence[0].lower()}{fault.sentence[1:]}" for name, fault in found[:_MOST_NAMED]]
    others = [f"{name} ({fault.name})" for name, fault in found[_MOST_NAMED:]]
    if others:
        sentences.append(f"There are further faults in {', '.join(others)}.")
    return sentences


def nothing_found_sentence(tests: Mapping[FaultName, Test | None], shared: Collection[FaultName] = ()) -> str:
    """It claims no likeness that was not tested, and does not deny the faults that are `shared` with the cohort."""
    tested = [fault for fault, test in tests.items() if test]
    untested = [fault for fault, test in tests.items() if not test]
    opening = "These data show no fault in a subgroup"
    if shared:
        opening += " beyond what the whole cohort has"
    if not untested:
        return f"{opening}, and no difference between them."
    if not tested:
        return f"{opening}, and allow no test of a difference between subgroups."
    return (
        f"{opening}, and no difference in {' or '.join(tested)} between them. They allow no test of a difference in "
        f"{' or '.join(untested)}."
    )


def _independent_units(parts: Sequence[Assessment], whole: Outcome) -> np.ndarray | None:
    cluster = whole.subjects.cluster
    if cluster is None:
        return None
    # In a subgroup that is one cluster, the subjects are the units, as they are for its own estimates.
    alone = np.zeros(whole.n, bool)
    for each in parts:
        if each.outcome.clusters is None:
            alone |= each.outcome.kept
    return np.where(alone, len(cluster.levels) + np.arange(whole.n), cluster.codes)


def _with_intervals(parts: Mapping[Label, Assessment], measure: str) -> dict[Label, Assessment]:
    return {name: each for name, each in parts.items() if np.isfinite(each[measure].lower)}


def _no_estimate(assessment: Assessment, fault: FaultName) -> bool:
    """A subgroup without events has no part in the test of a difference."""
    return fault == "level" and np.isnan(assessment[DIFFERENCES[fault]].value)


def _figures(assessment: Assessment, fault: FaultName) -> str:
    if fault == "spread":
        return f"slope {assessment['slope'].value:.2f}"
    ratio = assessment["observed_expected"].value
    means = f"{share(assessment.mean_predicted)} predicted and {share(assessment.observed_risk)} observed"
    return f"{means} (O/E {ratio:.2f})"
