"""Priors that are normal given their scales, and the posterior that they form with a quadratic log-likelihood.

The overall parameters are normal around 0, which is ideal calibration. Each group's are normal around those.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.linalg import solve_triangular

from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.newton import MAX_EVALUATIONS, Expansion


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
    eps, rows = float(jnp.finfo(theta.dtype).eps), 1 if roots.between is None else 1 + len(theta)

    def log_prior(overall: Array, theta: Array) -> Array:
        squares = (solve_triangular(roots.overall, overall, lower=True) ** 2).sum()
        if roots.between is not None:
            squares += (solve_triangular(roots.between, (theta - overall[None]).T, lower=True) ** 2).sum()
        return -squares / 2

    def visit(overall: Array, theta: Array) -> tuple[Mode, Array]:
        here = likelihood.expand(theta)
        quadratic = Quadratic.around(theta, here)
        return Mode(overall, theta, quadratic, condition(roots, quadratic)), here.value + log_prior(overall, theta)

    def advance(search: tuple) -> tuple:
        best, value, goal, length, count, _ = search
        tried, reached = visit(*(old + length * (new - old) for old, new in zip(best[:2], goal, strict=True)))
        slack = eps**0.6 + eps**0.85 * jnp.abs(reached)
        onward = tried.conditional.locate(jnp.zeros((rows, len(overall)), theta.dtype))
        trusted = jnp.minimum(1, (5 + jnp.abs(tried.theta).max()) / jnp.abs(onward[1] - tried.theta).max())
        kept = jax.tree.map(
            lambda new, old: jnp.where(reached >= value - slack, new, old),
            (tried, reached, onward, trusted),
            (best, value, goal, length / 2),
        )
        return *kept, count + 1, jnp.abs(reached - value) <= slack

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(visit, overall, theta)[0])
    start = blank, jnp.asarray(-jnp.inf, theta.dtype), (overall, theta), jnp.ones((), theta.dtype), 0, False
    return lax.while_loop(lambda search: ~search[5] & (search[4] < MAX_EVALUATIONS), advance, start)[0]
