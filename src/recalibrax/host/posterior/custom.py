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
from recalibrax.host.model.layout import Layout
from recalibrax.host.update.priors import NumPyro

_FLAT = 1e-12  # a curvature, relative to the largest
_AT_MODE = 1e-3  # the squared distance from it, in standard deviations


def as_model(prior: NumPyro, layout: Layout) -> Any:
    """A NumPyro model without arguments that returns the reported parameters (P,)."""
    ideal = _ideal_arguments(layout)
    expected = [None if part is None else part.shape for part in ideal]
    wanted = "an intercept and a slope" if layout.definition.is_linear else "an intercept, a slope and a bend"

    def model() -> Array:
        drawn = prior.model(*ideal)
        parts = drawn if isinstance(drawn, tuple | list) else [drawn]
        if (found := [None if part is None else jnp.shape(part) for part in parts]) != expected:
            raise InputError(f"The prior must return {wanted} of the shapes {expected}, not {found}.")
        return jnp.concatenate([jnp.ravel(part) for part in parts if part is not None]).astype(np.float64)

    return model


def _ideal_arguments(layout: Layout) -> list[np.ndarray | None]:
    """The ideal values of each part's free parameters, shaped as the user's model gets them."""
    intercept, slope, *bend = (layout.ideal[layout.positions(name)] for name in layout.parts)
    slope_shape = layout.definition.slope_shape(layout.destinations)
    if layout.coding.single:
        intercept = intercept.reshape(())
    if slope_shape is None:
        return [intercept, None, *bend]
    return [intercept, slope.reshape(() if layout.coding.single else slope_shape), *bend]


def whiten(
    likelihood: GroupedLikelihood, prior: NumPyro, layout: Layout, report: np.ndarray
) -> tuple[Custom, np.ndarray]:
    """Coordinates at the mode, and theta there (1, P). A funnel has no mode, and is left to the sampler's tuning."""
    model = as_model(prior, layout)
    to_theta = np.linalg.inv(report)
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
    if curvatures[0] > _FLAT * curvatures[-1] > 0 and ((found.jac @ axes) ** 2 / curvatures).sum() < _AT_MODE:
        coordinates = coordinates._replace(centre=start + found.x, root=axes / np.sqrt(curvatures))
    return coordinates, np.asarray(transform(coordinates.centre)[0])[None]  # type: ignore[return-value]


def draw_prior(prior: NumPyro, layout: Layout, count: int, seed: int) -> np.ndarray:
    """The reported parameters (count, P)."""
    model = as_model(prior, layout)
    return np.asarray(jax.vmap(lambda key: handlers.seed(model, key)())(jax.random.split(jax.random.key(seed), count)))
