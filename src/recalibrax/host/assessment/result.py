"""The results of `assess`: what a user can ask of them. The answers are worked out in the files beside this one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from recalibrax.core.pseudo import Link
from recalibrax.host.assessment.bootstrap import AssessedTransition, AssessmentBootstrap
from recalibrax.host.assessment.conclusion import conclude
from recalibrax.host.assessment.curve import Curve, read_curve_points
from recalibrax.host.assessment.explain import assessment_notes
from recalibrax.host.assessment.faults import find_faults
from recalibrax.host.assessment.gap_intervals import gap_intervals
from recalibrax.host.assessment.measured import GAPS, LINE_MEASURES, MEASURES, Measured
from recalibrax.host.assessment.net_benefit import NetBenefit, net_benefit
from recalibrax.host.assessment.pseudo import pseudo_values
from recalibrax.host.assessment.pseudo_notes import pseudo_notes
from recalibrax.host.assessment.replicate import bootstrap_together
from recalibrax.host.assessment.risk_groups import RiskGroups, risk_groups
from recalibrax.host.assessment.significance import fault_test, ideal_test
from recalibrax.host.assessment.transition import EVENT, PreparedTransition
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
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.base.target import Target
from recalibrax.host.bootstrap.run import Request
from recalibrax.host.bootstrap.schemes import SchemeName
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.verdict import Fault, FaultName, with_caveat

Estimator = Literal["weights", "pseudo"]


@dataclass(frozen=True, eq=False, repr=False)
class Assessment(Readable, Mapping[str, Estimate]):
    """How well the risks of one event fit a cohort: a mapping of measure to `Estimate`. Made by `assess`.

    - "calibration_in_the_large": the shift in log odds that corrects the level. Below 0, the risks are too high.
    - "intercept", "slope": the calibration line, ideally 0 and 1. A slope below 1 means that they are too extreme.
    - "observed_expected": the observed risk over the mean prediction, ideally 1.
    - "brier", "ipa": the mean squared error, and the share of it that is saved over predicting one risk for all.
    - "auc": the chance that a subject with the event has a higher prediction than one without.
    - "ici", "e50", "e90", "emax": the mean, median, 0.9 quantile and largest distance between the curve and the
      predictions (Austin and Steyerberg 2019). Noise biases them upward, which their intervals allow for.

    Pseudo-values give the first three only. A measure that does not exist for these data is NaN, and `notes` says
    why. With few events or clusters an interval is wider than its `se` implies, so report the interval.

    Attributes:
        prepared: The subjects' predictions and outcomes, laid out for the fits.
        measured: The measures with their covariance, behind the mapping.
        level: The confidence level of every interval.
        estimator: "weights" or "pseudo".
        link: The scale of the line and the curve.
        alarm_share: Its share of the false alarms that its whole report may raise.

    Example:
        >>> import recalibrax as rx
        >>> assessment = rx.assess([0.2] * 100 + [0.5] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> assessment.n, assessment.n_events, assessment.faults
        (200, 28, ('level',))
        >>> print(assessment.verdict())
        The level is off: the risks are too high on average, with 35.0% predicted and 14.0% observed.
    """

    prepared: PreparedTransition
    measured: Measured
    level: float
    estimator: Estimator = "weights"
    link: Link = "logit"
    alarm_share: float = 1.0

    __eq__ = object.__eq__
    __hash__ = object.__hash__

    # The cohort.

    @property
    def event(self) -> Label:
        """The label that the risks are of."""
        return self.prepared.event

    @property
    def outcome(self) -> Outcome:
        """The outcome, with the censoring model that was used for these predictions."""
        return self.prepared.outcome

    @property
    def target(self) -> Target:
        """What the risks are meant to predict: the kind of outcome, its origin and its horizon."""
        return self.outcome.target

    @property
    def n(self) -> int:
        """The number of subjects, those of unknown status included. Rows of sampling weight 0 are left out."""
        return self.prepared.cohort.n

    @property
    def n_events(self) -> int:
        """The number of subjects known to have had the event."""
        return self.prepared.cohort.counts[EVENT]

    @property
    def observed_risk(self) -> float:
        """The share with the event, under the sampling and censoring weights."""
        return float(self.prepared.cohort.observed[EVENT])

    @property
    def mean_predicted(self) -> float:
        """The mean prediction, under the sampling weights."""
        return float(self.prepared.cohort.mean_predicted[EVENT])

    @property
    def predicted_range(self) -> tuple[float, float]:
        """The smallest and largest prediction, to three digits so that neither is a subject's own."""
        low, high = self.prepared.cohort.predicted_range[:, EVENT]
        return float(low), float(high)

    @property
    def typical_risks(self) -> np.ndarray:
        """Where to draw the curve (103,): the smallest prediction, 101 evenly spaced quantiles, and the largest.

        The two extremes ignore structural zeros, and the quantiles do not.
        """
        return self.prepared.typical.copy()

    @property
    def risks(self) -> np.ndarray:
        """The predictions (n,) of the subjects who were not left out, after any floor."""
        return self.prepared.risks[self.outcome.kept]

    @property
    def sampling_weights(self) -> np.ndarray:
        """Those of the same subjects as `risks` (n,), scaled to a mean of 1."""
        return self.outcome.subjects.sampling[self.outcome.kept]

    @property
    def weights(self) -> np.ndarray:
        """The censoring weight of every row that was given: 0 for an unknown status."""
        return self.outcome.weights

    @property
    def risk_groups(self) -> np.ndarray | None:
        """Every row's group of predicted risk in the default censoring model, or None."""
        return self.outcome.risk_groups

    @property
    def floor(self) -> float | None:
        """The risk to which smaller predictions were raised, if one was given."""
        return self.prepared.predictions.coding.floor

    @property
    def pseudo_values(self) -> np.ndarray:
        """Every row's Aalen-Johansen pseudo-value for the event, within the censoring strata."""
        return pseudo_values(self.outcome, self.event)

    # The measures.

    def __getitem__(self, name: str) -> Estimate:
        if name not in self._names:
            raise KeyError(f"{name!r} is not one of the measures {listing(self._names)}")
        estimate = self.measured.estimate(name, self.level)
        if name in GAPS and self.has_curve:
            return Estimate(estimate.value, estimate.se, *self._gap_intervals[name])
        return estimate

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    @property
    def has_curve(self) -> bool:
        """Whether these data give a smooth calibration curve. If not, `notes` says why."""
        return "curve" not in self.measured.failures

    def curve(self, p: Column, *, simultaneous: bool = False) -> Estimate:
        """The calibration curve: the observed risk as a restricted cubic spline of the predicted one, with four knots.

        Args:
            p: Predicted risks (m,).
            simultaneous: Whether the band must hold over the whole range of the cohort's predictions at once, and not
                only at each point.

        Returns:
            An `Estimate` of arrays (m,), whose values are near `p` under good calibration. NaN without a curve.
        """
        risks = read_curve_points(p)
        if self.smooth is None:
            return Estimate(*np.full((len(Estimate._fields), len(risks)), np.nan))
        return self.smooth.at(risks, self.level, simultaneous)

    def groups(self, count: int = 10) -> RiskGroups:
        """The observed risk in groups of predicted risk, by the censoring weights. It needs no curve.

        Args:
            count: The number of groups of about equal size, at most 200.

        Returns:
            `RiskGroups`, with each group's mean prediction, size and observed risk.
        """
        return risk_groups(self.prepared, count, self.level)

    def net_benefit(self, thresholds: Column = None) -> NetBenefit:
        """The decision curve, by the censoring weights.

        Args:
            thresholds: Up to 200 risks (m,) at which one would treat; by default 40 that span the predictions.

        Returns:
            A `NetBenefit`, for treating by the predictions and for treating everyone.
        """
        return net_benefit(self.prepared, thresholds, self.level)

    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        measures: Sequence[str] | None = None,
        seed: int = 0,
        scheme: SchemeName = "multinomial",
        strata: Table = None,
        counts: Column = None,
        progress: bool | None = None,
    ) -> AssessmentBootstrap:
        """Resample subjects or whole clusters, and repeat the censoring model and the measures. The knots stay fixed.

        It is for the weighted estimator only.

        Args:
            replicates: How many; by default 2,000.
            measures: Which to repeat, among the measures and "curve"; by default all. Fewer are faster.
            seed: Replicate r depends only on the rows, the seed and r, so results of the same rows share resamples.
            scheme: Draws with replacement ("multinomial"), independent counts of mean 1 ("poisson"), or Dirichlet
                weights ("bayesian"; Rubin 1981).
            strata: Design strata (n,), or several columns to cross. Each keeps its size.
            counts: Your own case weights (replicates, n), in place of a scheme.
            progress: Whether to show a bar; by default, in a terminal or notebook after a second.

        Returns:
            An `AssessmentBootstrap`, with `draws`, `interval` and `band`.
        """
        request = Request(replicates, seed, scheme, strata, counts, progress)
        [result] = bootstrap_together([_to_resample(self)], measures, request)
        return result

    # What they show.

    @cached_property
    def test(self) -> Test | None:
        """The joint test of intercept 0 and slope 1; without a slope, that of calibration-in-the-large.

        It is a likelihood ratio, or Wald's under weights, clusters or pseudo-values. None if the data allow none.
        """
        return ideal_test(self.prepared, self.measured)

    @cached_property
    def curvature_test(self) -> Test | None:
        """The test of the smooth curve against the straight line. None if the data allow none."""
        return fault_test(self.prepared, self.measured, "shape")

    @property
    def faults(self) -> tuple[FaultName, ...]:
        """Those found among "level", "spread" and "shape", the largest first."""
        return tuple(fault.name for fault in self.findings)

    @cached_property
    def findings(self) -> tuple[Fault, ...]:
        """The `faults`, each with its `name`, its `size` in units of risk and its `sentence`."""
        alpha = (1 - self.level) * self.alarm_share
        return find_faults(self.prepared, self.measured, self.link, self.level, alpha)

    def verdict(self) -> str:
        """Every fault that was found, the largest first, in risks; or else how close to ideal the predictions are."""
        return with_caveat(self.conclusion(), self.outcome.notes)

    def conclusion(self) -> str:
        """The verdict, without the warning that a wrong censoring model adds."""
        return conclude(self.prepared, self.measured, self.findings, self.link, self.level)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What to know before quoting the figures, and why any is missing."""
        bend = self.curvature_test if "shape" in self.faults else None
        notes = assessment_notes(self.prepared, self.measured, bend)
        if self.estimator == "pseudo":
            notes += pseudo_notes(self.prepared, self.measured, self.link)
        return tuple(notes)

    def rows(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dictionaries."""
        return [{"category": self.event, "measure": name, **estimate._asdict()} for name, estimate in self.items()]

    def to_frame(self) -> Any:
        """A tidy pandas frame: category, measure, value, se, lower, upper."""
        return data_frame(self.rows())

    def summary(self, *, notes: bool = True) -> str:
        """The text that is printed: the cohort, the measures, the tests, the verdict and the notes.

        Args:
            notes: False leaves out the notes, for a caller that shows them elsewhere.
        """
        title = f"Calibration of the risk of {self.event}"
        if self.estimator == "pseudo":
            title += f", by pseudo-values with the {self.link} link"
        cohort = self.prepared.cohort.lines(self.prepared.predictions.coding)
        rows = [[name, number(value), number(se), span(*ends)] for name, (value, se, *ends) in self.items()]
        table = text_table(["", "estimate", "se", f"{percent(self.level)} interval"], rows)
        tests = {"ideal calibration": self.test, "a straight line": self.curvature_test}
        test_lines = [f"Test of {name}: {test}" for name, test in tests.items() if test]
        verdict = paragraph(self.verdict())
        lines = [title, *cohort, "", table, *test_lines, "", verdict]
        if notes:
            lines += note_lines(self.notes)
        return "\n".join(lines)

    @cached_property
    def smooth(self) -> Curve | None:
        """The fitted spline behind `curve`, for the library's own use."""
        if not self.has_curve:
            return None
        coefficients, uncertainty = self.measured.part("curve")
        return Curve(self.prepared.spline, coefficients, uncertainty, self.prepared.typical, self.link)

    @property
    def _names(self) -> tuple[str, ...]:
        return LINE_MEASURES if self.estimator == "pseudo" else MEASURES

    @cached_property
    def _gap_intervals(self) -> dict[str, np.ndarray]:
        assert self.smooth is not None
        return gap_intervals(self.smooth, self.measured, self.level)


