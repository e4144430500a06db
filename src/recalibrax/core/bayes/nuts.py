"""NumPyro's No-U-Turn transition on a whitened density, a stretch of iterations at a time.

The data and every setting are arguments, so one compilation serves warm-up, sampling and any number of draws.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from numpyro.infer import hmc_util

from recalibrax.core.bayes.density import Density

MAX_DEPTH = 10

_, _adapt = hmc_util.dual_averaging()


class Chain(NamedTuple):
    position: Array
    potential: Array
    gradient: Array
    averaging: tuple[Array, ...]  # of the log step size: its iterate, its average, and NumPyro's bookkeeping


class Tuning(NamedTuple):
    variances: Array  # the inverse mass
    acceptance: Array  # the rate that the step size aims at
    adapting: Array


class NutsStep(NamedTuple):
    """The statistics have ArviZ's names."""

    position: Array
    lp: Array
    energy: Array
    diverging: Array
    acceptance_rate: Array
    step_size: Array
    n_steps: Array
    tree_depth: Array


def advance(density: Density, chain: Chain, tuning: Tuning, normals: Array, keys: Array) -> tuple[Chain, NutsStep]:
    """One transition for each row of standard `normals` (iterations, size), which become momenta, and of raw `keys`."""
    _, leapfrog = hmc_util.velocity_verlet(density.potential, hmc_util.euclidean_kinetic_energy)

    def step(chain: Chain, noise: tuple[Array, Array]) -> tuple[Chain, NutsStep]:
        size = jnp.exp(jnp.where(tuning.adapting, chain.averaging[0], chain.averaging[1]))
        momentum = noise[0] * lax.rsqrt(tuning.variances)
        tree = hmc_util.build_tree(
            leapfrog,
            hmc_util.euclidean_kinetic_energy,
            hmc_util.IntegratorState(chain.position, momentum, chain.potential, chain.gradient),
            tuning.variances,
            size,
            jax.random.wrap_key_data(noise[1], impl="threefry2x32"),
            max_tree_depth=MAX_DEPTH,
        )
        rate = tree.sum_accept_probs / tree.num_proposals.astype(size.dtype)
        adapted = _adapt(tuning.acceptance - rate, chain.averaging)
        averaging = jax.tree.map(lambda new, old: jnp.where(tuning.adapting, new, old), adapted, chain.averaging)
        position = tree.z_proposal
        potential = tree.z_proposal_pe
        return Chain(position, potential, tree.z_proposal_grad, averaging), NutsStep(
            position, -potential, tree.z_proposal_energy, tree.diverging, rate, size, tree.num_proposals, tree.depth
        )

    return lax.scan(step, chain, (normals, keys))
