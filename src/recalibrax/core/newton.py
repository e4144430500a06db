"""Damped Newton's method, and the derivative of its solution."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core.linalg import invert

MAX_EVALUATIONS = 150
_LAST_MOVE = 0.1  # the most that a final step may change any linear predictor


class Expansion(NamedTuple):
    """An objective at one point: its value, gradient, and minus its Hessian."""

    value: Array
    score: Array
    information: Array


class Maximum(NamedTuple):
    theta: Array
    inverse: Array  # of the information, one negligible step before theta
    converged: Array
    flat: Array  # the information was singular where the search stopped
    evaluations: Array


class _Search(NamedTuple):
    best: Maximum
    value: Array
    step: Array


def maximise(
    expand: Callable[[Array], Expansion],
    start: Array,
    scale: Array,
    mass: Array,
    *,
    reach: Array | float = 0.0,
    drop_flat: bool = False,
) -> Maximum:
    """Maximise a concave objective. Not differentiable: see `implicit`.

    `scale` is the size that each diagonal entry of the information would have in a healthy problem, and `mass` is
    the total weight. Convergence is judged on the step and not on the gain: where the maximum lies at infinity the
    gain vanishes, but the steps stay large until the information turns singular. With `drop_flat`, such
    directions are then held still while the others converge.

    `reach` is the most that a unit of each parameter moves any row's linear predictor. One huge row can hold the
    steps tiny far from the maximum, but each of them then moves that row by about 1.
    """
    eps = float(jnp.finfo(start.dtype).eps)

    def searching(search: _Search) -> Array:
        return ~search.best.converged & (search.best.evaluations < MAX_EVALUATIONS)

    def advance(search: _Search) -> _Search:
        theta = search.best.theta + search.step
        here = expand(theta)
        inverse = invert(here.information, scale, drop_flat=drop_flat)
        step = (inverse.matrix * here.score[None, :]).sum(1)
        stop = (jnp.abs(step) <= eps**0.4 * jnp.maximum(1, jnp.abs(theta))).all()
        stop &= (jnp.abs(step) * reach <= _LAST_MOVE).all()
        if not drop_flat:
            # A flat spot with a huge promised gain is a bad start or an overshoot, which the next step leaves.
            stop |= inverse.singular & ((step * here.score).sum() <= len(start) * mass)
        step *= jnp.minimum(1, 10 * (1 + jnp.abs(theta).max()) / jnp.abs(step).max())
        count = search.best.evaluations + 1
        accepted = _Search(Maximum(theta, inverse.matrix, stop, inverse.singular, count), here.value, step)
        halved = _Search(search.best._replace(evaluations=count), search.value, search.step / 2)
        ascended = here.value >= search.value - eps**0.7 * (mass + jnp.abs(search.value))
        return jax.tree.map(lambda new, old: jnp.where(ascended, new, old), accepted, halved)

    no = jnp.asarray(False)
    nowhere = Maximum(start, jnp.zeros(start.shape * 2, start.dtype), no, no, jnp.int32(0))
    search = _Search(nowhere, jnp.asarray(-jnp.inf, start.dtype), jnp.zeros_like(start))
    search = lax.while_loop(searching, advance, search)
    return search.best._replace(theta=search.best.theta + search.step)


class EstimatingEquation(Protocol):
    """An estimating equation, held as a pytree of arrays."""

    @property
    def scale(self) -> Array: ...

    def score(self, theta: Array) -> Array: ...

    def expand(self, theta: Array) -> Expansion: ...


@jax.custom_jvp
def implicit(equation: EstimatingEquation, root: Array) -> Array:
    """The `root` of the equation, differentiable to any order in its data by the implicit function theorem."""
    return root


@implicit.defjvp
def _implicit_jvp(
    primals: tuple[EstimatingEquation, Array], tangents: tuple[EstimatingEquation, Array]
) -> tuple[Array, Array]:
    equation, root = primals[0], implicit(*primals)
    # This rule is traced outside the caller's context, where float32 products on a GPU would lose digits.
    with jax.default_matmul_precision("highest"):
        _, push = jax.jvp(lambda equation: equation.score(root), (equation,), (tangents[0],))
        inverse = invert(equation.expand(root).information, lax.stop_gradient(equation.scale), drop_flat=True)
        return root, inverse.matrix @ push