class Assessments(ByLabel[Assessment]):
    """A mapping of each category to the `Assessment` of its risks against all the others. Made by `assess`.

    Together their verdicts raise no more false alarms than one would.

    Example:
        >>> import recalibrax as rx
        >>> risks = {"well": [0.8] * 100 + [0.5] * 100, "ill": [0.2] * 100 + [0.5] * 100}
        >>> assessments = rx.assess(risks, ["ill"] * 8 + ["well"] * 92 + ["ill"] * 20 + ["well"] * 80)
        >>> assessments["ill"].n_events, assessments.faults
        (28, {'well': ('level',), 'ill': ('level',)})
    """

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
        """Those of every category, each once."""
        return tuple(dict.fromkeys(note for assessment in self.values() for note in assessment.notes))

    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        measures: Sequence[str] | None = None,
        seed: int = 0,
        scheme: SchemeName = "multinomial",
        strata: Table = None,
        counts: Column = None,
        progress: bool | None = None,
    ) -> ByLabel[AssessmentBootstrap]:
        """As `Assessment.bootstrap`, with the same arguments. Each replicate refits the weights once for all.

        Returns:
            A mapping of each category to its `AssessmentBootstrap`.
        """
        request = Request(replicates, seed, scheme, strata, counts, progress)
        results = bootstrap_together([_to_resample(each) for each in self.values()], measures, request)
        return ByLabel(dict(zip(self, results, strict=True)))


def sharing_alarms(assessments: Mapping[Label, Assessment], alarm_share: float) -> dict[Label, Assessment]:
    """Each with an equal part of the `alarm_share`, by Bonferroni's rule."""
    return {label: replace(each, alarm_share=alarm_share / len(assessments)) for label, each in assessments.items()}


def _to_resample(assessment: Assessment) -> AssessedTransition:
    if assessment.estimator == "pseudo":
        raise InputError(
            "The bootstrap is for the weighted estimator. The pseudo-value intervals already include the "
            "estimation of the pseudo-values."
        )
    return AssessedTransition(assessment.prepared, assessment.measured, assessment.smooth, assessment.level)
