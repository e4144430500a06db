"""With few events, no interval of an assessment is narrower than the fitted model expects."""

from dataclasses import replace

import numpy as np
from scipy import special

from recalibrax.core.score_variance import expected_covariance, typical_weights
from recalibrax.host.assessment.measured import PARTS, POSITION, positions_of
from recalibrax.host.assessment.spline import COEFFICIENTS, FREE, completed
from recalibrax.host.assessment.transition import EVENT, REST, PreparedTransition, in_doubt
from recalibrax.host.model.few_events import at_least, too_few
from recalibrax.host.model.inference import Jackknife, Uncertainty

_OUTCOMES = np.array([[REST], [EVENT]])


def floored_uncertainty(prepared: PreparedTransition, values: np.ndarray, jackknife: Jackknife) -> Uncertainty:
    """The jackknife's, for the vector of all estimates, with the floors that few events need."""
    uncertainty = jackknife.uncertainty(prepared.outcome)
    wide = uncertainty.interval_covariance.copy()
    for fit in FREE:
        coefficients = values[PARTS[fit]]
        if too_few(prepared.rarest, len(coefficients)) and not np.isnan(coefficients).any():
            block = np.ix_(PARTS[fit], PARTS[fit])
            wide[block] = at_least(wide[block], model_covariance(prepared, coefficients))

    needed = values[positions_of(["calibration_in_the_large", "brier", "auc"])]
    if too_few(prepared.rarest, COEFFICIENTS) and not np.isnan(needed).any():
        for name, floor in _score_variances(prepared, *needed).items():
            variance = POSITION[name], POSITION[name]
            wide[variance] = np.maximum(wide[variance], floor)
    return replace(uncertainty, interval_covariance=wide)


def model_covariance(prepared: PreparedTransition, coefficients: np.ndarray) -> np.ndarray:
    """The covariance of a fit's free `coefficients` if its own risks are true, with the weights held fixed."""
    count = len(coefficients)
    weights = prepared.outcome.total_weights
    rows = (weights > 0) & in_doubt(prepared.predictions)
    design = prepared.spline.design(prepared.x[rows]).T
    risk = special.expit(completed(coefficients) @ design)
    category = prepared.predictions.category[rows]
    basis = np.eye(count)[None]
    try:
        return expected_covariance(design[:count], basis, np.stack([1 - risk, risk]), category, weights[rows])
    except np.linalg.LinAlgError:
        return np.full((count, count), np.nan)


def _score_variances(prepared: PreparedTransition, shift: float, brier: float, auc: float) -> dict[str, float]:
    """Of the IPA and the AUC, if the events fall as the predictions say once their log odds get the `shift`."""
    weights = prepared.outcome.total_weights
    category = prepared.predictions.category
    chance = special.expit(shift + prepared.x)
    # (2, n): each subject's expected squared weight, without the event and with it.
    squared_weights = np.stack([1 - chance, chance]) * weights * typical_weights(category, weights, 2)[:, None]
    influence = {"ipa": _ipa_influence(prepared, brier), "auc": _auc_influence(prepared, auc)}
    return {name: float((squared_weights * values**2).sum()) for name, values in influence.items()}


def _ipa_influence(prepared: PreparedTransition, brier: float) -> np.ndarray:
    """(2, n): that of a subject at each risk, without the event and with it."""
    observed = prepared.cohort.observed[EVENT]
    null_brier = observed * (1 - observed)
    on_brier = (_OUTCOMES - prepared.risks) ** 2 - brier
    on_null_brier = (1 - 2 * observed) * (_OUTCOMES - observed)
    return (brier * on_null_brier / null_brier - on_brier) / null_brier / prepared.outcome.total_weights.sum()


def _auc_influence(prepared: PreparedTransition, auc: float) -> np.ndarray:
    """(2, n), as for the IPA."""
    weights = prepared.outcome.total_weights
    category = prepared.predictions.category
    _, rank = np.unique(prepared.risks, return_inverse=True)
    tied = np.stack([np.bincount(rank, weights * (category == code)) for code in (REST, EVENT)])
    totals = tied.sum(1, keepdims=True)
    controls_below, cases_below = ((tied.cumsum(1) - tied / 2) / totals)[:, rank]
    return (np.stack([1 - cases_below, controls_below]) - auc) / totals
