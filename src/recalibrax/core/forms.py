"""From predicted probabilities to the four forms of the recalibration model, and back to probabilities."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from recalibrax.core.likelihood import Model, exclude_impossible, log_probabilities

FORMS = ("intercept", "common", "diagonal", "full")


class LogRatios(NamedTuple):
    values: Array  # (K, n)
    possible: Array | None  # (K, n); None without structural zeros


def log_ratios(probabilities: Array, structural: tuple[int, ...] = ()) -> LogRatios:
    """log(p_l / p_0) from probabilities (K + 1, n). The categories in `structural` may be 0.

    An impossible category takes the mean log-ratio of the row's possible ones, the reference's 0 included,
    which keeps the fit independent of the choice of reference.
    """
    if not structural:
        return LogRatios(jnp.log(probabilities[1:]) - jnp.log(probabilities[:1]), None)
    declared = np.isin(np.arange(len(probabilities)), structural)
    possible = (probabilities != 0) | ~declared[:, None]
    # Masked before the logarithm too, or the gradient is NaN.
    logs = jnp.log(jnp.where(possible, probabilities, 1))
    mean = logs.sum(0, keepdims=True) / possible.sum(0, keepdims=True).astype(logs.dtype)
    return LogRatios(jnp.where(possible, logs, mean)[1:] - logs[:1], possible[1:])


def basis(form: str, destinations: int) -> np.ndarray:
    """(K, K + 1, P): where each free parameter sits in [intercept, slope]. Intercepts come first, then slopes by
    row.
    """
    entries = np.eye(destinations * (destinations + 1)).reshape(destinations, destinations + 1, -1)
    diagonal = entries[np.arange(destinations), np.arange(destinations) + 1]
    slopes = {
        "intercept": diagonal[:0],
        "common": diagonal.sum(0, keepdims=True),
        "diagonal": diagonal,
        "full": entries[:, 1:].reshape(destinations**2, -1),
    }[form]
    return np.concatenate([entries[:, 0], slopes]).T.reshape(destinations, destinations + 1, -1)


def build_model(ratios: LogRatios, centre: Array, form: str) -> Model:
    """The model on log-ratios less their `centre`, which keeps a narrow range of predictions well conditioned."""
    features = jnp.concatenate([jnp.ones_like(ratios.values[:1]), ratios.values - centre[:, None]])
    offset = jnp.concatenate([centre[:, None], jnp.eye(len(centre), dtype=centre.dtype)], axis=1)
    return Model(features, ratios.possible, offset, jnp.asarray(basis(form, len(centre)), centre.dtype))


def uncentre(model: Model) -> Array:
    """The (P, P) matrix that takes theta to the departure of the reported parameters from their ideal values."""
    centre = model.offset[:, 0]
    shifted = model.basis.at[:, 0].add(-jnp.einsum("kfp,f->kp", model.basis[:, 1:], centre))
    return model.project(shifted) / model.basis.sum((0, 1))[:, None]


def coefficients(model: Model, theta: Array) -> tuple[Array, Array]:
    """The intercept (K,) and slope (K, K) on the log-ratios as given."""
    centred = model.coefficients(theta)
    return centred[:, 0] - centred[:, 1:] @ model.offset[:, 0], centred[:, 1:]


def recalibrated(intercept: Array, slope: Array, ratios: LogRatios) -> Array:
    """Updated probabilities (K + 1, n), the reference first."""
    log_odds = exclude_impossible(intercept[:, None] + slope @ ratios.values, ratios.possible)
    probabilities = jnp.exp(log_probabilities(log_odds))
    return probabilities / probabilities.sum(0, keepdims=True)
