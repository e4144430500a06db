"""Groups of predicted risk, within which the default censoring model is a Kaplan-Meier curve."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import NamedTuple

import numpy as np
from scipy import special

from recalibrax.core.risk_sets import MOST_RISK_GROUPS
from recalibrax.host.data.censoring import FollowUp

SUBJECTS_PER_GROUP = 50
FEWEST_SUBJECTS = 30
FEWEST_OUTLASTING = 5  # a group's last censoring; fewer would each stand for too many

_TIED_DECIMALS = 9  # of a log odds, so that the order of a sum cannot split tied subjects
_POWERS = 1, 2, 3
_MOST_DIRECTIONS = 8
_MOST_CURVED_DIRECTIONS = 2
_MOST_OWN_RISKS = 6
_FLAT = 1e-8  # a variance on the scale of log odds
_BEYOND_OVERALL_RISK = 0.05  # the level of the test that censoring depends on more than the overall risk
_NEWTON_STEPS = 8


class RiskScores(NamedTuple):
    """What the predictions say about each subject, on the scale of log odds."""

    overall: np.ndarray  # (n,)
    parts: np.ndarray  # (m, n): how it divides among destinations or models. They sum to 0, and m may be 0
    own: np.ndarray  # (m, n): each one's own risk, unless they are many

    @classmethod
    def of(cls, probabilities: np.ndarray, staying: int) -> "RiskScores":
        """From one model's probabilities (K + 1, n). The overall risk is that of any category but `staying`."""
        destinations = np.delete(probabilities, staying, 0)
        overall = _log(destinations.sum(0)) - _log(probabilities[staying])
        logs = _log(destinations) if len(destinations) > 1 else destinations[:0]
        return cls._rounded(overall, logs)

    @classmethod
    def together(cls, models: Sequence["RiskScores"]) -> "RiskScores":
        """For rival predictions of one category, which must be judged under the same weights."""
        if len(models) == 1:
            return models[0]
        each = np.stack([model.overall for model in models])
        return cls._rounded(each.mean(0), each)

    @classmethod
    def _rounded(cls, overall: np.ndarray, each: np.ndarray) -> "RiskScores":
        parts = each - each.sum(0) / max(len(each), 1)
        own = each if len(each) <= _MOST_OWN_RISKS else each[:0]
        return cls(overall.round(_TIED_DECIMALS), parts, own.round(_TIED_DECIMALS))

    def take(self, rows: np.ndarray) -> "RiskScores":
        return RiskScores(self.overall[rows], self.parts[:, rows], self.own[:, rows])

    def terms(self) -> np.ndarray:
        """What censoring may depend on (terms, n): powers of the overall risk, the parts, and each one's own risk.

        They are built from normal scores, so that a long tail or a few wild predictions do not set a direction.
        """
        overall, *parts = map(_normal_scores, [self.overall, *_directions(self.parts)])
        curved = parts[:_MOST_CURVED_DIRECTIONS]
        products = [overall * part for part in curved] + [a * b for a, b in combinations_with_replacement(curved, 2)]
        own = [_normal_scores(each) for each in self.own]
        return np.stack([*(overall**power for power in _POWERS), *parts, *products, *own, *(each**2 for each in own)])


def risk_groups(follow_up: FollowUp, stratum: np.ndarray, scores: RiskScores, sampling: np.ndarray) -> np.ndarray:
    """Each stay's group, numbered from 0 within its `stratum`. The scores and sampling weights are by subject."""
    subject = follow_up.by_stay(np.arange(len(sampling)))
    groups = np.zeros(len(subject), np.int32)
    stays = np.flatnonzero(sampling[subject] > 0)
    stays = stays[np.argsort(stratum[stays], kind="stable")]
    for members in np.split(stays, np.flatnonzero(np.diff(stratum[stays])) + 1):
        count = int(min(len(members) / SUBJECTS_PER_GROUP, len(members) ** 0.5 / 3, MOST_RISK_GROUPS))
        if count > 1 and follow_up.lost[members].any():
            own = _take(follow_up, members)
            rows = subject[members]
            groups[members] = _cut(own, _ranking(own, scores.take(rows), sampling[rows]), count)
    return groups


