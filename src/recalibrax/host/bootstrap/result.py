"""The result of a bootstrap."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from recalibrax.core.status import Status
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.display import Readable, data_frame, note_lines, number, percent, span, text_table
from recalibrax.host.base.errors import Note, UnreliableIntervalWarning
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.bootstrap import intervals
from recalibrax.host.bootstrap.explain import bootstrap_notes
from recalibrax.host.bootstrap.intervals import Ends, IntervalMethod
from recalibrax.host.bootstrap.run import Replicates
from recalibrax.host.model.inference import Jackknife

_TOO_FEW_TO_RESAMPLE = 5  # clusters: their resamples take too few values to have tails


class Bootstrap(Readable):
    """Replicates of some estimates, and the intervals that they give (Efron and Tibshirani 1993).

    Made by a result's `bootstrap` method. Each replicate resamples subjects or whole clusters, and refits the censoring
    model. With few clusters the intervals are stretched as Wald's are, and with few events they are widened to hold
    Wald's, so report `interval` and not quantiles of the draws.

    Attributes:
        replicates: How many were drawn, failures included.
        level: The default confidence level, which is that of the result that was resampled.
        scheme: How the case weights were drawn, or "supplied".
        seed: The seed, or None for supplied weights.
        target: What the predictions are meant to predict.

    Example:
        >>> import recalibrax as rx
        >>> assessment = rx.assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> boot = assessment.bootstrap(200, measures=["auc"])
        >>> boot.replicates, boot.failures
        (200, {})
    """

    # A subclass sets `_few_events`, may have a better `_remedy`, and names the estimates with the last four methods.
    _few_events: bool
    _remedy = "Use the Wald intervals."

    def __init__(self, replicates: Replicates, estimates: np.ndarray, jackknife: Jackknife, level: float) -> None:
        self._replicates = replicates
        self._estimates = estimates
        self._jackknife = jackknife
        self.replicates = len(replicates.values)
        self.level = level
        self.scheme = replicates.scheme
        self.seed = replicates.seed
        self.target = replicates.outcome.target

    @cached_property
    def status(self) -> np.ndarray:
        """A `Status` code for each replicate (replicates,): that of its first part to fail."""
        of_parts = self._replicates.status
        first_failure = (of_parts != Status.OK).argmax(1)
        return of_parts[np.arange(self.replicates), first_failure]

    @property
    def ok(self) -> np.ndarray:
        """Whether each replicate (replicates,) has all its estimates."""
        return self.status == Status.OK

    @property
    def failures(self) -> dict[str, int]:
        """The number of replicates without an estimate, by reason, such as {"separated": 3}."""
        return {status.name.lower(): count for status, count in self._failures.items()}

    @property
    def notes(self) -> tuple[Note, ...]:
        """What to know before quoting the intervals, and why any is missing."""
        notes = bootstrap_notes(
            self._replicates, self._failures, self.level, few_events=self._few_events, remedy=self._remedy
        )
        return tuple(notes)

    def interval(self, name: str, level: float | None = None, method: IntervalMethod = "percentile") -> tuple[Any, Any]:
        """A confidence interval from the replicates.

        Args:
            name: One of the keys of `draws`.
            level: The confidence level; by default `self.level`.
            method: "percentile", or "bca" to correct for bias and skewness (Efron 1987).

        Returns:
            (lower, upper), each shaped as the estimate is. When so many replicates failed that they could fill a
            tail, they are NaN, with an `UnreliableIntervalWarning`.
        """
        lower, upper = self._all_ends(name, level, method).values
        return self._arrange(name, lower), self._arrange(name, upper)

    def monte_carlo_error(
        self, name: str, level: float | None = None, method: IntervalMethod = "percentile"
    ) -> tuple[Any, Any]:
        """How far another seed would move the ends of `interval`, which takes the same arguments.

        Returns:
            The standard deviations of (lower, upper). Four times the replicates halve them.
        """
        lower, upper = self._all_ends(name, level, method).errors
        return self._arrange(name, lower, spread=True), self._arrange(name, upper, spread=True)

    def rows(self, method: IntervalMethod = "percentile") -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dictionaries, with intervals by the `method` that `interval` takes."""
        check_choice("method", method, intervals.METHODS)
        rows = []
        for title, position in self._rows():
            (lower, upper), errors = self._ends(position, self.level, method)
            draws = self._successful(position)
            se = draws.std(ddof=1) if len(draws) > 1 and not np.isnan(lower) else np.nan
            estimate = Estimate(self._estimates[position], se, lower, upper)
            rows.append({"measure": title, **estimate._asdict(), "monte_carlo_error": errors.max()})
        return rows

    def to_frame(self) -> Any:
        """A tidy pandas frame of the estimates, with bootstrap standard errors and percentile intervals."""
        return data_frame(self.rows())

    def summary(self) -> str:
        """The text that is printed: the table of `to_frame`, and the notes."""
        rows = [
            [
                row["measure"],
                number(row["value"]),
                number(row["se"]),
                span(row["lower"], row["upper"]),
                number(row["monte_carlo_error"]),
            ]
            for row in self.rows()
        ]
        units = "subjects" if self._replicates.outcome.clusters is None else "clusters"
        how = "supplied counts" if self.seed is None else f"{self.scheme} resampling of {units}, seed {self.seed}"
        table = text_table(["", "estimate", "se", f"{percent(self.level)} interval", "Monte Carlo error"], rows)
        return "\n".join([f"{self._title()}: {self.replicates:,} replicates, {how}", table, *note_lines(self.notes)])

    @property
    def _failures(self) -> dict[Status, int]:
        counts = np.bincount(self.status[~self.ok])
        return {Status(code): int(count) for code, count in enumerate(counts) if count}

    def _level_or_own(self, level: float | None) -> float:
        return self.level if level is None else check_level(level)

    def _successful(self, position: int) -> np.ndarray:
        draws = self._replicates.values[:, position]
        return draws[~np.isnan(draws)]

    def _too_few_left(self, successes: int, level: float) -> bool:
        return intervals.too_many_failed(self.replicates - successes, self.replicates, level)

    def _all_ends(self, name: str, level: float | None, method: IntervalMethod) -> Ends:
        """Arrays (2, estimates), filled in for the estimates that go by this `name`."""
        check_choice("method", method, intervals.METHODS)
        level = self._level_or_own(level)
        positions = self._positions(name)
        values, errors = np.zeros((2, 2, len(self._estimates)))
        for position in positions:
            values[:, position], errors[:, position] = self._ends(position, level, method)
        # The estimates of one name fail together.
        if len(positions) and not self.ok.all() and self._too_few_left(len(self._successful(positions[0])), level):
            self._warn(level, stacklevel=4)
        return Ends(values, errors)

    def _ends(self, position: int, level: float, method: IntervalMethod) -> Ends:
        draws = self._successful(position)
        if self._too_few_left(len(draws), level):
            return intervals.no_ends()
        estimate = self._estimates[position]
        bca = None
        if method == "bca":
            influence = self._replicates.frame.centred_totals(self._jackknife.influence[position])
            bca = estimate, intervals.acceleration(influence)
        ends, errors = intervals.interval(draws, level, bca)
        factor = self._widening(position, level)
        ends = ends + (factor - 1) * (ends - estimate)
        if self._few_events or (self._replicates.outcome.few_clusters or np.inf) < _TOO_FEW_TO_RESAMPLE:
            lower, upper = self._wald_ends(position, level)
            ends = np.array([np.fmin(ends[0], lower), np.fmax(ends[1], upper)])
        return Ends(ends, errors * factor)

    def _widened(self, draws: np.ndarray, positions: np.ndarray, level: float) -> np.ndarray:
        """Joint draws of some estimates, stretched about them as far as any of their intervals is."""
        factor = max(self._widening(position, level) for position in positions)
        estimates = self._estimates[positions]
        return draws if factor == 1 else estimates + (draws - estimates) * factor

    def _widening(self, position: int, level: float) -> float:
        """Resampling few clusters is as overconfident as their plain standard error, and gets the same correction."""
        if self._jackknife.left_out is None:
            return 1.0
        uncertainty = self._jackknife.select([position]).uncertainty(self._replicates.outcome)
        clusters = self._jackknife.left_out.shape[1]
        plain = uncertainty.covariance.item()
        inflation = clusters / (clusters - 1)
        if plain > 0:
            inflation = np.fmax(inflation, uncertainty.interval_covariance.item() / plain)
        return float(np.sqrt(inflation) * uncertainty.multiplier(level) / special.ndtri((1 + level) / 2))

    def _warn(self, level: float, stacklevel: int) -> None:
        message = (
            f"{int((~self.ok).sum()):,} of {self.replicates:,} replicates failed, too many for a {percent(level)} "
            "interval to be trusted, so its ends are NaN. See the bootstrap's `notes`."
        )
        warnings.warn(message, UnreliableIntervalWarning, stacklevel=stacklevel)

    def _title(self) -> str:
        return "Bootstrap"

    def _rows(self) -> list[tuple[str, int]]:
        """The title and position of each estimate that the summary shows."""
        raise NotImplementedError

    def _positions(self, name: str) -> np.ndarray:
        """Those of the estimates that go by this `name`."""
        raise NotImplementedError

    def _arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        """The entries for `name` in the shape that users see. A fixed entry has a `spread` of 0."""
        raise NotImplementedError

    def _wald_ends(self, position: int, level: float) -> tuple[float, float]:
        raise NotImplementedError
