"""Finishing a batch of nearby problems from their scores alone."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

# A fifth of the 1e-6 within which a replicate must match a literal refit.
TOLERANCE = 2e-7
MAX_STEPS = 30
_CAUTION = 4.0  # the next step may shrink this much less than the slowest so far
_STRAYING = 1e3  # a step this many times the last is given up


class _Batch(NamedTuple):
    theta: Array
    inverse: Array
    step: Array  # the last one
    score: Array  # before that step
    rate: Array  # the slowest contraction so far
    active: Array
    settled: Array
    steps: Array


def refine(
    score: Callable[[Array], Array], theta: Array, inverse: Array, size: Callable[[Array], Array], travelled: Array
) -> tuple[Array, Array]:
    """Solve `score(theta) = 0` in each lane by BFGS steps, and say which lanes got there.

    `theta` (lanes, P) is a close start, reached by a step of size `travelled`, and `inverse` (lanes, P, P)
    approximates the inverse information there. There is no line search: a lane that strays is given up, for
    `newton.maximise` to solve. A finished lane is frozen, so no lane depends on its neighbours.
    """

    def advance(batch: _Batch) -> _Batch:
        current = score(batch.theta)
        inverse = _update(batch.inverse, batch.step, batch.score - current)
        step = jnp.where(batch.active[:, None], (inverse * current[:, None, :]).sum(2), 0)
        length = size(step)
        previous = jnp.where(batch.steps == 0, travelled, size(batch.step))
        # One step can shrink by luck, so the error is judged by the slowest contraction yet, and on at least two.
        rate = jnp.fmax(batch.rate, length / previous)
        shrinkage = jnp.where(batch.steps > 0, jnp.minimum(_CAUTION * rate, 1), 1)
        arrived = batch.active & (length * shrinkage < TOLERANCE)
        active = batch.active & ~arrived & (length < _STRAYING * (1 + previous))
        return _Batch(
            batch.theta + step, inverse, step, current, rate, active, batch.settled | arrived, batch.steps + 1
        )

    usable = jnp.isfinite(theta).all(1)
    batch = _Batch(
        theta=theta,
        inverse=inverse,
        step=jnp.zeros_like(theta),
        score=jnp.zeros_like(theta),
        rate=jnp.zeros_like(theta[:, 0]),
        active=usable,
        settled=jnp.zeros_like(usable),
        steps=jnp.int32(0),
    )
    batch = lax.while_loop(lambda batch: batch.active.any() & (batch.steps < MAX_STEPS), advance, batch)
    return batch.theta, batch.settled


def _update(inverse: Array, step: Array, change: Array) -> Array:
    """The BFGS update of an inverse information, given the fall in the score over a step."""
    curvature = (step * change).sum(1)
    rate = jnp.where(curvature > 0, 1 / curvature, 0)[:, None]
    image = (inverse * change[:, None, :]).sum(2)
    lever = rate * ((1 + rate * (change * image).sum(1, keepdims=True)) / 2 * step - image)
    return inverse + lever[:, :, None] * step[:, None, :] + step[:, :, None] * lever[:, None, :]
