"""Reading the arguments of `rx.functional`. Only shapes and options can be checked while tracing."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from recalibrax.core import forms
from recalibrax.core.recalibration import Options, Recalibration
from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.columns import as_labels
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.limits import MAX_CATEGORIES
from recalibrax.host.base.terms import argument


def problem(
    predictions: ArrayLike,
    category: ArrayLike,
    weights: ArrayLike | None,
    form: str,
    ridge: ArrayLike,
    structural: Sequence[int],
    logits: bool,
) -> tuple[Array, Array, Array, Array | None, Options]:
    given, options = predictions_and_options(predictions, form, structural, logits)
    strength = None if isinstance(ridge, Real) and ridge == 0 else _array("ridge", ridge).astype(given.dtype)
    count = len(options.form.parameters(_destinations(given)))
    if strength is not None and strength.shape not in ((), (count,)):
        raise InputError(
            f"{argument('ridge')} must be a number, or one for each of the {count} parameters, not {strength.shape}."
        )
    return (
        given,
        _column("category", category, len(given)),
        weights_or_ones("weights", weights, given),
        strength,
        options,
    )


def predictions_and_options(
    predictions: ArrayLike, form: str, structural: Sequence[int], logits: bool
) -> tuple[Array, Options]:
    check_choice("form", form, forms.linear_names())
    given = floats("predictions", predictions)
    if given.ndim not in (1, 2) or not 1 <= _destinations(given) < MAX_CATEGORIES:
        raise InputError(
            f"{argument('predictions')} must have shape (n,), or (n, K + 1) with 2 to {MAX_CATEGORIES} categories, "
            f"not {given.shape}. Use jax.vmap for a batch."
        )
    declared = {check_count("structural", code, 1, _destinations(given)) for code in as_labels(structural)}
    if declared and logits:
        raise InputError(f"{argument('structural')} zeros need probabilities, not {argument('logits')}.")
    return given, Options(forms.FORMS[form], tuple(sorted(declared)), bool(logits))


def _destinations(predictions: Array) -> int:
    return 1 if predictions.ndim == 1 else predictions.shape[1] - 1


def check_fit(fit: Recalibration, predictions: Array) -> None:
    count = _destinations(predictions)
    shapes = (jnp.shape(fit.intercept), jnp.shape(fit.slope))
    if shapes != ((count,), (count, count)) and not (count == 1 and shapes == ((), ())):
        raise InputError(
            f"{argument('fit')} has an intercept of shape {shapes[0]} and a slope of shape {shapes[1]}, "
            f"which do not suit {argument('predictions')} of shape {predictions.shape}. "
            "Use jax.vmap for a batch of fits."
        )


def follow_up(time: ArrayLike, event: ArrayLike, horizon: ArrayLike) -> tuple[Array, Array, Array]:
    times = floats("time", time)
    end = _array("horizon", horizon)
    if times.ndim != 1 or not times.size or end.ndim:
        raise InputError(
            f"{argument('time')} must have shape (n,) and {argument('horizon')} be a number, "
            f"not {times.shape} and {end.shape}. Use jax.vmap for a batch."
        )
    return times, _column("event", event, len(times)), end.astype(times.dtype)


def _array(name: str, values: Any) -> Array:
    try:
        return jnp.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument(name)} must be an array of numbers, not {values!r:.60}.") from error


def floats(name: str, values: Any) -> Array:
    """Half precision is too coarse for Newton's method, so it becomes float32."""
    array = _array(name, values)
    if not jnp.issubdtype(array.dtype, jnp.floating):
        return array.astype(float)
    return array.astype(jnp.float32 if array.dtype.itemsize < 4 else array.dtype)


def _column(name: str, values: Any, length: int) -> Array:
    array = _array(name, values)
    if array.shape != (length,):
        raise InputError(f"{argument(name)} must have shape ({length},), a value for each subject, not {array.shape}.")
    return array


def weights_or_ones(name: str, values: Any, like: Array) -> Array:
    if values is None:
        return jnp.ones(like.shape[:1], like.dtype)
    return _column(name, values, len(like)).astype(like.dtype)


def codes(name: str, values: Any, length: int) -> Array | None:
    if values is None:
        return None
    column = _column(name, values, length)
    if jnp.issubdtype(column.dtype, jnp.floating):
        raise InputError(f"{argument(name)} must hold integers, not {column.dtype}.")
    return column.astype(jnp.int32) if column.dtype == bool else column
