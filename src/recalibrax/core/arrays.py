"""Gathers, scatters and running sums, on which every refit of the weights is built."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax


def take(values: Array, rows: Array) -> Array:
    return values.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def total_by(values: Array, bins: Array, count: int) -> Array:
    return jax.ops.segment_sum(values, bins, count, mode="promise_in_bounds")


def ratio(numerator: Array, denominator: Array, defined: Array, otherwise: float = 0) -> Array:
    """A quotient whose value and gradient stay finite where it is not `defined`."""
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), otherwise)


Combine = Callable[[Array, Array], Array]


def running(combine: Combine, values: Array, restart: Array, *, reverse: bool = False) -> Array:
    """Accumulate `values` (m, lanes), beginning anew at each row where `restart` (m,) holds.

    Restarting, unlike subtracting one long sum, keeps a small stratum accurate beside a large one.
    """
    # On a CPU a sequential loop is several times faster than XLA's cumulative operations.
    accumulate = _sequential if jax.default_backend() == "cpu" else _parallel
    return accumulate(combine, values, restart, reverse)


def _sequential(combine: Combine, values: Array, restart: Array, reverse: bool) -> Array:
    def step(total: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        value, fresh = row
        total = jnp.where(fresh, value, combine(total, value))
        return total, total

    return lax.scan(step, jnp.zeros_like(values[0]), (values, restart), reverse=reverse)[1]


def _parallel(combine: Combine, values: Array, restart: Array, reverse: bool) -> Array:
    def join(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
        return jnp.where(later[1], later[0], combine(earlier[0], later[0])), earlier[1] | later[1]

    return lax.associative_scan(join, (values, restart[:, None]), reverse=reverse)[0]
