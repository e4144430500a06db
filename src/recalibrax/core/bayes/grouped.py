"""The engine's likelihood with a parameter vector for each group, and an adjustment of its curvature."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from recalibrax.core import likelihood
from recalibrax.core.likelihood import Model, Tally
from recalibrax.core.newton import Expansion


class GroupedLikelihood(NamedTuple):
    """Weighted points in blocks of one size, each within one group. A cohort without groups is one block.

    Group g's likelihood is read at `shift[g] + stretch[g] @ theta[g]`, which can rescale it around its maximum.
    """

    model: Model  # `features` and `possible` have the blocks on a first axis
    sample: Tally  # so have both of its fields
    membership: Array  # (blocks,)
    shift: Array  # (G, P)
    stretch: Array  # (G, P, P)

    def value(self, theta: Array) -> Array:
        """The log-likelihood at theta (G, P)."""
        return self._by_block(likelihood.loglik, theta).sum()

    def expand(self, theta: Array) -> Expansion:
        """Its value, and each group's score (G, P) and information (G, P, P)."""
        value, score, information = jax.tree.map(
            lambda part: jax.ops.segment_sum(part, self.membership, len(theta)),
            self._by_block(likelihood.expand, theta),
        )
        return Expansion(value.sum(), jnp.vecmat(score, self.stretch), self.stretch.mT @ information @ self.stretch)

    def _by_block(self, function: Callable[[Model, Tally, Array], Any], theta: Array) -> Any:
        adjusted = self.shift + jnp.matvec(self.stretch, theta)
        axes = Model(0, 0, None, None)  # type: ignore[arg-type]
        if len(self.membership) == len(theta) == 1:
            # XLA's plain matrix products are faster than its batched ones.
            features, possible, sample = jax.tree.map(lambda part: part[0], (*self.model[:2], self.sample))
            alone = function(self.model._replace(features=features, possible=possible), sample, adjusted[0])
            return jax.tree.map(lambda part: part[None], alone)
        return jax.vmap(function, (axes, 0, 0))(self.model, self.sample, adjusted[self.membership])
