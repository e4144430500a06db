"""The bootstrap of assessments: every category and measure from one refit of the weights."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import jax
import numpy as np

from recalibrax.core.assessment import Replicated, ReplicatedOnNodes
from recalibrax.core.measures import GAPS
from recalibrax.core.status import Status
from recalibrax.host.assessment.curve import Curve, read_curve_points
from recalibrax.host.assessment.spline import FREE
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.assessment.weighted import LENGTH, MEASURES, POSITIONS, Measured, on_boundary
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Column, as_labels
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.bootstrap import intervals
from recalibrax.host.bootstrap.panels import Probe, lay_out, plan_panels
from recalibrax.host.bootstrap.result import Bootstrap
from recalibrax.host.bootstrap.run import Job, Replicates, Request, run_bootstrap
from recalibrax.host.model.few_events import too_few

_PART_OF = {
    name: part
    for part, positions in POSITIONS.items()
    for name in np.array([*MEASURES, *["curve"] * 4])[positions].tolist()
}
_BOUNDS = {"observed_expected": (0, np.inf), "brier": (0, 1), "ipa": (-np.inf, 1), "auc": (0, 1)}


class AssessedTransition(NamedTuple):
    """What the bootstrap needs of an assessment."""

    prepared: PreparedTransition
    measured: Measured
    curve: Curve | None
    level: float


class AssessmentBootstrap(Bootstrap):
    """Replicates of an assessment. `draws` maps each measure to its replicates, with NaN where that measure failed.

    The intervals of ICI, E50, E90 and Emax are not percentiles of their draws, which never reach 0: they invert a
    test on the replicates of the curve, whatever the `method`.
    """

    def __init__(self, replicates: Replicates, subject: AssessedTransition, names: Sequence[str]) -> None:
        super().__init__(replicates, subject.measured.values, subject.measured.jackknife, subject.level)
        self._curve, self._names, self.event = subject.curve, tuple(names), subject.prepared.event
        self._measured = subject.measured
        self._few_events = too_few(min(subject.prepared.cohort.counts), len(POSITIONS["line"]))
        self._has_curve = any(_PART_OF[name] in ("curve", "gaps") for name in names)

    @cached_property
    def draws(self) -> dict[str, np.ndarray]:
        return {name: self._replicates.values[:, position].copy() for name, position in self._rows()}

    def band(
        self, p: Column, level: float | None = None, *, simultaneous: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """(lower, upper) for the curve at `p`: pointwise, or holding over the cohort's whole
        range.
        """
        level = self.level if level is None else check_level(level)
        if not self._has_curve:
            raise InputError("This bootstrap left the curve out. Include 'curve' in `measures`.")
        draws = self._curve_draws(level)
        if self._curve is None or draws is None:
            if self._curve is not None:
                self._warn(level, 3)
            lower, upper = np.full((2, len(read_curve_points(p))), np.nan)
        else:
            lower, upper = self._curve.band(draws, p, level, simultaneous)
        return lower, upper

    def rows(self) -> list[dict[str, Any]]:
        return [{"category": self.event, **row} for row in super().rows()]

    def _title(self) -> str:
        return f"Bootstrap for {self.event}"

    def _curve_draws(self, level: float) -> np.ndarray | None:
        """The replicates of the curve's coefficients, if enough succeeded."""
        draws = self._replicates.values[:, POSITIONS["curve"]]
        draws = draws[~np.isnan(draws[:, 0])]
        if len(draws) < 2 or intervals.too_many_failed(self.replicates - len(draws), self.replicates, level):
            return None
        return self._widened(draws, POSITIONS["curve"], level)

    def _wald_ends(self, position: int, level: float) -> tuple[float, float]:
        return self._measured.estimate(MEASURES[position], level)[2:]

    def _ends(self, position: int, level: float, method: str) -> tuple[np.ndarray, np.ndarray]:
        name, nothing = MEASURES[position], np.full(2, np.nan)
        if on_boundary(name, self._estimates[position]):
            return nothing, nothing
        if name not in GAPS:
            ends, errors = super()._ends(position, level, method)
            return ends.clip(*_BOUNDS.get(name, (-np.inf, np.inf))), errors
        draws = self._curve_draws(level)
        if self._curve is None or draws is None:
            return nothing, nothing
        if ("gaps", level) not in self._cache:
            values = self._estimates[POSITIONS["gaps"]]
            self._cache["gaps", level] = self._curve.gap_intervals(values, level, draws - self._curve.coefficients)
        return self._cache["gaps", level][:, GAPS.index(name)], nothing

    @cached_property
    def _cache(self) -> dict[tuple[str, float], np.ndarray]:
        return {}

    def _rows(self) -> list[tuple[str, int]]:
        return [(name, MEASURES.index(name)) for name in self._names if name != "curve"]

    def _positions(self, name: str) -> np.ndarray:
        check_choice("name", name, dict(self._rows()))
        return np.array([MEASURES.index(name)])

    def _arrange(self, name: str, vector: np.ndarray, *, spread: bool = False) -> Any:
        return vector[MEASURES.index(name)]


