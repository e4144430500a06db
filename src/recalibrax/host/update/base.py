"""What a fit, a shrunken update and a posterior have in common."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from recalibrax.host.base import file_format
from recalibrax.host.base.checks import check_level
from recalibrax.host.base.columns import Column, ColumnReader, Label, Table
from recalibrax.host.base.display import Readable
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.target import Target
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.sites import read_sites
from recalibrax.host.data.within import within_sites
from recalibrax.host.model.apply import update
from recalibrax.host.model.equation import equation_lines
from recalibrax.host.update.evaluate import Evaluation, evaluate_update
from recalibrax.host.update.record import CoefficientTable


class UpdateBase(Readable):
    """An update, whose `record` holds all that is saved."""

    kind: ClassVar[str]  # in a saved file
    made_by: ClassVar[str]
    record: Any
    data: Any  # the subjects' side, which a loaded update lacks

    @property
    def intercept(self) -> Any:
        """A number for one column, else one for each of the `destinations`."""
        return self.record.layout.arrange("intercept", self.coefficients)

    @property
    def slope(self) -> Any:
        """A number for one column, else (K, K): entry [j, l] multiplies log-ratio l in the log odds of j."""
        return self.record.layout.arrange("slope", self.coefficients)

    @property
    def coefficients(self) -> np.ndarray:
        """The values of the free `parameters`; with groups, those of the average group."""
        return self.record.values.copy()

    @property
    def groups(self) -> tuple[Label, ...] | None:
        """The sites that have an update of their own, if any."""
        return None

    @property
    def weights(self) -> np.ndarray | None:
        """The censoring weights that were used. A loaded update holds no subject's data, and gives None."""
        return None if self.data is None else self.data.outcome.weights

    @property
    def risk_groups(self) -> np.ndarray | None:
        """Each subject's group of predicted risk in the default censoring model, or None."""
        return None if self.data is None else self.data.outcome.risk_groups

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the free parameters: the intercepts, the slopes by row, then any bends."""
        return self.record.layout.names

    @property
    def reference(self) -> Label:
        return self.record.coding.categories[0]

    @property
    def destinations(self) -> tuple[Label, ...]:
        return self.record.coding.categories[1:]

    @property
    def form(self) -> str:
        return self.record.form

    @property
    def level(self) -> float:
        return self.record.level

    @property
    def floor(self) -> float | None:
        return self.record.coding.floor

    @property
    def target(self) -> Target:
        return self.record.cohort.target

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.record.notes

    def predict(
        self,
        predictions: Table,
        *,
        groups: Column = None,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
    ) -> Table:
        """Updated probabilities, which sum to 1, in the kind of container that was given.

        Args:
            predictions: The model's risks for new subjects. A matrix has the columns of the fit.
            groups: Each row's site, or one for all, if the update has sites.
            new_group: Whether rows of an unknown site, or all rows without `groups`, are from a site not yet seen.
            categories: The labels of a matrix's columns, if they differ from those of the fit.
        """
        probabilities, codes = self._read(predictions, groups, new_group, categories)
        updated, log_ratios = self.apply(probabilities, codes)
        self.record.cohort.warn_if_outside(log_ratios)
        return self.record.coding.write(predictions, updated, categories)

    def evaluate(
        self,
        predictions: Table,
        outcome: Outcome | Column,
        *,
        groups: Column = None,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
        level: float | None = None,
    ) -> Evaluation:
        """Score the update on independent data, before and after. An outcome with another target is refused.

        The arguments are those of `predict`, the new subjects' `outcome`, and the `level` of the intervals. With
        `groups`, censoring is estimated within each.
        """
        outcome = as_outcome(outcome)
        self.target.require_same(outcome.target)
        codes = read_sites(self.groups, groups, outcome.new_rows(), new_group)
        if np.ndim(groups):
            outcome = within_sites(outcome, outcome.new_rows().factor("groups", groups))

        def updated(probabilities: np.ndarray) -> np.ndarray:
            after, log_ratios = self.apply(probabilities, codes)
            self.record.cohort.warn_if_outside(log_ratios)
            return after

        level = self.level if level is None else check_level(level)
        return evaluate_update(self.record.coding, predictions, outcome, updated, categories, level, self.record.cohort)

    def coefficient_table(self) -> CoefficientTable:
        """The free parameters with their ideal values, and their errors and intervals if the update has any."""
        return self.record.coefficient_table()

    def to_frame(self) -> Any:
        """A tidy pandas frame of the free parameters: measure, value, se, lower, upper.

        A posterior gives its means and standard deviations. A shrunken update has no errors, and gives measure, value,
        ideal.
        """
        return self.coefficient_table().to_frame()

    def equation(self) -> str:
        """The update as a line for each destination, where p is the predicted risk and q the updated one."""
        return "\n".join(equation_lines(self.record.layout, self.coefficients))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write versioned JSON with no subject's data, which `rx.load` reads back."""
        file_format.write(path, self.kind, self.record)

    def summary(self) -> str:
        return self.record.summary()

    def apply(self, probabilities: np.ndarray, sites: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """From coded probabilities (K + 1, n) and sites to the updated probabilities, and the log-ratios."""
        layout = self.record.layout
        updated, log_ratios = update(layout, layout.matrices(self.coefficients)[None], probabilities)
        return updated[0], log_ratios

    def require_data(self, what: str) -> Any:
        if self.data is None:
            raise InputError(
                f"{what} needs the subjects' data, which a saved model does not hold. Fit it again with {self.made_by}."
            )
        return self.data

    def _read(
        self, predictions: Table, groups: Column, new_group: bool, categories: Sequence[Label] | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        rows = ColumnReader()
        return self.record.coding.read(predictions, rows, categories), read_sites(self.groups, groups, rows, new_group)
