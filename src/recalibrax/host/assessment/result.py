"""The results of `assess`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.core.measures import GAPS
from recalibrax.core.status import Status
from recalibrax.host.assessment import bins
from recalibrax.host.assessment.bootstrap import AssessedTransition, AssessmentBootstrap, bootstrap_together
from recalibrax.host.assessment.curve import Curve, read_curve_points
from recalibrax.host.assessment.explain import assessment_notes
from recalibrax.host.assessment.faults import fault_test, find_faults
from recalibrax.host.assessment.pseudo import PSEUDO_MEASURES, pseudo_notes, pseudo_values
from recalibrax.host.assessment.spline import IDEAL
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.assessment.weighted import MEASURES, POSITIONS, Measured
from recalibrax.host.base.columns import Column, Label, Table
from recalibrax.host.base.display import (
    ByLabel,
    Readable,
    data_frame,
    note_lines,
    number,
    paragraph,
    percent,
    span,
    text_table,
)
from recalibrax.host.base.errors import InputError, Note, listing
from recalibrax.host.base.estimates import Estimate, Test, chi_squared_test
from recalibrax.host.base.target import Target
from recalibrax.host.bootstrap.run import Request
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.design import Layout
from recalibrax.host.model.verdict import Fault, FaultName, conclusion, shift_bound, with_caveat


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Readable, Mapping[str, Estimate]):
    """How well one transition's risks fit a cohort: a mapping of measure to `Estimate`.

    A measure that does not exist for these data is NaN, and `notes` says why. `link` is None for the weighted
    estimator. `alarm_share` is this assessment's share of the false alarms that its whole report may raise.
    """

    prepared: PreparedTransition
    measured: Measured
    level: float
    link: str | None = None
    alarm_share: float = 1.0

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def event(self) -> Label:
        return self.prepared.event

    @property
    def outcome(self) -> Outcome:
        return self.prepared.outcome

    @property
    def target(self) -> Target:
        return self.outcome.target

    @property
    def risks(self) -> np.ndarray:
        """The predictions of the subjects who were not left out, after any floor."""
        return self.prepared.risks[self.outcome.kept]

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights that were used: 0 for an unknown status."""
        return self.outcome.weights

    @property
    def risk_groups(self) -> np.ndarray | None:
        """Each subject's group of predicted risk in the default censoring model, or None."""
        return self.outcome.risk_groups

    @property
    def faults(self) -> tuple[FaultName, ...]:
        """Those found among "level", "spread" and "shape", the largest first."""
        return tuple(fault.name for fault in self.findings)

    @cached_property
    def findings(self) -> tuple[Fault, ...]:
        """The `faults`, each with its `name`, its `size` in units of risk and its `sentence`."""
        return find_faults(self.prepared, self.measured, self.link, self.level, (1 - self.level) * self.alarm_share)

    @property
    def floor(self) -> float | None:
        return self.prepared.predictions.coding.floor

    @property
    def pseudo_values(self) -> np.ndarray:
        """Aalen-Johansen pseudo-values for the event, within the censoring strata."""
        return pseudo_values(self.outcome, self.event)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        notes = assessment_notes(self.prepared, self.measured, self.curvature_test if "shape" in self.faults else None)
        return (*notes, *([] if self.link is None else pseudo_notes(self.prepared, self.measured, self.link)))

    @cached_property
    def test(self) -> Test | None:
        """The joint test of intercept 0 and slope 1; without a slope, that of calibration-in-the-large."""
        name = "large" if "line" in self.measured.failures else "line"
        if name in self.measured.failures:
            return None
        positions = POSITIONS[name]
        if self.outcome.is_plain and self.link is None:
            gain = float(self.measured.fits[name].fitted.gain)
            return chi_squared_test("likelihood-ratio", 2 * max(gain, 0), len(positions))
        departure = self.measured.values[positions] - IDEAL[: len(positions)]
        return self.measured.uncertainty.select(positions).wald_test(departure)

    @cached_property
    def curvature_test(self) -> Test | None:
        """The test of the smooth curve against the straight line."""
        return fault_test(self.prepared, self.measured, self.link, "shape")

    @cached_property
    def smooth(self) -> Curve | None:
        if "curve" in self.measured.failures:
            return None
        values, uncertainty = (
            self.measured.values[POSITIONS["curve"]],
            self.measured.uncertainty.select(POSITIONS["curve"]),
        )
        return Curve(self.prepared.spline, values, uncertainty, self.prepared.typical, self.link or "logit")

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._names:
            raise KeyError(f"{name!r} is not one of the measures {listing(self._names)}")
        estimate = self.measured.estimate(name, self.level)
        if name in GAPS and self.smooth is not None:
            return Estimate(estimate.value, estimate.se, *self._gap_intervals[:, GAPS.index(name)])
        return estimate

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def curve(self, p: Column, *, simultaneous: bool = False) -> Estimate:
        """The observed risk at each predicted risk `p`, as arrays; NaN when there is no curve.

        The limits are pointwise, or `simultaneous` over the whole range of the cohort's predictions.
        """
        if self.smooth is None:
            return Estimate(*np.full((4, len(read_curve_points(p))), np.nan))
        return self.smooth.at(p, self.level, simultaneous)

    def groups(self, count: int = 10) -> bins.RiskGroups:
        """The observed risk in `count` groups of predicted risk, by the censoring weights."""
        return bins.risk_groups(self.prepared, count, self.level)

    def net_benefit(self, thresholds: Column = None) -> bins.NetBenefit:
        """Net benefit by the censoring weights; by default at 40 thresholds that span the predictions."""
        return bins.net_benefit(self.prepared, thresholds, self.level)

    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        measures: Sequence[str] | None = None,
        seed: int = 0,
        scheme: str = "multinomial",
        strata: Table = None,
        counts: Column = None,
        progress: bool | None = None,
    ) -> AssessmentBootstrap:
        """As `Fit.bootstrap`. `measures` chooses among the measures and "curve"; by default, all. The knots stay
        fixed.
        """
        return bootstrap_together(
            [self.subject()], measures, Request(replicates, seed, scheme, strata, counts, progress)
        )[0]

    def subject(self) -> AssessedTransition:
        if self.link is not None:
            raise InputError(
                "The bootstrap is for the weighted estimator. The pseudo-value intervals already include the "
                "estimation of the pseudo-values."
            )
        return AssessedTransition(self.prepared, self.measured, self.smooth, self.level)

    def verdict(self) -> str:
        """Every fault that was found, the largest first, in risks; or else how close to ideal the predictions are."""
        return with_caveat(self.conclusion(), self.outcome.notes)

    def conclusion(self) -> str:
        """The verdict, without the warning that a wrong censoring model adds."""
        cohort, failure = self.prepared.cohort, self.measured.failures.get("line")
        sentences = [fault.sentence for fault in self.findings]
        if min(cohort.counts) == 0:
            nothing = (
                f"No calibration can be estimated, since {'everyone' if cohort.counts[1] else 'nobody'} of known "
                f"status had the outcome; the mean predicted risk is {cohort.mean_predicted[1]:.1%}."
            )
            return " ".join([*sentences, nothing])
        if failure == Status.SEPARATED or "large" in self.measured.failures:
            return " ".join([*sentences, "The predictions separate the outcomes, so these data give no slope."])
        positions, bound = POSITIONS["large" if failure else "line"], None
        if self.link != "cloglog" and "shape" not in self.faults:
            layout = Layout("intercept" if failure else "full", self.prepared.predictions.coding)
            values, uncertainty = self.measured.values[positions], self.measured.uncertainty.select(positions)
            bound = shift_bound(layout, values, uncertainty, self.level, self.prepared.x[None], self.outcome)
        return conclusion(sentences, self.level, bound, level_only=bool(failure)) + self._near_misses()

    def rows(self) -> list[dict[str, Any]]:
        return [{"category": self.event, "measure": name, **estimate._asdict()} for name, estimate in self.items()]

    def to_frame(self) -> Any:
        """A tidy pandas frame: category, measure, value, se, lower, upper."""
        return data_frame(self.rows())

    def summary(self) -> str:
        title = f"Calibration of the risk of {self.event}" + (
            f", by pseudo-values with the {self.link} link" if self.link else ""
        )
        rows = [[name, number(value), number(se), span(*ends)] for name, (value, se, *ends) in self.items()]
        tests = {"ideal calibration": self.test, "a straight line": self.curvature_test}
        lines = [title, *self.prepared.cohort.lines(self.prepared.predictions.coding), ""]
        lines += [text_table(["", "estimate", "se", f"{percent(self.level)} interval"], rows)]
        lines += [f"Test of {name}: {test}" for name, test in tests.items() if test]
        return "\n".join([*lines, "", paragraph(self.verdict()), *note_lines(self.notes)])

    @property
    def _names(self) -> tuple[str, ...]:
        return MEASURES if self.link is None else PSEUDO_MEASURES

    @cached_property
    def _gap_intervals(self) -> np.ndarray:
        assert self.smooth is not None
        return self.smooth.gap_intervals(self.measured.values[POSITIONS["gaps"]], self.level)

    def _near_misses(self) -> str:
        """A reader who sees an interval miss its ideal should learn why that is not called a fault."""
        ideals = {"level": ("calibration_in_the_large", 0), "spread": ("slope", 1)}
        missed = [
            measure.replace("_", "-")
            for fault, (measure, ideal) in ideals.items()
            if fault not in self.faults and (self[measure].lower > ideal or self[measure].upper < ideal)
        ]
        names = " and of the ".join(missed)
        return f" The interval of the {names} misses its ideal, but among so many checks chance can do that." * bool(
            missed
        )