@in_float64()
def bootstrap_together(
    subjects: Sequence[AssessedTransition], measures: Sequence[str] | None, request: Request
) -> list[AssessmentBootstrap]:
    names = [str(name) for name in as_labels(_PART_OF if measures is None else measures)]
    for name in names or [None]:  # type: ignore[list-item]
        check_choice("measures", name, _PART_OF)
    wanted = {_PART_OF[name] for name in names}
    fits = [name for name in FREE if name in wanted or (name == "curve" and "gaps" in wanted)] or ["large"]
    # A fit that does not exist on the cohort has nothing free, so that it cannot fail; its draws are discarded.
    free = [[FREE[name] * (name in each.measured.fits) for name in fits] for each in subjects]
    theta = [
        [each.measured.fits[name].fitted.theta if name in each.measured.fits else np.zeros(4) for name in fits]
        for each in subjects
    ]
    stack = Replicated(
        _stacked([each.prepared.core for each in subjects]),
        put(np.array(free)),
        put(np.array(theta)),
        "scores" in wanted,
        "gaps" in wanted,
    )
    others: list[str] = [name for name in ("scores", "gaps") if name in wanted]
    estimates = np.concatenate([each.measured.values for each in subjects])
    job = Job(
        subjects[0].prepared.outcome,
        stack,
        lambda: _on_nodes(stack, subjects, fits),
        estimates,
        quick_width=2 * len(others),
        exact_width=6,
    )
    replicates = run_bootstrap(job, request)
    parts = zip(
        subjects,
        np.split(replicates.values, len(subjects), axis=1),
        np.split(replicates.status, len(subjects), axis=1),
        strict=True,
    )
    return [
        AssessmentBootstrap(_unpack(replicates, values, status, each, fits, others, names), each, names)
        for each, values, status in parts
    ]


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: put(np.stack(leaves)), *trees)


def _on_nodes(stack: Replicated, subjects: Sequence[AssessedTransition], fits: Sequence[str]) -> ReplicatedOnNodes:
    plans = []
    for prepared, measured, curve, _ in subjects:
        probes, spline = [], prepared.spline
        for name in set(fits) & set(measured.fits):
            fitted, count = measured.fits[name].fitted, len(POSITIONS[name])
            covariance = np.pad(measured.uncertainty.select(POSITIONS[name]).covariance, (0, 4 - count))
            probes.append(Probe.of(measured.fits[name].parameters, np.asarray(fitted.information), covariance))
        breaks = (spline.knots - spline.centre).tolist() if curve is not None and "curve" in fits else []
        plans.append(
            plan_panels(prepared.core.model, prepared.core.category, prepared.outcome, spline.features, probes, breaks)
        )
    return ReplicatedOnNodes(stack, *_stacked(lay_out(plans, subjects[0].prepared.outcome.size)))


def _unpack(
    replicates: Replicates,
    values: np.ndarray,
    status: np.ndarray,
    subject: AssessedTransition,
    fits: list[str],
    others: list[str],
    names: list[str],
) -> Replicates:
    """One transition's replicates in the usual positions. Only what was asked for, and exists on the cohort, can
    fail.
    """
    draws, statuses = np.full((len(values), LENGTH), np.nan), dict(zip(fits, status.T, strict=True))
    statuses["gaps"] = statuses.get("curve", status[:, 0])
    statuses["scores"] = np.where(status[:, 0] == Status.CENSORING_MODEL, status[:, 0], 0)
    exists = np.isfinite(subject.measured.values)
    for name, block in zip(fits + others, np.split(values, len(fits + others), axis=1), strict=True):
        positions = POSITIONS[name]
        draws[:, positions] = np.where(
            (statuses[name] == Status.OK)[:, None] & exists[positions], block[:, : len(positions)], np.nan
        )
    failures = [np.zeros(len(values), np.int8)]
    for name in names:
        position = POSITIONS["curve"][0] if name == "curve" else MEASURES.index(name)
        if exists[position]:
            reason = statuses[_PART_OF[name]]
            failures.append(
                np.where(np.isnan(draws[:, position]) & (reason == Status.OK), Status.EMPTY_CATEGORY, reason).astype(
                    np.int8
                )
            )
    return replicates._replace(values=draws, status=np.column_stack(failures))
