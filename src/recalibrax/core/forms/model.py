"""From predicted probabilities to the recalibration model of a form, and back to probabilities."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from recalibrax.core.forms.base import Form, Settings
from recalibrax.core.forms.registry import FORMS
from recalibrax.core.likelihood import Model, exclude_impossible, log_probabilities


class LogRatios(NamedTuple):
    values: Array  # (K, n)
    possible: Array | None  # (K, n); None without structural zeros

    def with_bends(self, form: Form, settings: Settings | None) -> "LogRatios":
        """With the form's bends after the log-ratios: every feature but the constant."""
        return self._replace(values=jnp.concatenate([self.values, form.bends(self.values, settings)]))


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


def build_model(ratios: LogRatios, centre: Array, form: Form | str, settings: Settings | None = None) -> Model:
    """The model on log-ratios less their `centre`, which keeps a narrow range of predictions well conditioned."""
    form = FORMS[form] if isinstance(form, str) else form
    features = form.features(ratios.values, settings, centre)
    identity = jnp.eye(len(centre), len(features) - 1, dtype=centre.dtype)
    offset = jnp.concatenate([centre[:, None], identity], axis=1)
    return Model(features, ratios.possible, offset, jnp.asarray(form.basis(len(centre)), centre.dtype))


def centred_model(
    ratios: LogRatios, weights: Array, form: Form, settings: Settings | None = None, *, limit: float | None = None
) -> Model:
    """The model centred on the weighted mean log-ratios, in which none counts for more than `limit`."""
    typical = ratios.values if limit is None else ratios.values.clip(-limit, limit)
    mass = weights.sum()
    # No reported number depends on the centre, so it needs no derivative.
    centre = lax.stop_gradient(typical @ weights / jnp.where(mass > 0, mass, 1))
    return build_model(ratios, centre, form, settings)


def uncentre(model: Model) -> Array:
    """The (P, P) matrix that takes theta to the departure of the reported parameters from their ideal values."""
    centre = model.offset[:, 0]
    on_log_ratios = model.basis[:, 1 : 1 + len(centre)]
    shifted = model.basis.at[:, 0].add(-jnp.einsum("kfp,f->kp", on_log_ratios, centre))
    return model.project(shifted) / model.basis.sum((0, 1))[:, None]


def coefficients(model: Model, theta: Array) -> tuple[Array, Array]:
    """A linear form's intercept (K,) and slope (K, K), on the log-ratios as given."""
    centred = model.coefficients(theta)
    return centred[:, 0] - centred[:, 1:] @ model.offset[:, 0], centred[:, 1:]


def recalibrated(intercept: Array, slope: Array, ratios: LogRatios) -> Array:
    """Updated probabilities (K + 1, n), the reference first. The `slope` has a column for each row of `ratios`."""
    log_odds = exclude_impossible(intercept[:, None] + slope @ ratios.values, ratios.possible)
    probabilities = jnp.exp(log_probabilities(log_odds))
    return probabilities / probabilities.sum(0, keepdims=True)