class Assessments(ByLabel[Assessment]):
    """A mapping of each category to its `Assessment`. Together they raise no more false alarms than one would."""

    def __init__(self, assessments: Mapping[Label, Assessment], alarm_share: float = 1.0) -> None:
        super().__init__(sharing_alarms(assessments, alarm_share))

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights, which every category shares."""
        return next(iter(self.values())).weights

    @property
    def faults(self) -> dict[Label, tuple[FaultName, ...]]:
        """The faults of each category that has any."""
        return {label: each.faults for label, each in self.items() if each.faults}

    def verdict(self) -> str:
        """A line for each category."""
        return "\n".join(f"{label}: {each.verdict()}" for label, each in self.items())

    @property
    def notes(self) -> tuple[Note, ...]:
        return tuple(dict.fromkeys(note for assessment in self.values() for note in assessment.notes))

    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        measures: Sequence[str] | None = None,
        seed: int = 0,
        scheme: str = "multinomial",
        strata: Table = None,
        counts: Column = None,
        progress: bool | None = None,
    ) -> ByLabel[AssessmentBootstrap]:
        """A mapping of category to bootstrap. Each replicate refits the weights once, for every category and
        measure.
        """
        subjects = [assessment.subject() for assessment in self.values()]
        results = bootstrap_together(subjects, measures, Request(replicates, seed, scheme, strata, counts, progress))
        return ByLabel(dict(zip(self, results, strict=True)))


def sharing_alarms(assessments: Mapping[Label, Assessment], alarm_share: float) -> dict[Label, Assessment]:
    return {label: replace(each, alarm_share=alarm_share / len(assessments)) for label, each in assessments.items()}
