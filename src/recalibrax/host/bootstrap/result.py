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
from recalibrax.host.bootstrap.run import Replicates
from recalibrax.host.model.inference import Jackknife, cluster_count

_FEWEST_IN_A_TAIL = 5


class Bootstrap(Readable):
    """Replicates of a vector of estimates. Subclasses give the estimates their names and shapes."""

    _few_events: bool

    def __init__(self, replicates: Replicates, estimates: np.ndarray, jackknife: Jackknife, level: float) -> None:
        self._replicates, self._estimates, self._jackknife = replicates, estimates, jackknife
        self.level, self.scheme, self.seed = level, replicates.scheme, replicates.seed
        self.replicates = len(replicates.values)
        self.target = replicates.outcome.target

    @cached_property
    def status(self) -> np.ndarray:
        """An `rx.Status` code for each replicate."""
        status = self._replicates.status
        return np.take_along_axis(status, (status != Status.OK).argmax(1)[:, None], 1)[:, 0]

    @property
    def ok(self) -> np.ndarray:
        """Whether each replicate has all its estimates."""
        return self.status == Status.OK

    @property
    def failures(self) -> dict[str, int]:
        """The number of replicates without an estimate, by reason."""
        return {
            Status(code).name.lower(): int(count)
            for code, count in enumerate(np.bincount(self.status))
            if code and count
        }

    @property
    def notes(self) -> tuple[Note, ...]:
        notes, failed = self._replicates.frame.notes(), int((~self.ok).sum())
        if failed:
            reasons = "; ".join(
                f"{count:,} because {Status[name.upper()].reason}" for name, count in self.failures.items()
            )
            message = f"{failed:,} of {self.replicates:,} replicates failed to give an estimate: {reasons}."
            if intervals.too_many_failed(failed, self.replicates, self.level):
                advice = "Use the Wald intervals, a simpler form or Firth's fit."
                notes.append(
                    Note(
                        "too_many_failed",
                        f"{message} That is too many for a {percent(self.level)} interval to be trusted, so none is "
                        f"given. {advice}",
                    )
                )
            else:
                notes.append(
                    Note("failed_replicates", f"{message} Intervals use the others, so they are a little too narrow.")
                )
        if self.replicates * (1 - self.level) / 2 < _FEWEST_IN_A_TAIL * (1 - 1e-9):
            message = (
                f"{self.replicates:,} replicates are too few to place the ends of a {percent(self.level)} interval. "
                "Use 2,000 or more."
            )
            notes.append(Note("few_replicates", message))
        outcome = self._replicates.outcome
        if outcome.few_clusters is not None:
            message = (
                f"Resampling {cluster_count(outcome)} understates the uncertainty, so the intervals "
                "are widened as the Wald intervals are. Report them, not the spread of the draws."
            )
            notes.append(Note("few_clusters", message))
        if self._few_events:
            message = (
                "Resampling so few events understates the uncertainty, so each interval holds the Wald interval too. "
                "Report them, not the spread of the draws."
            )
            notes.append(Note("widened_intervals", message))
        notes += outcome.censoring_notes
        return tuple(notes)

    def interval(self, name: str, level: float | None = None, method: str = "percentile") -> tuple[Any, Any]:
        """(lower, upper), by the "percentile" or the "bca" method. `level` defaults to that of the fit.

        When so many replicates failed that they could fill a tail, the ends are NaN, with a warning.
        """
        return self._interval(name, level, method, 0)

    def monte_carlo_error(self, name: str, level: float | None = None, method: str = "percentile") -> tuple[Any, Any]:
        """The standard deviations of the two ends of `interval` over seeds."""
        return self._interval(name, level, method, 1)

    def rows(self) -> list[dict[str, Any]]:
        rows = []
        for title, position in self._rows():
            (lower, upper), errors = self._ends(position, self.level, "percentile")
            draws = self._successful(position)
            se = draws.std(ddof=1) if len(draws) > 1 and not np.isnan(lower) else np.nan
            estimate = Estimate(self._estimates[position], se, lower, upper)
            rows.append({"measure": title, **estimate._asdict(), "monte_carlo_error": errors.max()})
        return rows

    def to_frame(self) -> Any:
        """A tidy pandas frame of the estimates, with bootstrap standard errors and percentile intervals."""
        return data_frame(self.rows())

    def summary(self) -> str:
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

    def _title(self) -> str:
        return "Bootstrap"

    def _rows(self) -> list[tuple[str, int]]:
        """The title and position of each estimate that the summary shows."""
        raise NotImplementedError

    def _positions(self, name: str) -> np.ndarray:
        raise NotImplementedError

    def _arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        raise NotImplementedError

    def _successful(self, position: int) -> np.ndarray:
        draws = self._replicates.values[:, position]
        return draws[~np.isnan(draws)]

    def _ends(self, position: int, level: float, method: str) -> tuple[np.ndarray, np.ndarray]:
        draws = self._successful(position)
        if intervals.too_many_failed(self.replicates - len(draws), self.replicates, level):
            return np.full(2, np.nan), np.full(2, np.nan)
        estimate, bca = self._estimates[position], None
        if method == "bca":
            influence = self._replicates.frame.centred_totals(self._jackknife.influence[position])
            bca = estimate, intervals.acceleration(influence)
        ends, errors = intervals.interval(draws, level, bca)
        extra = self._widening(position, level) - 1
        ends = ends + extra * (ends - estimate)
        if self._few_events:
            lower, upper = self._wald_ends(position, level)
            ends = np.array([np.fmin(ends[0], lower), np.fmax(ends[1], upper)])
        return ends, errors * (1 + extra)

    def _wald_ends(self, position: int, level: float) -> tuple[float, float]:
        raise NotImplementedError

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
        clusters, plain, wide = (
            self._jackknife.left_out.shape[1],
            uncertainty.covariance,
            uncertainty.interval_covariance,
        )
        inflation = np.fmax(clusters / (clusters - 1), (wide / plain).item() if plain.item() > 0 else np.nan)
        return float(np.sqrt(inflation) * uncertainty.multiplier(level) / special.ndtri((1 + level) / 2))

    def _interval(self, name: str, level: float | None, method: str, which: int) -> tuple[Any, Any]:
        check_choice("method", method, intervals.METHODS)
        level = self.level if level is None else check_level(level)
        ends = np.zeros((2, len(self._estimates)))
        for position in self._positions(name):
            ends[:, position] = self._ends(position, level, method)[which]
        missing = np.isnan(self._replicates.values[:, self._positions(name)[:1]]).sum()
        if not self.ok.all() and intervals.too_many_failed(int(missing), self.replicates, level):
            self._warn(level, 4)
        return self._arrange(name, ends[0], spread=bool(which)), self._arrange(name, ends[1], spread=bool(which))

    def _warn(self, level: float, stacklevel: int) -> None:
        message = (
            f"{int((~self.ok).sum()):,} of {self.replicates:,} replicates failed, too many for a {percent(level)} "
            "interval to be trusted, so its ends are NaN. See the bootstrap's `notes`."
        )
        warnings.warn(message, UnreliableIntervalWarning, stacklevel=stacklevel)
