"""The measures of one transition that need no fit of their own. Weights have rows in order of risk, then lanes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core.arrays import running, take, total_by
from recalibrax.core.weighting import Weights

SCORES = ("observed_expected", "brier", "ipa", "auc")
GAPS = ("ici", "e50", "e90", "emax")


class Ranked(NamedTuple):
    """The rows in ascending order of predicted risk."""

    order: Array
    risk: Array
    event: Array  # 0 or 1, as integers
    rank: Array  # tied risks share one

    def arrange(self, weights: Weights) -> Weights:
        """One lane of weights (n,), in this order."""
        return Weights(*(take(values, self.order)[:, None] for values in weights))


def scores(ranked: Ranked, weights: Weights) -> Array:
    """`SCORES` (4, lanes)."""
    event, ones, size = ranked.event.astype(ranked.risk.dtype), jnp.ones_like(ranked.risk), len(ranked.risk)
    cases, controls, squares = jnp.stack([event, 1 - event, (event - ranked.risk) ** 2]) @ weights.known
    cohort, expected = jnp.stack([ones, ranked.risk]) @ weights.cohort
    observed, brier = cases / (cases + controls), squares / (cases + controls)
    tied_controls, tied_cases = jnp.split(total_by(weights.known, ranked.rank + size * ranked.event, 2 * size), 2)
    concordant = (tied_cases * (_cumulative(tied_controls) - tied_controls / 2)).sum(0)
    # Guarded, since one NaN would spread to the derivatives of the other scores.
    both = cases * controls > 0
    pairs = jnp.where(both, cases * controls, 1)
    ipa, auc = 1 - squares * (cases + controls) / pairs, concordant / pairs
    return jnp.stack(
        [observed * cohort / expected, brier, jnp.where(both, ipa, jnp.nan), jnp.where(both, auc, jnp.nan)]
    )


def gaps(ranked: Ranked, curve: Array, cohort: Array) -> Array:
    """`GAPS` (4, lanes): the mean, median, 0.9 quantile and maximum distance of the `curve` from the predictions.

    A quantile averages the sorted distances over one unit of weight. With whole-number weights that is the usual
    linear interpolation between repeated rows, and it is continuous in the weights.
    """
    distance, total = jnp.abs(curve - ranked.risk[:, None]), cohort.sum(0)
    order = _ascending(distance)
    ordered, weights = (
        jnp.take_along_axis(values, order, 0, mode="promise_in_bounds") for values in (distance, cohort)
    )
    reached = _cumulative(weights)

    def quantile(share: float) -> Array:
        start = (jnp.maximum(total - 1, 0) * share)[None, :]
        overlap = jnp.clip(reached - start, 0, 1) - jnp.clip(reached - weights - start, 0, 1)
        return (overlap * ordered).sum(0) / overlap.sum(0)

    largest = jnp.where(cohort > 0, distance, 0).max(0)
    return jnp.stack([(cohort * distance).sum(0) / total, quantile(0.5), quantile(0.9), largest])


def _ascending(distance: Array) -> Array:
    """The order of non-negative float64 values (n, lanes), to at least 25 bits.

    Their bits sort as they do. With the row number in the last bits, one array is sorted, which is seven times
    faster on a CPU than `argsort`.
    """
    low = (1 << (len(distance) - 1).bit_length()) - 1
    bits = lax.bitcast_convert_type(lax.stop_gradient(distance), jnp.int64)
    return lax.sort((bits & ~low | jnp.arange(len(distance))[:, None]).T).T & low


def _cumulative(values: Array) -> Array:
    return running(jnp.add, values, jnp.zeros(len(values), bool))
