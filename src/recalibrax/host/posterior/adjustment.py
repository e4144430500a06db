"""Giving a weighted or clustered likelihood the width that the data support."""

from typing import Literal, NamedTuple

import jax
import numpy as np

from recalibrax.core import estimate
from recalibrax.host.design import Design, Layout, update
from recalibrax.host.diagnostics import FEW_EVENTS_PER_PARAMETER
from recalibrax.host.errors import NotEstimableError
from recalibrax.host.inference import sum_by_cluster
from recalibrax.host.outcome import Outcome
from recalibrax.host.posterior.priors import components
from recalibrax.host.predictions import Predictions
from recalibrax.host.recalibrate import fit_coded
from recalibrax.host.runtime import in_float64, put

CLUSTERS_PER_PARAMETER = 10

Rule = Literal["none", "curvature", "effective_size"]

_solve = jax.jit(estimate.solve)


class Adjustment(NamedTuple):
    """One group's likelihood, with its weights times `power`, is read at `shift + stretch @ theta`."""

    rule: Rule
    power: float
    shift: np.ndarray
    stretch: np.ndarray


@in_float64()
def adjust(coded: Predictions, outcome: Outcome, design: Design, layout: Layout, members: np.ndarray) -> Adjustment:
    """The adjustment for the subjects that the mask `members` picks."""
    count, weights = len(layout.ideal), outcome.total_weights[members & outcome.kept]
    unchanged = Adjustment("none", 1.0, np.zeros(count), np.eye(count))
    if not weights.any():
        return unchanged
    outcome = outcome if members.all() else outcome.restricted(members, rescale=False)
    power = weights.sum() / (weights**2).sum()
    if outcome.clusters is None and np.allclose(weights * power, 1, rtol=0, atol=1e-12):
        return unchanged._replace(power=power)
    if _enough_data(coded, outcome, count) and (matched := _match_curvature(coded, outcome, design, layout.form)):
        return matched
    if outcome.clusters is not None:
        power /= _design_effect(coded, outcome, design, layout)
    return unchanged._replace(rule="effective_size", power=power)


def _enough_data(coded: Predictions, outcome: Outcome, count: int) -> bool:
    """Events are counted in the rarest category, against the parameters of one destination."""
    events = np.bincount(coded.category[outcome.total_weights > 0], minlength=len(coded.probabilities))
    clusters = outcome.kept.sum() if outcome.clusters is None else len(outcome.clusters.levels)
    return bool(
        events.min() * (len(events) - 1) >= FEW_EVENTS_PER_PARAMETER * count
        and clusters >= CLUSTERS_PER_PARAMETER * count
    )


def _match_curvature(coded: Predictions, outcome: Outcome, design: Design, form: str) -> Adjustment | None:
    """Stretch by (V H)^(-1/2), the one choice that gives the same answer in every linear parametrisation."""
    try:
        record = fit_coded(coded, outcome, form).record
    except NotEstimableError:
        return None
    covariance, df = record.uncertainty.interval_covariance, record.uncertainty.degrees_of_freedom
    if not np.isfinite(covariance).all():
        return None
    report = np.asarray(design.report.matrix)
    root = np.linalg.cholesky(-report.T @ record.hessian @ report).T
    whiten = root @ np.linalg.inv(report)
    ratios, axes = np.linalg.eigh(whiten @ covariance @ whiten.T * (1 if df is None else df / (df - 2)))
    if ratios[0] < 1e-8 * ratios[-1]:
        return None
    stretch = np.linalg.solve(root, axes / np.sqrt(ratios) @ axes.T @ root)
    theta = np.linalg.solve(report, record.values - record.layout.ideal)
    return Adjustment("curvature", 1.0, theta - stretch @ theta, stretch)


def _design_effect(coded: Predictions, outcome: Outcome, design: Design, layout: Layout) -> float:
    """The mean ratio of the score's variance between clusters to that between subjects, at a lightly penalised fit."""
    ridge = estimate.Ridge(put(np.linalg.inv(sum(components(layout).values()))))
    theta, _ = _solve(design.model, design.category, outcome.row_weights.known, ridge)
    matrix = layout.matrices(layout.ideal + np.asarray(design.report.matrix) @ np.asarray(theta))
    fitted, weights = update(coded.coding, matrix[None], coded.probabilities)[0][0], outcome.total_weights
    residuals = np.eye(len(fitted))[1:, coded.category] - fitted[1:]
    products = residuals[:, None] * np.asarray(design.model.features)[:, : outcome.n]
    scores = np.tensordot(layout.basis, products, ((0, 1), (0, 1)))
    scores = (scores - np.average(scores, 1, weights)[:, None]) * weights
    variances, axes = np.linalg.eigh(scores @ scores.T)
    spanned = variances > 1e-12 * max(variances[-1], 1)
    between = ((axes[:, spanned].T @ sum_by_cluster(scores, outcome)) ** 2).sum(1)
    clusters = len(outcome.clusters.levels)  # type: ignore[union-attr]
    return max(1.0, (between / variances[spanned]).sum() / max(spanned.sum(), 1) * clusters / (clusters - 1))
