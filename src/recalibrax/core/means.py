"""Weighted means over the subjects of known status, as statistics."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core.arrays import ratio, total_by
from recalibrax.core.weighting import Weights


class Means(NamedTuple):
    """The mean of each row of `values` (V, n)."""

    values: Array

    def linearised(self, weights: Weights) -> Array:
        return self.values @ weights.known / weights.known.sum()

    def one_step(self, weights: Weights) -> Array:
        return self.linearised(weights)


class BinnedRatios(NamedTuple):
    """Ratios of linear combinations of the weight in each bin, which needs no array of V by n."""

    bins: Array  # (n,)
    numerators: Array  # (V, bins)
    denominators: Array  # (V, bins)

    def linearised(self, weights: Weights) -> Array:
        totals = total_by(weights.known, self.bins, self.numerators.shape[1])
        denominators = self.denominators @ totals
        return ratio(self.numerators @ totals, denominators, denominators > 0, jnp.nan)

    def one_step(self, weights: Weights) -> Array:
        return self.linearised(weights)
