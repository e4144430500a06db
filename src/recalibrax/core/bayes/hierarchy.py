"""Priors that are normal given their scales, and the posterior that they form with a quadratic log-likelihood.

The overall parameters are normal around 0, which is ideal calibration. Each group's are normal around those.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import solve_triangular

from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.newton import Expansion, Visit, ascend

_LONGEST_STEP = 5  # plus the size of the parameters
# Powers of the machine epsilon: a change in the log posterior below these is only rounding.
_ABSOLUTE_POWER = 0.6
_RELATIVE_POWER = 0.85


class Fixed(NamedTuple):
    """A known covariance."""

    lower: Array  # (P, P), its triangular root

    @property
    def size(self) -> int:
        return 0

    def root(self, latent: Array) -> Array:
        return self.lower


class Learned(NamedTuple):
    """A covariance that sums `components`, each times the square of an unknown scale."""

    components: Array  # (C, P, P)
    medians: Array  # (C,); of the scales
    shapes: Array  # (C,); of their distributions

    @property
    def size(self) -> int:
        return len(self.medians)

    def scales(self, latent: Array) -> Array:
        """From standard normals, by the Birnbaum-Saunders distribution.

        With shape 2, a scale's logarithm is nearly uniform from 1/18 to 18 times its median, so the data choose the
        order of magnitude. The tail is exponential, so the posterior has moments even where the likelihood is flat.
        """
        stretched = latent * self.shapes / 2
        return self.medians * (stretched + (stretched**2 + 1) ** 0.5) ** 2

    def root(self, latent: Array) -> Array:
        return jnp.linalg.cholesky(jnp.tensordot(self.scales(latent) ** 2, self.components, 1))


class Roots(NamedTuple):
    overall: Array
    between: Array | None


class Hierarchy(NamedTuple):
    overall: Fixed | Learned
    between: Learned | None  # None without groups

    @property
    def size(self) -> int:
        """The number of scales."""
        return self.overall.size + (0 if self.between is None else self.between.size)

    def roots(self, latent: Array) -> Roots:
        own, rest = latent[: self.overall.size], latent[self.overall.size :]
        return Roots(self.overall.root(own), None if self.between is None else self.between.root(rest))


class Quadratic(NamedTuple):
    """The log-likelihood `linear @ theta - theta @ precision @ theta / 2`, for each group."""

    linear: Array  # (G, P)
    precision: Array  # (G, P, P)

    @classmethod
    def around(cls, theta: Array, here: Expansion) -> "Quadratic":
        return cls(here.score + jnp.matvec(here.information, theta), here.information)

    def value(self, theta: Array) -> Array:
        return (theta * (self.linear - jnp.matvec(self.precision, theta) / 2)).sum()


class FactoredNormal(NamedTuple):
    """The distribution of `(centre + noise) @ factor`, for standard normal noise."""

    centre: Array
    factor: Array
    log_evidence: Array


class Conditional(NamedTuple):
    """The posterior given the scales. Its cost is linear in the number of groups."""

    overall: FactoredNormal
    departures: FactoredNormal | None  # of each group from the overall parameters, were those 0
    coupling: Array | None  # (G, P, P); how the departures' centres fall as the overall parameters rise
    log_evidence: Array

    def locate(self, noise: Array) -> tuple[Array, Array]:
        """The overall parameters (P,) and each group's (G, P), from noise (1 + G, P), or (1, P) without groups."""
        overall = (self.overall.centre + noise[0]) @ self.overall.factor
        if self.departures is None or self.coupling is None:
            return overall, overall[None]
        standard = self.departures.centre - self.coupling @ overall + noise[1:]
        return overall, overall[None] + jnp.vecmat(standard, self.departures.factor)


def condition(roots: Roots, quadratic: Quadratic) -> Conditional:
    if roots.between is None:
        overall = _combine(roots.overall, quadratic.linear[0], quadratic.precision[0])
        return Conditional(overall, None, None, overall.log_evidence)
    departures = jax.vmap(_combine, (None, 0, 0))(roots.between, *quadratic)
    coupling = departures.factor @ quadratic.precision
    linear = quadratic.linear - jnp.vecmat(departures.centre, coupling)
    overall = _combine(roots.overall, linear.sum(0), (quadratic.precision - coupling.mT @ coupling).sum(0))
    return Conditional(overall, departures, coupling, overall.log_evidence + departures.log_evidence.sum())


def _combine(root: Array, linear: Array, precision: Array) -> FactoredNormal:
    """No covariance is inverted, so a scale near 0 and a singular information are both harmless."""
    lower = jnp.linalg.cholesky(jnp.eye(len(root), dtype=root.dtype) + root.T @ precision @ root)
    factor = solve_triangular(lower, root.T, lower=True)
    centre = factor @ linear
    return FactoredNormal(centre, factor, centre @ centre / 2 - jnp.log(jnp.diag(lower)).sum())


def log_posterior_of_scales(
    latent: Array, precision: Array, prior: Hierarchy, quadratic: Quadratic
) -> tuple[Array, Roots]:
    """The Laplace evidence times a normal prior on the `latent` scales, up to a constant; and their roots."""
    roots = prior.roots(latent)
    return condition(roots, quadratic).log_evidence - latent @ precision @ latent / 2, roots


class Mode(NamedTuple):
    overall: Array  # (P,)
    theta: Array  # (G, P)
    quadratic: Quadratic  # the likelihood's expansion there
    conditional: Conditional


def find_mode(likelihood: GroupedLikelihood, roots: Roots, overall: Array, theta: Array) -> Mode:
    """Damped Newton's method given the scales. Each step is towards the conditional mean."""
    eps = float(jnp.finfo(theta.dtype).eps)
    no_noise = jnp.zeros((1 if roots.between is None else 1 + len(theta), len(overall)), theta.dtype)

    def log_prior(overall: Array, theta: Array) -> Array:
        squares = (solve_triangular(roots.overall, overall, lower=True) ** 2).sum()
        if roots.between is not None:
            squares += (solve_triangular(roots.between, (theta - overall[None]).T, lower=True) ** 2).sum()
        return -squares / 2

    def visit(position: tuple[Array, Array], best_value: Array) -> tuple[Visit, Array]:
        overall, theta = position
        here = likelihood.expand(theta)
        value = here.value + log_prior(overall, theta)
        quadratic = Quadratic.around(theta, here)
        conditional = condition(roots, quadratic)
        mean_overall, mean_theta = conditional.locate(no_noise)
        trusted = jnp.minimum(1, (_LONGEST_STEP + jnp.abs(theta).max()) / jnp.abs(mean_theta - theta).max())
        step = trusted * (mean_overall - overall), trusted * (mean_theta - theta)
        slack = eps**_ABSOLUTE_POWER + eps**_RELATIVE_POWER * jnp.abs(value)
        settled = jnp.abs(value - best_value) <= slack
        return Visit(position, value, step, settled, (quadratic, conditional)), value >= best_value - slack

    shapes, _ = jax.eval_shape(visit, (overall, theta), jnp.zeros((), theta.dtype))
    best, _ = ascend(visit, (overall, theta), jax.tree.map(jnp.zeros_like, shapes.details), theta.dtype)
    return Mode(*best.position, *best.details)
