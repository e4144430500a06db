"""Gathers, scatters, sorts and running sums, on which every refit of the weights is built."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax


def take(values: Array, rows: Array) -> Array:
    """`values[rows]`, with no check of the bounds."""
    return values.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def total_by(values: Array, bins: Array, count: int) -> Array:
    """The sum of `values` in each of `count` bins, with no check of the bounds."""
    return jax.ops.segment_sum(values, bins, count, mode="promise_in_bounds")


def ratio(numerator: Array, denominator: Array, defined: Array, otherwise: float = 0) -> Array:
    """A quotient whose value and gradient stay finite where it is not `defined`."""
    return jnp.where(defined, numerator / jnp.where(defined, denominator, 1), otherwise)


def ascending_order(keys: Array, axis: int = -1) -> Array:
    """The positions that sort int64 `keys` along an axis of length n, ignoring their last log2(n) bits.

    Those bits carry the positions, so one array of integers is sorted. On a CPU that is seven times faster than
    `argsort`. Keys that agree in the other bits keep their order.
    """
    position_bits = (1 << (keys.shape[axis] - 1).bit_length()) - 1
    positions = lax.broadcasted_iota(jnp.int64, keys.shape, axis % keys.ndim)
    packed = jnp.moveaxis(keys & ~position_bits | positions, axis, -1)
    return jnp.moveaxis(lax.sort(packed, is_stable=False), -1, axis) & position_bits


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
