"""The bootstrap of a maximum-likelihood fit."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.host.base.checks import check_level
from recalibrax.host.base.columns import ColumnReader, Label, Table
from recalibrax.host.bootstrap import intervals
from recalibrax.host.bootstrap.result import Bootstrap
from recalibrax.host.bootstrap.run import Replicates
from recalibrax.host.model.apply import predictive_quantiles
from recalibrax.host.model.diagnostics import has_few_events
from recalibrax.host.model.inference import Jackknife
from recalibrax.host.update.fit_record import FitRecord


class FitBootstrap(Bootstrap):
    """The replicates of a fit, from `Fit.bootstrap`.

    `interval` gives percentile or BCa intervals for "intercept" or "slope", and `predict_interval` those of updated
    risks. A replicate without an estimate is counted in `failures`. If so many fail that they could fill a tail, the
    ends of an interval are NaN.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> boot = fit.bootstrap(200)
        >>> boot.draws["slope"].shape, boot.failures
        ((200,), {})
        >>> lower, upper = boot.interval("slope")
        >>> print(lower < fit.slope < upper)
        True
    """

    _remedy = "Use the Wald intervals, a simpler form or Firth's fit."

    def __init__(self, replicates: Replicates, record: FitRecord, jackknife: Jackknife) -> None:
        super().__init__(replicates, record.values, jackknife, record.level)
        self._record = record
        self._few_events = has_few_events(record.layout, record.cohort)
        replicates.values[~self.ok] = np.nan

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """The "intercept" and "slope" of each replicate, along the first axis; NaN where one failed."""
        draws = {name: np.array(self._arrange(name, self._replicates.values)) for name in self._record.layout.parts}
        for values in draws.values():
            values[~self.ok] = np.nan
        return draws

    def predict_interval(
        self, predictions: Table, level: float | None = None, *, categories: Sequence[Label] | None = None
    ) -> tuple[Table, Table]:
        """Percentile intervals for the updated probabilities of new subjects.

        They show the uncertainty of the update, and take the model's own predictions as given.

        Args:
            predictions: The model's risks, as in `Fit.predict`.
            level: The confidence level, by default that of the fit.
            categories: The labels of a matrix's columns, if they differ from those of the fit.

        Returns:
            The lower and the upper ends, each as `Fit.predict` would return it.
        """
        level = self.level if level is None else check_level(level)
        coding = self._record.coding
        probabilities = coding.read(predictions, ColumnReader(), categories)
        if intervals.too_many_failed(int((~self.ok).sum()), self.replicates, level):
            self._warn(level, 3)
            ends = np.full((2, *probabilities.shape), np.nan)
        else:
            draws = self._widened(self._replicates.values[self.ok], np.arange(len(self._estimates)), level)
            layout = self._record.layout
            ends, log_ratios = predictive_quantiles(layout, layout.matrices(draws), probabilities, level)
            self._record.cohort.warn_if_outside(log_ratios)
        return coding.write(predictions, ends[0], categories), coding.write(predictions, ends[1], categories)

    def _rows(self) -> list[tuple[str, int]]:
        return [(name, position) for position, name in enumerate(self._record.layout.names)]

    def _positions(self, name: str) -> np.ndarray:
        return self._record.layout.positions(name)

    def _arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        return self._record.layout.arrange(name, vector, spread=spread)

    def _wald_ends(self, position: int, level: float) -> tuple[float, float]:
        margin = self._record.uncertainty.margin(level)[position]
        return self._estimates[position] - margin, self._estimates[position] + margin
