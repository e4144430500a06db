"""The result of an assessment's bootstrap."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from recalibrax.host.assessment.curve import Curve, read_curve_points
from recalibrax.host.assessment.gap_intervals import gap_intervals
from recalibrax.host.assessment.measured import DEFINITION, GAPS, MEASURES, PARTS, POSITION, Measured, positions_of
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import Column
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import argument
from recalibrax.host.bootstrap.intervals import Ends, IntervalMethod, no_ends
from recalibrax.host.bootstrap.result import Bootstrap
from recalibrax.host.bootstrap.run import Replicates
from recalibrax.host.model.few_events import too_few


class AssessedTransition(NamedTuple):
    """What the bootstrap needs of an assessment."""

    prepared: PreparedTransition
    measured: Measured
    curve: Curve | None
    level: float


class AssessmentBootstrap(Bootstrap):
    """Bootstrap replicates of an assessment, with intervals for its measures and bands for its curve.

    Made by `Assessment.bootstrap`. It has the members of every `Bootstrap`, whose `name` arguments are measures. The
    intervals of ICI, E50, E90 and Emax are not percentiles of their draws, which never reach 0: they invert a test on
    the replicates of the curve, whatever the `method`.

    Attributes:
        event: The label that the assessed risks are of.

    Example:
        >>> import recalibrax as rx
        >>> assessment = rx.assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> boot = assessment.bootstrap(200, measures=["auc"])
        >>> lower, upper = boot.interval("auc")
        >>> bool(lower < assessment["auc"].value < upper), boot.draws["auc"].shape
        (True, (200,))
    """

    def __init__(self, replicates: Replicates, assessed: AssessedTransition, names: Sequence[str]) -> None:
        super().__init__(replicates, assessed.measured.values, assessed.measured.jackknife, assessed.level)
        self.event = assessed.prepared.event
        self._measured = assessed.measured
        self._curve = assessed.curve
        self._measures = [name for name in names if name != "curve"]
        self._has_curve = any(name == "curve" or name in GAPS for name in names)
        self._few_events = too_few(assessed.prepared.rarest, len(PARTS["line"]))
        self._gap_intervals_at: dict[float, dict[str, np.ndarray]] = {}

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        """Each measure's replicates (replicates,), with NaN where that measure failed."""
        return {name: self._replicates.values[:, position].copy() for name, position in self._rows()}

    def band(
        self, p: Column, level: float | None = None, *, simultaneous: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """A confidence band for the calibration curve, symmetric on the logit scale.

        Args:
            p: Predicted risks (m,).
            level: The confidence level; by default the assessment's.
            simultaneous: Whether the band must hold over the whole range of the cohort's predictions at once.

        Returns:
            (lower, upper), each (m,). They are NaN if there is no curve, and with a warning if too many of its
            replicates failed.
        """
        level = self._level_or_own(level)
        if not self._has_curve:
            raise InputError(f"This bootstrap left the curve out. Include 'curve' in {argument('measures')}.")
        risks = read_curve_points(p)
        lower, upper = np.full((2, len(risks)), np.nan)
        if self._curve is not None:
            draws = self._curve_draws(level)
            if draws is None:
                self._warn(level, stacklevel=3)
            else:
                lower, upper = self._curve.band(draws, risks, level, simultaneous)
        return lower, upper

    def rows(self, method: IntervalMethod = "percentile") -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dictionaries."""
        return [{"category": self.event, **row} for row in super().rows(method)]

    def _title(self) -> str:
        return f"Bootstrap for {self.event}"

    def _rows(self) -> list[tuple[str, int]]:
        return [(name, POSITION[name]) for name in self._measures]

    def _positions(self, name: str) -> np.ndarray:
        check_choice("name", name, self._measures)
        return positions_of([name])

    def _arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        return vector[POSITION[name]]

    def _wald_ends(self, position: int, level: float) -> tuple[float, float]:
        estimate = self._measured.estimate(MEASURES[position], level)
        return estimate.lower, estimate.upper

    def _ends(self, position: int, level: float, method: IntervalMethod) -> Ends:
        measure = DEFINITION[MEASURES[position]]
        if self._measured.on_boundary(measure.name):
            return no_ends()
        if measure.name in GAPS:
            return self._gap_ends(measure.name, level)
        ends = super()._ends(position, level, method)
        return ends._replace(values=ends.values.clip(*measure.bounds))

    def _gap_ends(self, name: str, level: float) -> Ends:
        if level not in self._gap_intervals_at:
            draws = self._curve_draws(level)
            if self._curve is None or draws is None:
                return no_ends()
            self._gap_intervals_at[level] = gap_intervals(self._curve, self._measured, level, draws)
        return no_ends()._replace(values=self._gap_intervals_at[level][name])

    def _curve_draws(self, level: float) -> np.ndarray | None:
        """The replicates of the curve's coefficients, if enough succeeded."""
        draws = self._replicates.values[:, PARTS["curve"]]
        draws = draws[~np.isnan(draws).any(1)]
        if len(draws) < 2 or self._too_few_left(len(draws), level):
            return None
        return self._widened(draws, PARTS["curve"], level)
