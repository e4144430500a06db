"""Giving a weighted or clustered likelihood the width that the data support."""

from collections.abc import Sequence

import numpy as np

from recalibrax.core.bayes.hierarchy import Roots
from recalibrax.core.score_variance import expected_score_variance, typical_weights
from recalibrax.host.base.errors import NotEstimableError
from recalibrax.host.data.outcome import FEW_CLUSTERS, Outcome, effective_count
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.model.design import Design, DesignRows
from recalibrax.host.model.few_events import at_least, square_roots, too_few
from recalibrax.host.model.inference import degrees_of_freedom
from recalibrax.host.update.mode import find_mode
from recalibrax.host.update.points import Adjustment, Rule, likelihoods
from recalibrax.host.update.recalibrate import fit_coded

CLUSTERS_PER_PARAMETER = 10
_LIGHT_PRIOR = 2.0  # the standard deviation that keeps the point of expansion finite under separation
_EQUAL_WEIGHTS = 1e-12
_SINGULAR = 1e-8


def adjust_by_score(design: Design, outcome: Outcome, members: Sequence[np.ndarray]) -> list[Adjustment]:
    """For each group of rows, match the likelihood's curvature to the variance of its score. No maximum is needed."""
    plain = [_scale_alone(design, outcome, rows) for rows in members]
    if all(adjustment.rule == "none" for adjustment in plain):
        return plain
    light = _LIGHT_PRIOR * np.eye(len(plain[0].shift))
    roots = Roots(light, None) if len(members) == 1 else Roots(light, light)  # type: ignore[arg-type]
    for summed in likelihoods(design, outcome, members, plain):
        thetas = np.asarray(find_mode(summed.likelihood, roots).theta)
        if summed.is_exact(thetas):
            break
    return [
        first if first.rule == "none" else _match_score(design, outcome, rows, theta, first.power)
        for first, rows, theta in zip(plain, members, thetas, strict=True)
    ]


def adjust_by_jackknife(
    coded: Predictions, design: Design, outcome: Outcome, members: Sequence[np.ndarray]
) -> list[Adjustment]:
    """As `adjust_by_score`, but where the data allow it, to a covariance that includes the censoring model."""
    found = [_match_jackknife(coded, design, outcome, rows) for rows in members]
    if all(found):
        return found  # type: ignore[return-value]
    return [own or other for own, other in zip(found, adjust_by_score(design, outcome, members), strict=True)]


def _scale_alone(design: Design, outcome: Outcome, rows: np.ndarray) -> Adjustment:
    """Weights of 1 where they are equal. Otherwise a first guess, under which no category's subjects count for less."""
    destinations, _, count = design.model.basis.shape
    rows = rows[outcome.kept[rows]]
    weights = outcome.total_weights[rows]
    if not weights.any():
        return Adjustment("none", 1.0, np.zeros(count), np.eye(count))
    power = 1 / typical_weights(np.asarray(design.category)[rows], weights, destinations + 1).min()
    true_likelihood = _clusters(outcome, rows) is None and np.ptp(weights * power) <= _EQUAL_WEIGHTS
    return Adjustment("none" if true_likelihood else "effective_size", power, np.zeros(count), np.eye(count))


def _match_score(design: Design, outcome: Outcome, rows: np.ndarray, theta: np.ndarray, power: float) -> Adjustment:
    rows = rows[outcome.total_weights[rows] > 0]
    own = design.on_rows(rows, outcome.total_weights)
    fitted = own.fitted(theta)
    categories = len(own.basis) + 1

    def expected(counts_for: np.ndarray) -> np.ndarray:
        return expected_score_variance(own.features, own.basis, fitted, own.weights, counts_for)

    # In a direction that the data leave flat, the light prior decides, and the first guess stands.
    prior = np.eye(len(theta)) / _LIGHT_PRIOR**2 / power
    scores = _scores(own, fitted)
    variance = scores @ scores.T + prior / power
    if too_few(np.bincount(own.category, minlength=categories).min(), len(theta) / len(own.basis)):
        variance = at_least(variance, expected(typical_weights(own.category, own.weights, categories)))
    if (clusters := _clusters(outcome, rows)) is not None:
        totals = np.array([np.bincount(clusters, row) for row in scores])
        count = effective_count(np.bincount(clusters, own.weights))
        widening = count / degrees_of_freedom(count) * _t_variance(count) if count < FEW_CLUSTERS else 1
        variance = at_least(variance, widening * totals @ totals.T)
    return _matched("effective_size", theta, expected(np.ones(categories)) + prior, variance)


