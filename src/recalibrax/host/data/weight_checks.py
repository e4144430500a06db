"""Checks of censoring weights: those that a user supplies, and those that a model gives."""

import numpy as np

from recalibrax.host.base.errors import Note, plural, refuse_rows
from recalibrax.host.base.terms import argument
from recalibrax.host.data.censoring import CENSORING_STRATA

LARGE_WEIGHT = 10.0  # times the mean weight
UNBALANCED = 0.1  # how far the mean of Cox weights may be from 1


def supplied_weights(weights: np.ndarray, known: np.ndarray, kept: np.ndarray) -> tuple[np.ndarray, list[Note]]:
    refuse_rows(
        known & kept & ~(weights > 0),
        f"{argument('KnownWeights')} is missing or 0 in <rows>, where the status is known. An inverse probability is "
        "positive; to leave rows out, give them a sampling weight of 0.",
    )
    ignored = int((~known & kept & (weights > 0)).sum())
    message = (
        f"The supplied weights of {plural(ignored, 'subject')} censored before the horizon were set to 0: their "
        "status is unknown."
    )
    return np.where(known & kept, weights, 0), [Note("weights_of_unknown", message)] if ignored else []


def balance_notes(mean_weight: float) -> list[Note]:
    """For a Cox model's weights, which unlike Kaplan-Meier's need not rebuild the cohort."""
    if abs(mean_weight - 1) <= UNBALANCED:
        return []
    message = (
        f"The Cox weights sum to {mean_weight:.0%} of the cohort, not 100%, so the estimates may be badly biased. "
        "Follow-up may end before the horizon for some values of a covariate: shorten the horizon, or make that "
        f"covariate {CENSORING_STRATA} to check."
    )
    return [Note("unbalanced_weights", message)]


def large_weight_notes(mean_weight: float, max_weight: float, effective_n: float) -> list[Note]:
    if max_weight <= LARGE_WEIGHT * mean_weight:
        return []
    message = (
        f"The largest weight is {max_weight:.1f} and the effective sample size is {effective_n:,.0f}, so a few "
        "subjects count for much. No weight was capped; consider a shorter horizon or a simpler censoring model."
    )
    return [Note("large_weights", message)]
