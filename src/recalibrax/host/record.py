"""The numbers that make up a fit, and their summary in words."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalibrax.core.forms import FORMS
from recalibrax.host.cohort import Cohort
from recalibrax.host.design import Layout
from recalibrax.host.display import note_lines, number, paragraph, percent, span, text_table
from recalibrax.host.errors import Note, check_choice, check_level
from recalibrax.host.inference import Test, Uncertainty
from recalibrax.host.predictions import Coding
from recalibrax.host.saved import require_shapes
from recalibrax.host.verdict import Evidence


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
    cohort: Cohort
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
        """One plain sentence, which claims no more than the intervals show."""
        slope = tuple(self.bounds[:, -1]) if len(self.layout.positions("slope")) == 1 else None
        binary = self.cohort if len(self.coding.categories) == 2 else None
        test = self.lr_test or self.wald_test
        return Evidence(self.level, slope, test, self.shift_bound, binary, self.form == "intercept").verdict()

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
