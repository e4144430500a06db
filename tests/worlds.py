"""Cohorts with perfect predictions, from a generator that shares no code with the package."""

import numpy as np
from scipy.special import softmax

import recalibrax as rx

LOG_HAZARDS = {
    "independent": lambda x: 0 * x[0],
    "rises": lambda x: 0.5 * x[0],
    "falls": lambda x: -0.5 * x[0],
    "U-shaped": lambda x: 0.7 * (np.abs(x[0]) - 0.8),
    "contrast": lambda x: 0.5 * (x[0] - x[-1]),
}


def world(n, censoring="independent", destinations=1, seed=0, rate=0.7, level=-1.0):
    """The risks by category, and the columns of time and event for a horizon of 1."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((destinations, n))
    risks = softmax(np.vstack([np.zeros(n), x + level]), 0)
    category = (rng.random(n) > risks.cumsum(0)[:-1]).sum(0)
    time = np.where(category > 0, rng.random(n), 2)
    end = rng.exponential(size=n) / (rate * np.exp(LOG_HAZARDS[censoring](x)))
    labels = ["none", *range(1, destinations + 1)]
    return dict(zip(labels, risks, strict=True)), np.minimum(time, end), np.where(time <= end, category, 0)


def at_horizon(time, event, **options):
    return rx.first_transition(time, event, horizon=1, **options)