def _cut(follow_up: FollowUp, ranking: np.ndarray, count: int) -> np.ndarray:
    """Equal groups that keep ties together. A weak one joins its smaller neighbour, until none is weak."""
    order = np.argsort(ranking)
    ascending = ranking[order]
    follow_up = _take(follow_up, order)
    ideal = np.arange(1, count) * len(order) // count
    before, after = (np.searchsorted(ascending, ascending[ideal], side) for side in ("left", "right"))
    edges = sorted({0, *np.where(ideal - before <= after - ideal, before, after).tolist(), len(order)})
    anyone_stays = None if follow_up.start is None else _staying(follow_up, follow_up.stop) > 0

    def strength(first: int, end: int) -> float:
        """Below 1 for a weak group."""
        group = _take(follow_up, slice(first, end))
        size = (end - first) / FEWEST_SUBJECTS
        censorings = group.stop[group.lost]
        if not len(censorings):
            return size
        if anyone_stays is None:
            return min(size, np.count_nonzero(group.stop > censorings.max()) / FEWEST_OUTLASTING)
        # Stays begin at different times, so an early risk set can be empty too.
        staying = _staying(group, censorings)
        emptied = (staying == 0) & anyone_stays[first:end][group.lost]
        return 0 if emptied.any() else min(size, staying[censorings.argmax()] / FEWEST_OUTLASTING)

    strengths = [strength(*ends) for ends in pairwise(edges)]
    while len(strengths) > 1 and min(strengths) < 1:
        weakest = strengths.index(min(strengths))
        sizes = [np.inf, *np.diff(edges), np.inf]
        lower = weakest - 1 if sizes[weakest] <= sizes[weakest + 2] else weakest
        del edges[lower + 1]
        strengths[lower : lower + 2] = [strength(edges[lower], edges[lower + 1])]
    groups = np.empty(len(order), np.int32)
    groups[order] = np.repeat(np.arange(len(strengths)), np.diff(edges))
    return groups


def _ranking(follow_up: FollowUp, scores: RiskScores, weights: np.ndarray) -> np.ndarray:
    """The overall risk, unless censoring depends on more: then its fitted log hazard."""
    if not len(scores.parts):
        return scores.overall
    terms = np.vstack([np.ones(len(weights)), scores.terms()])
    if len(terms) == 1 + len(_POWERS):
        return scores.overall
    weights = weights * weights.sum() / (weights @ weights)
    lost = weights * follow_up.lost
    exposure = weights * _exposure(follow_up, weights)
    on_overall = terms[: 1 + len(_POWERS)]
    expected = exposure * np.exp(_log_hazard(on_overall, lost, exposure))
    score = terms @ (lost - expected)
    information = terms * expected @ terms.T + np.eye(len(terms))
    statistic = score @ np.linalg.solve(information, score)
    added = len(terms) - np.trace(np.linalg.inv(information)) - len(on_overall)  # the ridge discounts similar terms
    if not special.chdtrc(max(added, 1), statistic) < _BEYOND_OVERALL_RISK:
        return scores.overall
    return _log_hazard(terms, lost, exposure).round(_TIED_DECIMALS)


def _log_hazard(terms: np.ndarray, lost: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Poisson regression with a unit ridge. Only the order of its values is used, so a few bounded steps will do."""
    beta = np.zeros(len(terms))
    for _ in range(_NEWTON_STEPS):
        expected = exposure * np.exp(beta @ terms)
        step = np.linalg.solve(terms * expected @ terms.T + np.eye(len(terms)), terms @ (lost - expected) - beta)
        move = np.abs(step @ terms).max()
        beta += step / max(1, move / 3)
        if move < 0.01:
            break
    return beta @ terms


def _exposure(follow_up: FollowUp, weights: np.ndarray) -> np.ndarray:
    """Each stay's cumulative hazard of censoring, by Nelson and Aalen."""
    ends = follow_up.stop if follow_up.start is None else np.concatenate([follow_up.stop, follow_up.start])
    times, slot = np.unique(ends, return_inverse=True)
    last, first = np.split(slot, [len(weights)])
    censored = np.bincount(last, weights * follow_up.lost, len(times))
    entered = np.bincount(first, weights, len(times)).cumsum() if len(first) else weights.sum()
    at_risk = entered - np.bincount(last, weights, len(times)).cumsum() + censored
    cumulative = np.divide(censored, at_risk, out=np.zeros(len(times)), where=censored > 0).cumsum()
    return cumulative[last] - (cumulative[first] if len(first) else 0)


def _directions(parts: np.ndarray) -> np.ndarray:
    """The main principal components (directions, n)."""
    if not len(parts):
        return parts
    centred = parts - parts.mean(1, keepdims=True)
    variances, axes = np.linalg.eigh(centred @ centred.T / centred.shape[1])
    main = np.flatnonzero(variances > _FLAT)[::-1][:_MOST_DIRECTIONS]
    return (axes[:, main].T @ centred).round(_TIED_DECIMALS)


def _normal_scores(values: np.ndarray) -> np.ndarray:
    _, position, tied = np.unique(values, return_inverse=True, return_counts=True)
    return special.ndtri((tied.cumsum() - tied / 2) / len(values))[position]


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities.clip(np.finfo(float).tiny))


def _staying(follow_up: FollowUp, times: np.ndarray) -> np.ndarray:
    """The number of stays that go on past each of the `times`."""
    assert follow_up.start is not None
    begun, ended = (np.searchsorted(np.sort(ends), times, "right") for ends in (follow_up.start, follow_up.stop))
    return begun - ended


def _take(follow_up: FollowUp, stays: np.ndarray | slice) -> FollowUp:
    start = None if follow_up.start is None else follow_up.start[stays]
    return FollowUp(follow_up.stop[stays], follow_up.lost[stays], start=start)
