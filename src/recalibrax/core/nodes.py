"""Refitting a binary model on a few dozen nodes in place of the rows.

Apart from its sufficient statistics, the likelihood sums a smooth function of one number, logit(p). Interpolating
that function on panels of Chebyshev nodes turns a sum over rows into a sum over nodes, whose weights are a fixed
linear map of the row weights. Each replicate checks its own interpolation error.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core import likelihood
from recalibrax.core.arrays import total_by
from recalibrax.core.estimate import Objective, Ridge
from recalibrax.core.likelihood import Model, Tally
from recalibrax.core.quasi_newton import TOLERANCE
from recalibrax.core.status import Status

NODES = 14
POSITIONS = -np.cos(np.linspace(0, np.pi, NODES))
# From values at the nodes to Chebyshev coefficients. The last two coefficients bound the interpolation error.
TO_CHEBYSHEV = np.linalg.inv(np.polynomial.chebyshev.chebvander(POSITIONS, NODES - 1))


class Panels(NamedTuple):
    """Rows sorted by logit(p), in blocks that each lie within one panel. A group of blocks fits in cache."""

    rows: Array  # (groups, blocks, size)
    columns: Array  # (groups, blocks, NODES + extra, size): Chebyshev polynomials, then other values to be summed
    membership: Array  # (groups, blocks); the panel of each block
    nodes: Array  # (panels, NODES)

    def reduce(self, weights_of: Callable[[Array], Array]) -> tuple[Array, Array]:
        """From the rows' weights (..., lanes) to node weights (lanes, panels * NODES) and sums (lanes, extra)."""

        def of_group(group: tuple[Array, Array, Array]) -> Array:
            rows, columns, membership = group
            return total_by(columns @ weights_of(rows), membership, len(self.nodes))

        sums = lax.map(of_group, (self.rows, self.columns, self.membership)).sum(0)
        at_nodes = jnp.einsum("pkr,km->rpm", sums[:, :NODES], TO_CHEBYSHEV.astype(sums.dtype))
        return at_nodes.reshape(len(at_nodes), -1), sums[:, NODES:].sum(0).T


def refit(model: Model, sample: Tally, start: Array, report: Array, ridge: Ridge | None = None) -> tuple[Array, Array]:
    """Fit a model on nodes in each lane. The status is NOT_CONVERGED wherever the rows must decide.

    The error bound applies to `report @ theta`.
    """

    def one(sample: Tally) -> tuple[Array, Array]:
        found = Objective(model, sample, ridge).maximise(start)
        error = jnp.abs(report @ found.inverse) @ _score_error(model, sample.weights, found.theta)
        trusted = found.converged & ~found.flat & (error < TOLERANCE).all()
        no_events = sample.totals[0, 0] == 0
        status = jnp.where(trusted, Status.OK, Status.NOT_CONVERGED)
        return found.theta, jnp.where(no_events, Status.EMPTY_CATEGORY, status).astype(jnp.int32)

    return jax.vmap(one)(sample)


def _score_error(model: Model, weights: Array, theta: Array) -> Array:
    """A bound (P,) on what interpolation adds to the score: each panel's weight times its last coefficients."""
    fitted, _ = likelihood.normalise(model.log_odds(theta))
    terms = (fitted * model.project(model.features[None])).reshape(len(theta), -1, NODES)
    tails = jnp.abs(terms @ TO_CHEBYSHEV[-2:].T.astype(theta.dtype)).sum(2)
    return tails @ jnp.abs(weights.reshape(-1, NODES).sum(1))
