"""A recalibration from raw arrays to reported coefficients, as functions that JAX can transform.

Subjects lie on the first axis here. Whatever is out of range is replaced before it is used, and results turn NaN only
in a last `where`, so that no NaN reaches a derivative.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from recalibrax.core import estimate, forms, likelihood
from recalibrax.core.estimate import Objective, Ridge
from recalibrax.core.forms import Form, LogRatios
from recalibrax.core.forms.linear import Intercept
from recalibrax.core.status import Status

_ROUNDING = 0.03  # by which a row of predictions may miss a sum of 1


@jax.tree_util.register_static
class Structural(tuple[int, ...]):
    """The categories that may be predicted exactly 0. To JAX this is structure, not data."""


class Options(NamedTuple):
    """What is fixed when a function is compiled."""

    form: Form  # a linear one
    structural: tuple[int, ...]
    logits: bool


class Recalibration(NamedTuple):
    """A fitted update as a pytree. `Recalibration(intercept, slope)` makes one of your own.

    Attributes:
        intercept: A scalar for one column of predictions, else (K,). NaN unless the fit is `ok`, as are the next two.
        slope: A scalar for one column, else (K, K): entry [j, l] multiplies log-ratio l in the log odds of j.
        loglik: The weighted log-likelihood, without any penalty.
        status: A `Status` code, as an integer array.
        structural: The categories that may be predicted exactly 0.

    Example:
        >>> from recalibrax import functional
        >>> fit = functional.recalibrate([0.1, 0.1, 0.3, 0.3], [0, 0, 0, 0], [8.0, 92.0, 20.0, 80.0])
        >>> print(fit.ok, fit.slope, Status(int(fit.status)).reason)
        False nan a category was never observed
    """

    intercept: Any
    slope: Any
    loglik: Any = None
    status: Any = None
    structural: tuple[int, ...] = Structural()

    @property
    def ok(self) -> Array:
        """Whether the estimate exists."""
        return jnp.asarray(self.status is None or self.status == Status.OK.value)


class Coefficients(NamedTuple):
    """A number for each coefficient, such as its standard error. Influence values add a last axis of subjects.

    Attributes:
        intercept: A scalar for one column of predictions, else (K,).
        slope: A scalar for one column, else (K, K).

    Example:
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1] * 100 + [0.3] * 100)
        >>> category = jnp.array([1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> intercept, slope = functional.influence(risk, category)
        >>> slope.shape
        (200,)
    """

    intercept: Array
    slope: Array


class CheckedRows(NamedTuple):
    ratios: LogRatios
    category: Array
    weights: Array
    valid: Array  # False if a row of positive weight, or a weight, was out of range


class _Solved(NamedTuple):
    objective: Objective
    theta: Array
    status: Array


def read_ratios(predictions: Array, options: Options) -> tuple[LogRatios, Array]:
    """Log-ratios from (n,) or (n, K + 1), and which rows (n,) were in range. The others get log-ratios of 0."""
    if options.logits:
        scores = jnp.stack([jnp.zeros_like(predictions), predictions]) if predictions.ndim == 1 else predictions.T
        usable = jnp.isfinite(scores).all(0)
        scores = jnp.where(usable[None, :], scores, 0)
        return LogRatios(scores[1:] - scores[:1], None), usable
    columns = jnp.stack([1 - predictions, predictions]) if predictions.ndim == 1 else predictions.T
    declared = np.isin(np.arange(len(columns)), options.structural)[:, None]
    usable = ((columns > 0) | (declared & (columns == 0))).all(0) & (jnp.abs(columns.sum(0) - 1) <= _ROUNDING)
    return forms.log_ratios(jnp.where(usable[None, :], columns, 1), options.structural), usable


def read_rows(predictions: Array, category: Array, weights: Array, options: Options) -> CheckedRows:
    ratios, usable = read_ratios(predictions, options)
    codes = category.astype(jnp.int32)
    usable &= (codes >= 0) & (codes <= len(ratios.values)) & (codes.astype(category.dtype) == category)
    if ratios.possible is not None:
        reached = codes[None, :] == jnp.arange(1, len(ratios.values) + 1, dtype=jnp.int32)[:, None]
        usable &= (ratios.possible | ~reached).all(0)
    usable &= (weights >= 0) & jnp.isfinite(weights)
    valid = (usable | (weights == 0)).all()
    return CheckedRows(ratios, jnp.where(usable, codes, 0), jnp.where(usable, weights, 0), valid)


def recalibrate(
    predictions: Array, category: Array, weights: Array, ridge: Array | None, options: Options
) -> Recalibration:
    objective, theta, status = _solve(read_rows(predictions, category, weights, options), ridge, options.form)
    intercept, slope = forms.coefficients(objective.model, theta)
    if predictions.ndim == 1:
        intercept, slope = intercept[0], slope[0, 0]
    values = intercept, slope, likelihood.loglik(objective.model, objective.sample, theta)
    intercept, slope, value = (jnp.where(status == Status.OK.value, part, jnp.nan) for part in values)
    return Recalibration(intercept, slope, value, status, Structural(options.structural))


def gain(predictions: Array, category: Array, weights: Array, ridge: Array | None, options: Options) -> Array:
    """The penalised log-likelihood that recalibration gains, for each unit of weight."""
    objective, theta, status = _solve(read_rows(predictions, category, weights, options), ridge, options.form)
    mass = objective.sample.weights.sum()
    gained = (objective.value(theta) - objective.value(jnp.zeros_like(theta))) / jnp.where(mass > 0, mass, 1)
    return jnp.where(status == Status.OK.value, gained, jnp.nan)


def predict(fit: Recalibration, predictions: Array, options: Options) -> Array:
    ratios, usable = read_ratios(predictions, options)
    intercept, slope, ok = _coefficients(fit, ratios)
    updated = jnp.where((ok & usable)[None, :], forms.recalibrated(intercept, slope, ratios), jnp.nan)
    return updated[1] if predictions.ndim == 1 else updated.T


def loglik(fit: Recalibration | None, predictions: Array, category: Array, weights: Array, options: Options) -> Array:
    rows = read_rows(predictions, category, weights, options)
    model = _model(rows, Intercept())
    ok = rows.valid
    if fit is not None:
        intercept, slope, exists = _coefficients(fit, rows.ratios)
        centred = intercept + slope @ model.offset[:, 0]
        model = model._replace(offset=jnp.concatenate([centred[:, None], slope], axis=1))
        ok &= exists
    sample = likelihood.tally(model, rows.category, rows.weights)
    return jnp.where(ok, likelihood.loglik(model, sample, jnp.zeros_like(model.offset[:, 0])), jnp.nan)


def jackknife_errors(influence: Array, cluster: Array | None) -> Array:
    """Standard errors (...) from influence values (..., n). `cluster` holds integers from 0 to n - 1."""
    known = jnp.isfinite(influence).all(-1)
    by_unit = jnp.moveaxis(jnp.nan_to_num(influence), -1, 0)
    if cluster is not None:
        known &= ((cluster >= 0) & (cluster < len(cluster))).all()
        by_unit = jax.ops.segment_sum(by_unit, cluster, len(cluster))
    variance = (by_unit**2).sum(0)
    # A fixed coefficient has variance 0, where the root has no derivative.
    errors = jnp.where(variance > 0, jnp.sqrt(jnp.where(variance > 0, variance, 1)), 0)
    return jnp.where(known, errors, jnp.nan)


def _model(rows: CheckedRows, form: Form) -> likelihood.Model:
    return forms.centred_model(rows.ratios, rows.weights, form, limit=likelihood.SATURATED)


def _solve(rows: CheckedRows, ridge: Array | None, form: Form) -> _Solved:
    model = _model(rows, form)
    penalty = None
    valid = rows.valid
    if ridge is not None:
        usable = (ridge >= 0) & jnp.isfinite(ridge)
        departure = forms.uncentre(model)
        strength = jnp.broadcast_to(jnp.where(usable, ridge, 0), departure.shape[:1])
        penalty = Ridge(departure.T @ (strength[:, None] * departure))
        valid &= usable.all()
    theta, status = estimate.solve(model, rows.category, rows.weights, penalty)
    return _Solved(
        Objective.of(model, rows.category, rows.weights, penalty),
        estimate.differentiable(model, rows.category, rows.weights, penalty, theta),
        jnp.where(valid, status, Status.INVALID_INPUT.value),
    )


def _coefficients(fit: Recalibration, ratios: LogRatios) -> tuple[Array, Array, Array]:
    """The intercept (K,) and slope (K, K), with 0 in place of a failed fit's, and whether the fit can be used."""
    count = len(ratios.values)
    intercept = jnp.asarray(fit.intercept, ratios.values.dtype).reshape(count)
    slope = jnp.asarray(fit.slope, ratios.values.dtype).reshape(count, count)
    ok = fit.ok & jnp.isfinite(intercept).all() & jnp.isfinite(slope).all()
    return jnp.where(ok, intercept, 0), jnp.where(ok, slope, 0), ok
