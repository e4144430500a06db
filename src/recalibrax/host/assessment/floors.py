"""With few events, no interval of an assessment is narrower than the fitted model expects."""

from dataclasses import replace

import numpy as np
from scipy import special

from recalibrax.core.score_variance import expected_covariance, typical_weights
from recalibrax.host.assessment.spline import FREE, IDEAL
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.model.few_events import at_least, too_few
from recalibrax.host.model.inference import Uncertainty


def floored_fit(prepared: PreparedTransition, name: str, values: np.ndarray, uncertainty: Uncertainty) -> Uncertainty:
    """For the parameters of one of the fits in `FREE`."""
    if not too_few(min(prepared.cohort.counts), len(values)):
        return uncertainty
    floor = model_covariance(prepared, name, values)
    return replace(uncertainty, interval_covariance=at_least(uncertainty.interval_covariance, floor))


def model_covariance(prepared: PreparedTransition, name: str, values: np.ndarray) -> np.ndarray:
    """The covariance of a fit's parameters if its own risks are true, with the weights held fixed."""
    weights = prepared.outcome.total_weights
    rows = (weights > 0) & (prepared.predictions.probabilities > 0).all(0)
    design, free = prepared.spline.design(prepared.x[rows]).T, FREE[name] > 0
    risk = special.expit(np.concatenate([values, IDEAL[len(values) :]]) @ design)
    basis, category = np.eye(len(values))[None], prepared.predictions.category[rows]
    try:
        return expected_covariance(design[free], basis, np.stack([1 - risk, risk]), category, weights[rows])
    except np.linalg.LinAlgError:
        return np.full((len(values), len(values)), np.nan)


def score_variances(prepared: PreparedTransition, shift: float, brier: float, auc: float) -> dict[str, float]:
    """Of the IPA and the AUC, if the events fall as the predictions say once their log odds get the `shift`."""
    weights, risks = prepared.outcome.total_weights, prepared.risks
    event = prepared.predictions.category
    chance = special.expit(shift + prepared.x)
    landing = np.stack([1 - chance, chance]) * weights * typical_weights(event, weights, 2)[:, None]
    outcomes, total = np.array([[0], [1]]), weights.sum()
    observed = weights @ event / total
    spread = observed * (1 - observed)

    rank = np.unique(risks, return_inverse=True)[1]
    tied = np.stack([np.bincount(rank, weights * (event == code)) for code in (0, 1)])
    masses = tied.sum(1, keepdims=True)
    controls_below, cases_below = ((tied.cumsum(1) - tied / 2) / masses)[:, rank]

    # The influence of a subject at each risk, without the event and with it.
    ipa = (brier - (outcomes - risks) ** 2 + brier * (1 - 2 * observed) * (outcomes - observed) / spread) / spread
    influence = {"ipa": ipa / total, "auc": (np.stack([1 - cases_below, controls_below]) - auc) / masses}
    return {name: float((landing * values**2).sum()) for name, values in influence.items()}