def _scores(rows: DesignRows, fitted: np.ndarray) -> np.ndarray:
    """Each row's weighted score (P, rows), centred."""
    residuals = np.eye(len(fitted))[1:, rows.category] - fitted[1:]
    scores = np.tensordot(rows.basis, residuals[:, None] * rows.features, ((0, 1), (0, 1)))
    return (scores - np.average(scores, 1, rows.weights)[:, None]) * rows.weights


def _match_jackknife(coded: Predictions, design: Design, outcome: Outcome, rows: np.ndarray) -> Adjustment | None:
    layout = design.layout
    count = len(layout.ideal)
    known = rows[outcome.total_weights[rows] > 0]
    events = np.bincount(coded.category[known], minlength=len(coded.probabilities))
    if too_few(events.min(), count / layout.destinations) or _scale_alone(design, outcome, rows).rule == "none":
        return None
    if len(rows) < outcome.n:
        outcome = outcome.restricted(np.bincount(rows, minlength=outcome.n) > 0, rescale=False)
    clusters = outcome.few_clusters or np.inf
    if outcome.clusters is not None and min(clusters, len(outcome.clusters.levels)) < CLUSTERS_PER_PARAMETER * count:
        return None
    try:
        record = fit_coded(coded, outcome, layout.form, settings=layout.settings).record
    except NotEstimableError:
        return None
    covariance = record.uncertainty.interval_covariance * (_t_variance(clusters) if outcome.few_clusters else 1)
    if not np.isfinite(covariance).all() or np.linalg.eigvalsh(covariance)[0] < _SINGULAR**2 * np.trace(covariance):
        return None
    report = np.asarray(design.report.matrix)
    lever = report.T @ record.hessian
    theta = np.linalg.solve(report, record.values - layout.ideal)
    return _matched("curvature", theta, -lever @ report, lever @ covariance @ lever.T)


def _matched(rule: Rule, theta: np.ndarray, information: np.ndarray, variance: np.ndarray) -> Adjustment:
    """The likelihood around `theta` gets the sandwich's curvature, whatever the linear parametrisation.

    A power does as much of this as it can, since it alone keeps the skew that the number of events implies.
    """
    root, whiten = square_roots(information)
    ratios, axes = np.linalg.eigh(whiten @ variance @ whiten.T)
    ratios = ratios.clip(_SINGULAR * ratios[-1])
    power = np.exp(-np.log(ratios).mean())
    stretch = whiten.T @ (axes / np.sqrt(power * ratios)) @ axes.T @ root.T
    return Adjustment(rule, power, theta - stretch @ theta, stretch)


def _clusters(outcome: Outcome, rows: np.ndarray) -> np.ndarray | None:
    """The rows' clusters, numbered from 0. A cluster that is the whole group is none."""
    if outcome.clusters is None or np.ptp(outcome.clusters.codes[rows]) == 0:
        return None
    return np.unique(outcome.clusters.codes[rows], return_inverse=True)[1]


def _t_variance(clusters: float) -> float:
    """That of Student's t, but at most 2: with fewer clusters it grows much faster than the 95% interval does."""
    freedom = max(degrees_of_freedom(clusters), 4)
    return freedom / (freedom - 2)
