"""Running the bootstrap of assessments: every category and measure from one refit of the weights."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from recalibrax.core.assessment import Replicated, ReplicatedOnNodes
from recalibrax.core.status import Status
from recalibrax.host.assessment.bootstrap import AssessedTransition, AssessmentBootstrap
from recalibrax.host.assessment.measured import DEFINITION, LENGTH, PARTS, POSITION, Measured
from recalibrax.host.assessment.spline import COEFFICIENTS, FREE
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.columns import as_labels
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.bootstrap.panels import PanelPlan, Probe, lay_out, plan_panels
from recalibrax.host.bootstrap.run import Job, Request, run_bootstrap

# What can be asked for, and the part that gives it.
_PART_OF = {name: measure.part for name, measure in DEFINITION.items()} | {"curve": "curve"}

# See `Job`.
_QUICK_WIDTH_OF_A_SUMMARY = 2
_EXACT_WIDTH = 6


class _Wanted(NamedTuple):
    """The names that were asked for, and the parts that each replicate computes for them, in its order."""

    names: list[str]
    fits: list[str]
    summaries: list[str]


@in_float64()
def bootstrap_together(
    transitions: Sequence[AssessedTransition], measures: Sequence[str] | None, request: Request
) -> list[AssessmentBootstrap]:
    """The transitions share an outcome."""
    wanted = _read_measures(measures)
    statistic = _statistic(transitions, wanted)
    job = Job(
        outcome=transitions[0].prepared.outcome,
        statistic=statistic,
        shortcut=lambda: _on_nodes(statistic, transitions, wanted.fits),
        estimates=np.concatenate([each.measured.values for each in transitions]),
        quick_width=_QUICK_WIDTH_OF_A_SUMMARY * len(wanted.summaries),
        exact_width=_EXACT_WIDTH,
    )
    replicates = run_bootstrap(job, request)

    all_values = np.split(replicates.values, len(transitions), axis=1)
    all_statuses = np.split(replicates.status, len(transitions), axis=1)
    results = []
    for each, values, of_fits in zip(transitions, all_values, all_statuses, strict=True):
        of_parts = _status_of_parts(of_fits, wanted.fits)
        draws = _draws(values, of_parts, each.measured, wanted)
        own = replicates._replace(values=draws, status=_failures(draws, of_parts, each.measured, wanted.names))
        results.append(AssessmentBootstrap(own, each, wanted.names))
    return results


def _read_measures(measures: Sequence[str] | None) -> _Wanted:
    names = [str(name) for name in as_labels(_PART_OF if measures is None else measures)]
    if not names:
        check_choice("measures", None, _PART_OF)
    for name in names:
        check_choice("measures", name, _PART_OF)
    parts = {_PART_OF[name] for name in names}
    if "gaps" in parts:
        parts.add("curve")
    # There is always a fit, since its status also tells whether the censoring model failed.
    fits = [name for name in FREE if name in parts] or ["large"]
    return _Wanted(names, fits, [name for name in ("scores", "gaps") if name in parts])


def _statistic(transitions: Sequence[AssessedTransition], wanted: _Wanted) -> Replicated:
    # A fit that does not exist on the cohort has nothing free, so that it cannot fail; its draws are discarded.
    free = np.zeros((len(transitions), len(wanted.fits), COEFFICIENTS))
    theta = np.zeros_like(free)
    for row, each in enumerate(transitions):
        for column, name in enumerate(wanted.fits):
            if name in each.measured.fits:
                free[row, column] = FREE[name]
                theta[row, column] = each.measured.fits[name].fitted.theta
    return Replicated(
        transitions=_stacked([each.prepared.core for each in transitions]),
        free=put(free),
        theta=put(theta),
        scores="scores" in wanted.summaries,
        gaps="gaps" in wanted.summaries,
    )


def _on_nodes(statistic: Replicated, transitions: Sequence[AssessedTransition], fits: list[str]) -> ReplicatedOnNodes:
    plans = [_plan(each, fits) for each in transitions]
    panels, features = _stacked(lay_out(plans, transitions[0].prepared.outcome.size))
    return ReplicatedOnNodes(statistic, panels, features)


def _plan(assessed: AssessedTransition, fits: list[str]) -> PanelPlan:
    prepared = assessed.prepared
    spline = prepared.spline
    probes = [_probe(assessed.measured, name) for name in fits if name in assessed.measured.fits]
    fits_spline = assessed.curve is not None and "curve" in fits
    breaks = (spline.knots - spline.centre).tolist() if fits_spline else []
    return plan_panels(prepared.core.model, prepared.core.category, prepared.outcome, spline.features, probes, breaks)


def _probe(measured: Measured, name: str) -> Probe:
    fit = measured.fits[name]
    coefficients, uncertainty = measured.part(name)
    covariance = np.pad(uncertainty.covariance, (0, COEFFICIENTS - len(coefficients)))
    return Probe.of(fit.parameters, np.asarray(fit.fitted.information), covariance)


def _stacked(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: put(np.stack(leaves)), *trees)


def _status_of_parts(of_fits: np.ndarray, fits: list[str]) -> dict[str, np.ndarray]:
    """The gaps fail with the curve, and the scores only with the censoring model."""
    status = dict(zip(fits, of_fits.T, strict=True))
    no_weights = status[fits[0]] == Status.CENSORING_MODEL
    status["scores"] = np.where(no_weights, Status.CENSORING_MODEL, Status.OK)
    if "curve" in status:
        status["gaps"] = status["curve"]
    return status


def _draws(values: np.ndarray, status: dict[str, np.ndarray], measured: Measured, wanted: _Wanted) -> np.ndarray:
    """From the order of `Replicated` to that of `Measured`, with NaN for whatever failed or does not exist."""
    draws = np.full((len(values), LENGTH), np.nan)
    first = 0
    for part in wanted.fits + wanted.summaries:
        positions = PARTS[part]
        usable = (status[part] == Status.OK)[:, None] & np.isfinite(measured.values[positions])
        draws[:, positions] = np.where(usable, values[:, first : first + len(positions)], np.nan)
        first += COEFFICIENTS if part in FREE else len(positions)
    return draws


def _failures(draws: np.ndarray, status: dict[str, np.ndarray], measured: Measured, names: list[str]) -> np.ndarray:
    """Statuses (replicates, 1 or more). Only what was asked for, and exists on the cohort, can fail."""
    columns = [np.full(len(draws), Status.OK, np.int8)]
    for name in names:
        position = PARTS["curve"][0] if name == "curve" else POSITION[name]
        if np.isfinite(measured.values[position]):
            reason = status[_PART_OF[name]]
            # A score has no status of its own, and is NaN when a replicate has only one outcome.
            undefined = np.isnan(draws[:, position]) & (reason == Status.OK)
            columns.append(np.where(undefined, Status.EMPTY_CATEGORY, reason).astype(np.int8))
    return np.column_stack(columns)
