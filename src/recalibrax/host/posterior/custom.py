"""A user's NumPyro model as a prior over theta."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.infer import init_to_median, util
from scipy import optimize

from recalibrax.core.bayes.density import Custom, Density
from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.host.base.errors import InputError
from recalibrax.host.model.design import Layout
from recalibrax.host.update.priors import NumPyro


def as_model(prior: NumPyro, layout: Layout) -> Any:
    """A NumPyro model without arguments that returns the reported parameters (P,)."""
    count = len(layout.basis)
    shapes = {"intercept": None, "common": (), "diagonal": (count,), "full": (count, count)}
    slope_shape = () if layout.coding.single and layout.form != "intercept" else shapes[layout.form]
    intercept = np.zeros(() if layout.coding.single else count)
    slope = None if slope_shape is None else layout.ideal[count:].reshape(slope_shape)
    expected = [intercept.shape, slope_shape]

    def model() -> Array:
        drawn = prior.model(intercept, slope)
        pair = drawn if isinstance(drawn, tuple | list) else [drawn]
        if (found := [None if part is None else jnp.shape(part) for part in pair]) != expected:
            raise InputError(f"The prior must return an intercept and a slope of the shapes {expected}, not {found}.")
        return jnp.concatenate([jnp.ravel(part) for part in pair if part is not None]).astype(np.float64)

    return model


def whiten(
    likelihood: GroupedLikelihood, prior: NumPyro, layout: Layout, report: np.ndarray
) -> tuple[Custom, np.ndarray]:
    """Coordinates at the mode, and theta there (1, P). A funnel has no mode, and is left to the sampler's tuning."""
    model, to_theta = as_model(prior, layout), np.linalg.inv(report)
    sites = handlers.trace(handlers.seed(model, 0)).get_trace().values()
    free = [site for site in sites if site["type"] == "sample" and not site["is_observed"]]
    if not free or any(site["fn"].support.is_discrete for site in free):
        raise InputError("The prior must draw its values with `numpyro.sample`, from continuous distributions only.")
    start, unravel = ravel_pytree(util.initialize_model(jax.random.key(0), model, init_strategy=init_to_median)[0].z)

    def transform(latent: Array) -> tuple[Array, Array]:
        values = handlers.substitute(model, util.constrain_fn(model, (), {}, unravel(latent)))()
        return to_theta @ (values - layout.ideal), -util.potential_energy(model, (), {}, unravel(latent))

    unit: Any = np.eye(len(start))
    plain = Density(Custom(jax.tree_util.Partial(transform), start, unit), likelihood)
    value_and_gradient = jax.jit(jax.value_and_grad(Density.potential, 1))
    with np.errstate(all="ignore"):
        found = optimize.minimize(lambda x: jax.device_get(value_and_gradient(plain, x)), 0 * unit[0], jac=True)
    curvatures, axes = np.linalg.eigh(np.nan_to_num(jax.jit(jax.hessian(Density.potential, 1))(plain, found.x)))
    coordinates = plain.coordinates
    if curvatures[0] > 1e-12 * curvatures[-1] > 0 and ((found.jac @ axes) ** 2 / curvatures).sum() < 1e-3:
        coordinates = coordinates._replace(centre=start + found.x, root=axes / np.sqrt(curvatures))
    return coordinates, np.asarray(transform(coordinates.centre)[0])[None]  # type: ignore[return-value]


def draw_prior(prior: NumPyro, layout: Layout, count: int, seed: int) -> np.ndarray:
    """The reported parameters (count, P)."""
    model = as_model(prior, layout)
    return np.asarray(jax.vmap(lambda key: handlers.seed(model, key)())(jax.random.split(jax.random.key(seed), count)))
