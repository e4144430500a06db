"""Variational inference: independent normals in the whitened coordinates, which already carry the correlations."""

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from recalibrax.core.bayes.density import Density

STEPS = 1000
_LEARNING_RATE = 0.05


def fit(density: Density, key: Array) -> tuple[Array, Array]:
    """The means and standard deviations that maximise the evidence lower bound, by Adam from a standard normal."""
    zeros = jnp.zeros(density.coordinates.size, density.likelihood.shift.dtype)
    optimiser = optax.chain(optax.zero_nans(), optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, STEPS)))

    def loss(guide: tuple[Array, Array], noise: Array) -> Array:
        mean, log_sd = guide
        positions = mean[None] + jnp.exp(log_sd)[None] * jnp.stack([noise, -noise])
        # Holding the guide's own density fixed removes the gradient's noise as the fit becomes exact.
        standard = (positions - lax.stop_gradient(mean)[None]) * lax.stop_gradient(jnp.exp(-log_sd))[None]
        return (jax.vmap(density.potential)(positions) - (standard**2).sum(1) / 2).mean()

    def step(carry: tuple, key: Array) -> tuple[tuple, None]:
        guide, state = carry
        updates, state = optimiser.update(
            jax.grad(loss)(guide, jax.random.normal(key, zeros.shape, zeros.dtype)), state
        )
        return (optax.apply_updates(guide, updates), state), None

    ((mean, log_sd), _), _ = lax.scan(
        step, ((zeros, zeros), optimiser.init((zeros, zeros))), jax.random.split(key, STEPS)
    )
    return mean, jnp.exp(log_sd)
