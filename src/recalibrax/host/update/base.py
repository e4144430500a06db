"""What a fit, a shrunken update and a posterior have in common."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypedDict, TypeVar, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from recalibrax.host.base import file_format
from recalibrax.host.base.checks import check_level
from recalibrax.host.base.columns import Column, ColumnReader, Label, Table
from recalibrax.host.base.display import Readable
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.target import Target
from recalibrax.host.base.terms import feature
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.sites import read_sites
from recalibrax.host.data.within import within_sites
from recalibrax.host.model.apply import update
from recalibrax.host.model.equation import equation_lines
from recalibrax.host.update.evaluate import Evaluation, evaluate_update
from recalibrax.host.update.record import CoefficientTable

if TYPE_CHECKING:
    import pandas as pd


class _FrameOrSeries(Protocol):
    """From pandas or polars, known by a method so that neither library's types are needed."""

    def to_numpy(self) -> Any: ...


class _PredictOptions(TypedDict, total=False):
    new_group: bool
    categories: Sequence[Label] | None


_Same = TypeVar("_Same", bound=_FrameOrSeries)


class UpdateBase(Readable):
    """What a `Fit`, an `Update` and a `Posterior` share.

    Attributes:
        kind: What a saved file calls this kind of update.
        made_by: The name of the function that fits one.
        record: All that `save` writes, which is everything but the subjects.
        data: The subjects' side, or None for a loaded update.
    """

    kind: ClassVar[str]
    made_by: ClassVar[str]
    record: Any
    data: Any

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
        """The category that log-ratios are taken against."""
        return self.record.coding.categories[0]

    @property
    def destinations(self) -> tuple[Label, ...]:
        """The K other categories, in the order of the axes of `intercept` and `slope`."""
        return self.record.coding.categories[1:]

    @property
    def form(self) -> str:
        """The name of the form that was fitted, such as "full"."""
        return self.record.form

    @property
    def level(self) -> float:
        """The level of the intervals, unless a method is given another."""
        return self.record.level

    @property
    def floor(self) -> float | None:
        """The value that smaller predictions are raised to, in `predict` too; None if there is none."""
        return self.record.coding.floor

    @property
    def target(self) -> Target:
        """What the risks are of, and by when. The update holds for this target only."""
        return self.record.cohort.target

    @property
    def notes(self) -> tuple[Note, ...]:
        """What to know before relying on the update."""
        return self.record.notes

    @overload
    def predict(self, predictions: _Same, groups: Column = None, **options: Unpack[_PredictOptions]) -> _Same: ...

    @overload
    def predict(
        self, predictions: Mapping[Any, _Same], groups: Column = None, **options: Unpack[_PredictOptions]
    ) -> dict[Label, _Same]: ...

    @overload
    def predict(
        self, predictions: Mapping[Any, ArrayLike], groups: Column = None, **options: Unpack[_PredictOptions]
    ) -> dict[Label, np.ndarray]: ...

    @overload
    def predict(
        self, predictions: ArrayLike, groups: Column = None, **options: Unpack[_PredictOptions]
    ) -> np.ndarray: ...

    def predict(
        self,
        predictions: Table,
        groups: Column = None,
        *,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
    ) -> Table:
        """The updated probabilities of new subjects. A posterior gives their posterior means.

        Args:
            predictions: The model's risks: a column (n,), a mapping or frame of category to column, or a matrix
                with the columns of the fit.
            groups: Each row's site (n,), or one for all, if the update has sites.
            new_group: Whether rows of an unknown site, or all rows without `groups`, are from a site not yet seen.
            categories: The labels of a matrix's columns, if they differ from those of the fit.

        Returns:
            Probabilities that sum to 1, in the kind of container that was given: a dict for a mapping, an array for an
            array or a list, and a frame or series for a frame or series. An update of one column always gives that one
            column. Predictions far outside those of the fit raise an `ExtrapolationWarning`.

        Example:
            >>> import recalibrax as rx
            >>> risk = [0.1] * 100 + [0.3] * 100
            >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
            >>> rx.recalibrate(risk, died).predict([0.1, 0.2]).round(3).tolist()
            [0.08, 0.141]
        """
        probabilities, codes = self._read(predictions, groups, new_group, categories)
        updated, log_ratios = self.apply(probabilities, codes)
        self.record.cohort.warn_if_outside(log_ratios)
        return self.record.coding.write(predictions, updated, categories)

    def evaluate(
        self,
        predictions: Table,
        outcome: Outcome | Column,
        groups: Column = None,
        *,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
        level: float | None = None,
    ) -> Evaluation:
        """Score the predictions before and after the update, on subjects that it was not fitted to.

        Args:
            predictions: The model's risks for the new subjects, not yet updated, as in `predict`.
            outcome: Their `Outcome`, or a column (n,) of labels. One with another target is refused.
            groups: Each row's site (n,), or one for all. Censoring is estimated within each.
            new_group: Whether rows of an unknown site, or all rows without `groups`, are from a site not yet seen.
            categories: The labels of a matrix's columns, if they differ from those of the fit.
            level: The confidence level, by default that of the update.

        Returns:
            An `Evaluation`, whose `verdict` says whether the update helped. See there for an example.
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

    def to_frame(self) -> "pd.DataFrame":
        """A tidy pandas frame of the free parameters: measure, value, se, lower, upper.

        A posterior gives its means and standard deviations. A shrunken update has no errors, and gives measure, value,
        ideal.
        """
        return self.coefficient_table().to_frame()

    def equation(self) -> str:
        """The update as a line for each destination, where p is the predicted risk and q the updated one."""
        return "\n".join(equation_lines(self.record.layout, self.coefficients))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the update as versioned JSON with no subject's data, which `rx.load` reads back.

        Args:
            path: The file to write.
        """
        file_format.write(path, self.kind, self.record)

    def summary(self) -> str:
        """The cohort, the coefficients and the notes, as the text that printing shows."""
        return self.record.summary()

    def apply(self, probabilities: np.ndarray, sites: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """From coded probabilities (K + 1, n) and sites to the updated probabilities, and the log-ratios."""
        layout = self.record.layout
        updated, log_ratios = update(layout, layout.matrices(self.coefficients)[None], probabilities)
        return updated[0], log_ratios

    def require_data(self, what: str) -> Any:
        """The subjects' `data`. For a loaded update, an `InputError` that says `what` needs them."""
        if self.data is None:
            raise InputError(
                f"{what} needs the subjects' data, which a saved model does not hold. "
                f"Fit it again with {feature(self.made_by)}."
            )
        return self.data

    def _read(
        self, predictions: Table, groups: Column, new_group: bool, categories: Sequence[Label] | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        rows = ColumnReader()
        return self.record.coding.read(predictions, rows, categories), read_sites(self.groups, groups, rows, new_group)
