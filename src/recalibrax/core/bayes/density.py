"""The posterior in coordinates in which it is nearly a standard normal. All three kinds of inference work in them."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.bayes.hierarchy import Conditional, Hierarchy, Quadratic, condition


class Point(NamedTuple):
    overall: Array  # (P,)
    theta: Array  # (G, P)
    latent: Array  # the scales as standard normals, or a custom prior's unconstrained variables
    log_prior: Array  # in the whitened coordinates, up to a constant
    log_likelihood: Array  # by the quadratic expansion, or exact where `Density.point` gives it


class Whitened(NamedTuple):
    """First the scales, then noise that the conditional posterior given those scales turns into parameters.

    The map follows the scales, so there is no funnel whether the prior or the data dominate. The expansion only
    chooses the coordinates: the density in them is exact.
    """

    prior: Hierarchy
    quadratic: Quadratic
    centre: Array  # (S,), of the latent scales
    root: Array  # (S, S)
    constant: Conditional | None  # when there are no scales

    @property
    def size(self) -> int:
        groups, count = self.quadratic.linear.shape
        return self.prior.size + count * (1 if self.prior.between is None else 1 + groups)

    def point(self, position: Array) -> Point:
        scales, noise = position[: self.prior.size], position[self.prior.size :]
        latent = self.centre + self.root @ scales
        conditional = self.constant or condition(self.prior.roots(latent), self.quadratic)
        overall, theta = conditional.locate(noise.reshape(-1, self.quadratic.linear.shape[1]))
        joint = conditional.log_evidence - (latent @ latent + noise @ noise) / 2
        expanded = self.quadratic.value(theta)
        return Point(overall, theta, latent, joint - expanded, expanded)


class Custom(NamedTuple):
    """An affine map to the unconstrained variables of any prior."""

    prior: Callable[[Array], tuple[Array, Array]]  # a `jax.tree_util.Partial` that gives theta and the log density
    centre: Array
    root: Array

    @property
    def size(self) -> int:
        return len(self.centre)

    def point(self, position: Array) -> Point:
        latent = self.centre + self.root @ position
        theta, log_prior = self.prior(latent)
        return Point(theta, theta[None], latent, log_prior, jnp.zeros_like(log_prior))


class Density(NamedTuple):
    coordinates: Whitened | Custom
    likelihood: GroupedLikelihood

    def point(self, position: Array) -> Point:
        point = self.coordinates.point(position)
        return point._replace(log_likelihood=self.likelihood.value(point.theta))

    def potential(self, position: Array) -> Array:
        """Minus the log posterior, up to a constant."""
        point = self.point(position)
        return -point.log_prior - point.log_likelihood
