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
    """Replicates of a fit. `draws["intercept"]` and `draws["slope"]` have replicates first, and NaN where one
    failed.
    """

    def __init__(self, replicates: Replicates, record: FitRecord, jackknife: Jackknife) -> None:
        super().__init__(replicates, record.values, jackknife, record.level)
        self._record = record
        self._few_events = has_few_events(record.layout, record.cohort)
        replicates.values[~self.ok] = np.nan

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        draws = {name: np.array(self._arrange(name, self._replicates.values)) for name in self._record.layout.parts}
        for values in draws.values():
            values[~self.ok] = np.nan
        return draws

    def predict_interval(
        self, predictions: Table, level: float | None = None, *, categories: Sequence[Label] | None = None
    ) -> tuple[Table, Table]:
        """(lower, upper): percentile intervals for each new subject's updated probabilities, shaped as `Fit.predict`
        is.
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
