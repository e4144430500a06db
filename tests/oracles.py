"""Slow, direct versions of the estimators, written from their definitions and sharing no code with the package."""

import numpy as np
import statsmodels.api as sm
from scipy.special import logit


def kaplan_meier_weights(time, event, horizon, case=None):
    time, event = np.asarray(time, float), np.asarray(event)
    case = np.ones(len(time)) if case is None else case
    lost = (event == 0) & (time < horizon)
    survival = np.ones(len(time))
    for t in np.unique(time[lost & (case > 0)]):
        now = lost & (time == t)
        survival[time > t] *= 1 - case[now].sum() / case[now | (time > t)].sum()
    return np.divide(1, survival, out=np.zeros(len(time)), where=~lost & (case > 0))


def weights_by_group(time, event, horizon, groups, case=None):
    """A Kaplan-Meier curve of censoring within each group."""
    case = np.ones(len(time)) if case is None else case
    weights = np.zeros(len(time))
    for group in np.unique(groups):
        rows = groups == group
        weights[rows] = kaplan_meier_weights(time[rows], event[rows], horizon, case[rows])
    return weights


def logistic(x, y, weights=None):
    design = np.column_stack([np.ones(len(y)), x])
    return sm.GLM(np.asarray(y, float), design, sm.families.Binomial(), var_weights=weights).fit(tol=1e-13)


def line(p, y, weights=None):
    kept = np.ones(len(p), bool) if weights is None else weights > 0
    return logistic(logit(p)[kept], np.asarray(y)[kept], None if weights is None else weights[kept]).params


def influence(estimate, n, rows, step=1e-5):
    """Central differences of `estimate(case weights)`."""
    return np.array([(estimate(1 + step * row) - estimate(1 - step * row)) / (2 * step) for row in np.eye(n)[rows]]).T


def aalen_johansen(stays, states, horizon, case):
    """State probabilities from stays (subject, state, start, stop, next state or None); everyone starts in state 0."""
    occupation = np.eye(states)[0]
    for t in sorted({stop for _, _, _, stop, goal in stays if goal is not None and stop <= horizon}):
        step = np.eye(states)
        for subject, state, _, stop, goal in stays:
            if stop == t and goal is not None:
                hazard = case[subject] / sum(case[i] for i, s, a, b, _ in stays if s == state and a < t <= b)
                step[state, goal] += hazard
                step[state, state] -= hazard
        occupation = occupation @ step
    return occupation


def codes(result):
    return {note.code for note in result.notes}


def two_groups(low=0.1, high=0.3, events=(8, 20)):
    return np.repeat([low, high], 100), np.concatenate([np.arange(100) < count for count in events]).astype(int)
