"""The numbers that make up a fit, and their summary in words."""

from dataclasses import dataclass

import numpy as np
from msgspec import UNSET
from scipy import special

from recalibrax.host.base.checks import check_level
from recalibrax.host.base.display import note_lines, paragraph, percent, span, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.uncertainty import Uncertainty
from recalibrax.host.model.verdict import (
    LOW_AND_HIGH,
    Fault,
    conclusion,
    largest_first,
    level_fault,
    spread_fault,
    with_caveat,
)
from recalibrax.host.update.record import CoefficientTable, Record, SavedSettings


@dataclass(frozen=True, eq=False)
class FitRecord(Record):
    """Everything about a fit but its subjects. These fields are the saved format: see docs/format.md before changing
    one.
    """

    form: str
    firth: bool
    coding: Coding
    values: np.ndarray  # the free parameters
    uncertainty: Uncertainty
    level: float
    interval_method: str
    bounds: np.ndarray  # (2, P)
    hessian: np.ndarray
    loglik: float
    wald_test: Test | None
    lr_test: Test | None
    shift_bound: float | None  # an upper confidence limit for the root-mean-square change in log odds
    cohort: CohortSummary
    notes: tuple[Note, ...]
    settings: SavedSettings = UNSET

    def __post_init__(self) -> None:
        self._check_model()
        check_level(self.level)
        count = len(self.layout.ideal)
        require_shapes(
            values=(self.values, (count,)),
            covariance=(self.uncertainty.covariance, (count, count)),
            interval_covariance=(self.uncertainty.interval_covariance, (count, count)),
            bounds=(self.bounds, (2, count)),
            hessian=(self.hessian, (count, count)),
        )
        if not np.isfinite(self.values).all():
            raise ValueError("a coefficient is missing")

    def coefficient_table(self) -> CoefficientTable:
        estimate = Estimate(self.values, self.uncertainty.se, *self.bounds)
        return CoefficientTable(self.layout.names, self.values, self.layout.ideal, estimate)

    def verdict(self) -> str:
        """The joint test decides whether anything is wrong, so that a perfect model is accused only by its level."""
        test = self.lr_test or self.wald_test
        sentences = []
        if test is not None and test.p_value < 1 - self.level:
            sentences = [fault.sentence for fault in self._faults()] or [self._departure()]
        level_only = self.layout.definition.is_linear and not self.layout.definition.has_slope
        text = conclusion(sentences, self.level, self.shift_bound, level_only=level_only)
        return with_caveat(text, self.notes)

    def _faults(self) -> tuple[Fault, ...]:
        """For a line through one transition. The information stands in for the subjects, whom a record lacks."""
        if self.layout.destinations > 1 or not self.layout.definition.is_linear:
            return ()
        predicted = self.cohort.mean_predicted[1]
        observed = self.cohort.observed[1]
        level = level_fault(abs(observed - predicted), predicted, observed)
        if not self.layout.definition.has_slope:
            return (level,)
        moments = self.hessian / self.hessian[0, 0]
        centre = moments[0, 1]
        at_centre = np.array([1, centre])
        shift = self.uncertainty.along(at_centre, at_centre @ (self.values - self.layout.ideal), self.level)
        faults = [level] if shift.lower > 0 or shift.upper < 0 else []
        slope = Estimate(self.values[1], self.uncertainty.se[1], *self.bounds[:, 1])
        if slope.lower > 1 or slope.upper < 1:
            deviation = np.sqrt(moments[1, 1] - centre**2)
            logits = (centre + deviation * special.ndtri(LOW_AND_HIGH)).clip(*self.cohort.log_ratio_range[:, 0])
            size = abs(slope.value - 1) * np.sqrt(2 / np.pi) * deviation * -self.hessian[0, 0] / self.cohort.n
            faults.append(spread_fault(size, slope, self.level, special.expit(logits), self._curve))
        return largest_first(faults)

    def _curve(self, risks: np.ndarray) -> np.ndarray:
        return special.expit(self.values[0] + self.values[1] * special.logit(risks))

    def _departure(self) -> str:
        text = "The predictions depart from ideal calibration by more than chance explains."
        if self.layout.destinations == 1:
            return text
        if (slope := self.layout.sole_slope) is not None:
            lower, upper = self.bounds[:, slope]
            if not lower <= 1 <= upper:
                direction = "extreme" if self.values[slope] < 1 else "compressed"
                text += f" They are too {direction}: the slope's interval is {span(lower, upper)}."
        return f"{text} An assessment of each category names its faults."

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        title = (
            f"Recalibration of the risk of {destinations[0]}"
            if self.coding.single
            else f"Joint recalibration against the reference {reference!r}"
        )
        method = "Firth's penalised likelihood" if self.firth else "maximum likelihood"
        title += f" ({method})" if self.layout.is_usual else f" ({self.form} form, {method})"
        interval = f"{percent(self.level)} interval ({self.interval_method.capitalize()})"
        columns = self.coefficient_table().columns("", "estimate", "ideal", "se", interval)
        tests = [f"Test of ideal calibration: {test}" for test in (self.wald_test, self.lr_test) if test]
        lines = [
            title,
            *self.cohort.lines(self.coding),
            "",
            text_table(list(columns), zip(*columns.values(), strict=True)),
            *tests,
            "",
            paragraph(self.verdict()),
        ]
        return "\n".join([*lines, *note_lines(self.notes)])
