"""The numbers that make up a fit, and their summary in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from recalibrax.core.forms import FORMS
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.display import note_lines, number, paragraph, percent, span, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.design import Layout
from recalibrax.host.model.inference import Uncertainty
from recalibrax.host.model.verdict import (
    LOW_AND_HIGH,
    Fault,
    conclusion,
    largest_first,
    level_fault,
    spread_fault,
    with_caveat,
)


@dataclass(frozen=True, eq=False)
class FitRecord:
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

    def __post_init__(self) -> None:
        check_choice("form", self.form, FORMS)
        check_level(self.level)
        count = len(self.layout.ideal)
        require_shapes(
            values=(self.values, (count,)),
            covariance=(self.uncertainty.covariance, (count, count)),
            interval_covariance=(self.uncertainty.interval_covariance, (count, count)),
            bounds=(self.bounds, (2, count)),
            hessian=(self.hessian, (count, count)),
        )
        self.cohort.require_categories(len(self.coding.categories))
        if not np.isfinite(self.values).all():
            raise ValueError("a coefficient is missing")

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.form, self.coding)

    def verdict(self) -> str:
        """The joint test decides whether anything is wrong, so that a perfect model is accused only by its level."""
        test, sentences = self.lr_test or self.wald_test, []
        if test is not None and test.p_value < 1 - self.level:
            sentences = [fault.sentence for fault in self._faults()] or [self._departure()]
        text = conclusion(sentences, self.level, self.shift_bound, level_only=self.form == "intercept")
        return with_caveat(text, self.notes)

    def _faults(self) -> tuple[Fault, ...]:
        """For one transition. The information stands in for the subjects, whom a record does not hold."""
        if len(self.coding.categories) > 2:
            return ()
        predicted, observed = self.cohort.mean_predicted[1], self.cohort.observed[1]
        level = level_fault(abs(observed - predicted), predicted, observed)
        if self.form == "intercept":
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
        if len(self.coding.categories) == 2:
            return text
        if len(self.layout.positions("slope")) == 1 and not self.bounds[0, -1] <= 1 <= self.bounds[1, -1]:
            direction = "extreme" if self.values[-1] < 1 else "compressed"
            text += f" They are too {direction}: the slope's interval is {span(*self.bounds[:, -1])}."
        return f"{text} An assessment of each category names its faults."

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        title = (
            f"Recalibration of the risk of {destinations[0]}"
            if self.coding.single
            else f"Joint recalibration against the reference {reference!r}"
        )
        title += f" ({self.form} form, " if not self.coding.single or self.form == "intercept" else " ("
        title += "Firth's penalised likelihood)" if self.firth else "maximum likelihood)"
        columns = zip(self.layout.names, self.values, self.layout.ideal, self.uncertainty.se, *self.bounds, strict=True)
        rows = [
            [name, number(value), f"{ideal:g}", number(se), span(*ends)] for name, value, ideal, se, *ends in columns
        ]
        header = [
            "",
            "estimate",
            "ideal",
            "se",
            f"{percent(self.level)} interval ({self.interval_method.capitalize()})",
        ]
        tests = [f"Test of ideal calibration: {test}" for test in (self.wald_test, self.lr_test) if test]
        lines = [
            title,
            *self.cohort.lines(self.coding),
            "",
            text_table(header, rows),
            *tests,
            "",
            paragraph(self.verdict()),
        ]
        return "\n".join([*lines, *note_lines(self.notes)])
