"""Inversion of information matrices that may be singular."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

_UNROLL_UP_TO = 2
_FLAT_POWER = 0.75  # of the precision


class Inverse(NamedTuple):
    matrix: Array
    log_determinant: Array
    singular: Array


def invert(matrix: Array, scale: Array, *, drop_flat: bool = False) -> Inverse:
    """Invert a symmetric positive semi-definite matrix with the sweep operator (Goodnight 1979).

    A pivot below eps^(3/4) times its `scale` marks a flat direction. It is raised to that floor, or with
    `drop_flat` left out, which gives a generalised inverse. Unlike a LAPACK factorisation this stays finite,
    so one singular lane of a batch cannot spoil the others or their gradients.
    """
    size = len(matrix)
    floor = float(jnp.finfo(matrix.dtype).eps) ** _FLAT_POWER * jnp.where(scale > 0, scale, 1)

    def sweep(k: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        swept, pivots = state
        here = jnp.arange(size) == k
        row = swept[k]
        pivot = jnp.where(row[k] > floor[k], row[k], floor[k])
        reciprocal = jnp.where(row[k] > floor[k], 1 / pivot, 0) if drop_flat else 1 / pivot
        row = jnp.where(here, -1, row)
        rest = jnp.where(here[:, None] | here[None, :], 0, swept)
        return rest - jnp.outer(row, row * reciprocal), jnp.where(here, pivot, pivots)

    swept, pivots = lax.fori_loop(0, size, sweep, (matrix, floor), unroll=size <= _UNROLL_UP_TO)
    return Inverse(-swept, jnp.log(pivots).sum(), (pivots <= floor).any())
