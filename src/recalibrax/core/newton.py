"""Damped Newton's method, and the derivative of its solution."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core.linalg import invert
from recalibrax.core.status import Status

MAX_EVALUATIONS = 150
_LAST_MOVE = 0.1  # the most that a final step may change any linear predictor
_LONGEST_STEP = 10  # times the size of the parameters, plus one
# Powers of the machine epsilon, so that they suit either precision.
_NEGLIGIBLE_STEP_POWER = 0.4  # the error after a step is about its square
_ROUNDING_POWER = 0.7  # of a relative fall in the objective that is only rounding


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

    @property
    def status(self) -> Array:
        """OK, or SEPARATED if the search ran off to where the objective is flat, or NOT_CONVERGED."""
        unless_flat = jnp.where(self.converged, jnp.int32(Status.OK), jnp.int32(Status.NOT_CONVERGED))
        return jnp.where(self.flat, jnp.int32(Status.SEPARATED), unless_flat)


class Visit(NamedTuple):
    """What a damped search learns at one position. Positions and steps are pytrees of one structure."""

    position: Any
    value: Array
    step: Any  # to try next
    settled: Array
    details: Any  # whatever the caller wants from the last position


def ascend(
    visit: Callable[[Any, Array], tuple[Visit, Array]], start: Any, blank: Any, dtype: Any
) -> tuple[Visit, Array]:
    """Follow the steps that `visit` proposes, halving any that descends. Gives the best visit, and how many were made.

    `visit(position, best_value)` also says whether it ascended. `blank` has the shapes of its details, and `dtype` is
    that of its value.
    """

    def searching(search: tuple[Visit, Array]) -> Array:
        best, evaluations = search
        return ~best.settled & (evaluations < MAX_EVALUATIONS)

    def advance(search: tuple[Visit, Array]) -> tuple[Visit, Array]:
        best, evaluations = search
        tried, ascended = visit(jax.tree.map(jnp.add, best.position, best.step), best.value)
        halved = best._replace(step=jax.tree.map(lambda step: step / 2, best.step))
        return jax.tree.map(lambda new, old: jnp.where(ascended, new, old), tried, halved), evaluations + 1

    no_step = jax.tree.map(jnp.zeros_like, start)
    nowhere = Visit(start, jnp.asarray(-jnp.inf, dtype), no_step, jnp.asarray(False), blank)
    return lax.while_loop(searching, advance, (nowhere, jnp.int32(0)))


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

    def visit(theta: Array, best_value: Array) -> tuple[Visit, Array]:
        here = expand(theta)
        inverse = invert(here.information, scale, drop_flat=drop_flat)
        step = (inverse.matrix * here.score[None, :]).sum(1)
        stop = (jnp.abs(step) <= eps**_NEGLIGIBLE_STEP_POWER * jnp.maximum(1, jnp.abs(theta))).all()
        stop &= (jnp.abs(step) * reach <= _LAST_MOVE).all()
        if not drop_flat:
            # A flat spot with a huge promised gain is a bad start or an overshoot, which the next step leaves.
            stop |= inverse.singular & ((step * here.score).sum() <= len(start) * mass)
        step *= jnp.minimum(1, _LONGEST_STEP * (1 + jnp.abs(theta).max()) / jnp.abs(step).max())
        ascended = here.value >= best_value - eps**_ROUNDING_POWER * (mass + jnp.abs(best_value))
        return Visit(theta, here.value, step, stop, (inverse.matrix, inverse.singular)), ascended

    blank = jnp.zeros((len(start), len(start)), start.dtype), jnp.asarray(False)
    best, evaluations = ascend(visit, start, blank, start.dtype)
    inverse, flat = best.details
    return Maximum(best.position + best.step, inverse, best.settled, flat, evaluations)


def one_step(theta: Array, here: Expansion, scale: Array) -> Array:
    """One Newton step from `theta`, given the expansion there. NaN if the information is singular."""
    inverse = invert(here.information, scale)
    return jnp.where(inverse.singular, jnp.nan, theta + inverse.matrix @ here.score)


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
    equation = primals[0]
    root = implicit(*primals)
    # This rule is traced outside the caller's context, where float32 products on a GPU would lose digits.
    with jax.default_matmul_precision("highest"):
        _, push = jax.jvp(lambda equation: equation.score(root), (equation,), (tangents[0],))
        inverse = invert(equation.expand(root).information, lax.stop_gradient(equation.scale), drop_flat=True)
        return root, inverse.matrix @ push
