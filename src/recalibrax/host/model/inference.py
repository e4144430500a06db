"""The covariance of any statistic, by the infinitesimal jackknife through the censoring model."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from recalibrax.core import statistics
from recalibrax.core.statistics import Statistic
from recalibrax.core.weighting import Weighting, Weights
from recalibrax.host.base.errors import Note
from recalibrax.host.base.runtime import compiled, in_float64, put
from recalibrax.host.data.outcome import FEW_CLUSTERS, Outcome
from recalibrax.host.model.uncertainty import Uncertainty

_FEW_DIRECTIONS = 4
_DERIVATIVES_AT_ONCE = 2**22  # directions times rows

_derivatives = compiled(statistics.derivatives)
_through_censoring = compiled(statistics.through_censoring)


class Jackknife(NamedTuple):
    """Derivatives of V estimates. Linear combinations of these describe linear combinations of the estimates."""

    influence: np.ndarray  # (V, n): d estimate / d case weight
    left_out: np.ndarray | None  # (V, clusters): the change on leaving each out, when there are few

    def covariance(self, units: np.ndarray | None) -> np.ndarray:
        """With the rows grouped into independent `units`; None if each is its own."""
        totals = self.influence if units is None else np.array([np.bincount(units, row) for row in self.influence])
        return totals @ totals.T

    def uncertainty(self, outcome: Outcome) -> Uncertainty:
        covariance = self.covariance(None if outcome.subjects.cluster is None else outcome.subjects.cluster.codes)
        if self.left_out is None or outcome.few_clusters is None:
            return Uncertainty(covariance, covariance)
        clusters = self.left_out.shape[1]
        wide = (clusters - 1) / clusters * self.left_out @ self.left_out.T
        return Uncertainty(covariance, wide, degrees_of_freedom(outcome.few_clusters))

    def combined(self, matrix: np.ndarray) -> "Jackknife":
        """For the linear combinations `matrix @ estimates`."""
        if self.left_out is None:
            return Jackknife(matrix @ self.influence, None)
        undefined = (matrix != 0) @ np.isnan(self.left_out)
        return Jackknife(matrix @ self.influence, np.where(undefined, np.nan, matrix @ np.nan_to_num(self.left_out)))

    @classmethod
    def stacked(cls, parts: Sequence["Jackknife"]) -> "Jackknife":
        left_out = [part.left_out for part in parts if part.left_out is not None]
        return cls(np.vstack([part.influence for part in parts]), np.vstack(left_out) if left_out else None)

    def select(self, which: Any) -> "Jackknife":
        return Jackknife(self.influence[which], None if self.left_out is None else self.left_out[which])

    def notes(self, outcome: Outcome) -> list[Note]:
        if self.left_out is None or outcome.few_clusters is None:
            return []
        message = (
            f"With {cluster_count(outcome)} the standard errors are too small, so intervals use leave-one-cluster-out "
            f"errors and Student's t on {degrees_of_freedom(outcome.few_clusters):.3g} degrees of freedom. Report the "
            "intervals, not the standard errors."
        )
        if np.isnan(self.left_out).any():
            message += " An estimate that rests on a single cluster has no interval."
        return [Note("few_clusters", message)]


def degrees_of_freedom(effective_clusters: float) -> float:
    return max(effective_clusters - 1, 1.0)


def cluster_count(outcome: Outcome) -> str:
    """In words, for an outcome with few clusters."""
    assert outcome.clusters is not None
    assert outcome.few_clusters is not None
    clusters = len(outcome.clusters.levels)
    effective = round(outcome.few_clusters)
    if clusters == effective:
        return f"only {clusters} clusters"
    return f"{clusters:,} clusters so unequal that they count as {outcome.few_clusters:.1f},"


def jackknife(statistic: Statistic, values: np.ndarray, outcome: Outcome) -> Jackknife:
    """Differentiate a statistic, whose first estimates are `values`, through the whole pipeline."""
    return _differentiate(statistic, outcome, len(values))[1]


def estimate_with_jackknife(statistic: Statistic, outcome: Outcome) -> tuple[np.ndarray, Jackknife]:
    return _differentiate(statistic, outcome, None)


@in_float64()
def _differentiate(statistic: Statistic, outcome: Outcome, count: int | None) -> tuple[np.ndarray, Jackknife]:
    """The first `count` estimates, or all of them, and their jackknife."""
    # A few directions go one at a time, so that statistics of different lengths share a compilation.
    block = 1 if (count or 0) <= _FEW_DIRECTIONS else min(count or 0, max(2, _DERIVATIVES_AT_ONCE // outcome.size))
    first = 0
    influence = np.empty((1, 0))
    while first < len(influence):
        values, (cohort, known) = jax.device_get(
            _derivatives(statistic, outcome.row_weights, np.arange(first, first + block))
        )
        values = np.array(values[:count])
        influence = influence if first else np.empty((len(values), outcome.n))
        for row, derivatives in zip(influence[first:], map(Weights, cohort, known), strict=False):
            row[:] = np.asarray(_through_censoring(outcome.weighting, derivatives))[: outcome.n]
        first += block
    return values, Jackknife(influence, _leave_clusters_out(statistic, values, influence, outcome))


def _leave_clusters_out(
    statistic: Statistic, values: np.ndarray, influence: np.ndarray, outcome: Outcome
) -> np.ndarray | None:
    """Each of the largest clusters is left out in earnest. The influence values serve for the small ones."""
    if outcome.few_clusters is None:
        return None
    assert outcome.subjects.cluster is not None
    codes = outcome.subjects.cluster.codes
    sizes = np.bincount(codes, outcome.subjects.sampling)
    changes = -np.array([np.bincount(codes, row) for row in influence])
    for code in np.argsort(-sizes, kind="stable")[: min(FEW_CLUSTERS, np.count_nonzero(sizes))]:
        case = put((codes != code).astype(np.float64), outcome.size)
        step = np.asarray(_one_step(statistic, _refit_weights(outcome.weighting, case)))
        changes[:, code] = step[: len(values)] - values
    return changes[:, sizes > 0]


def sum_by_cluster(by_subject: np.ndarray, outcome: Outcome) -> np.ndarray:
    """From (V, n) to (V, clusters); unchanged without clusters."""
    if outcome.clusters is None:
        return by_subject
    return np.array([np.bincount(outcome.clusters.codes, row) for row in by_subject])


@compiled
def _refit_weights(weighting: Weighting, case: jax.Array) -> Weights:
    factors, solved = weighting.refit(case[:, None], exact=True)
    weights = factors.weights()
    return Weights(weights.cohort[:, 0], jax.numpy.where(solved[0], weights.known[:, 0], np.nan))


@compiled
def _one_step(statistic: Statistic, weights: Weights) -> jax.Array:
    return statistic.one_step(weights)
