"""The functions of `rx.functional`. They check shapes and options while tracing; wrong values get a status."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from recalibrax.core import horizon as at_horizon
from recalibrax.core import recalibration
from recalibrax.core.forms import FormName
from recalibrax.core.recalibration import Coefficients, Recalibration
from recalibrax.host.base.errors import InputError
from recalibrax.host.tools import functional_arguments as arguments

RowWeights = ArrayLike | Callable[[Array], Array] | None
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _compiled(function: Callable[_Arguments, _Result], *static: str) -> Callable[_Arguments, _Result]:
    """Compiled even when called eagerly, and without the shortened float32 products that accelerators default to."""

    @wraps(function)
    def precise(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        with jax.default_matmul_precision("highest"):
            return function(*args, **kwargs)

    return jax.jit(precise, static_argnames=static)


_recalibrate = _compiled(recalibration.recalibrate, "options")
_gain = _compiled(recalibration.gain, "options")
_predict = _compiled(recalibration.predict, "options")
_loglik = _compiled(recalibration.loglik, "options")
_jackknife_errors = _compiled(recalibration.jackknife_errors)
_censoring_weights = _compiled(at_horizon.censoring_weights)


def recalibrate(
    predictions: ArrayLike,
    category: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    form: FormName = "full",
    ridge: ArrayLike = 0.0,
    structural: Sequence[int] = (),
    logits: bool = False,
) -> Recalibration:
    """Fit log(q_j / q_0) = intercept_j + sum_l slope_jl log(p_l / p_0) by weighted maximum likelihood.

    `predictions` is (n,), the risk of category 1, or (n, K + 1) with the reference first; with `logits`, they are
    log odds or unnormalised log probabilities. `category` holds integers 0..K, and a row of weight 0 may hold anything.
    `ridge` subtracts ridge / 2 times the squared distance of the free parameters from ideal calibration; it is a
    number, or one for each parameter (intercepts, then slopes by row). The categories in `structural` may be exactly 0.

    Derivatives in `predictions`, `weights` and `ridge` come from the implicit function theorem, to any order. A fit
    that does not exist has NaN values, derivatives of 0, and a `status` that says why.

    >>> fit = recalibrate([0.1, 0.1, 0.3, 0.3], [1, 0, 1, 0], [8, 92, 20, 80])
    >>> print(f"{fit.intercept:.3f} {fit.slope:.3f} {fit.ok}")
    -0.723 0.782 True
    """
    return _recalibrate(*arguments.problem(predictions, category, weights, form, ridge, structural, logits))


def calibration_penalty(
    predictions: ArrayLike,
    category: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    form: FormName = "full",
    ridge: ArrayLike = 1.0,
    structural: Sequence[int] = (),
    logits: bool = False,
) -> Array:
    """The mean log loss that recalibration would remove, less its ridge penalty: a term to add to a training loss.

    It is 0 at ideal calibration and positive elsewhere. The default `ridge` gives it a value for every valid batch,
    even one without events. Pass censoring weights as `weights`; the arguments are those of `recalibrate`.
    """
    return _gain(*arguments.problem(predictions, category, weights, form, ridge, structural, logits))


def predict(fit: Recalibration, predictions: ArrayLike, *, logits: bool = False) -> Array:
    """Updated probabilities, shaped as `predictions`. NaN for a failed fit, and in a row that is out of range.

    >>> print(f"{predict(Recalibration(intercept=0.0, slope=2.0), [0.25])[0]:.3f}")
    0.100
    """
    given, options = arguments.predictions_and_options(predictions, "full", fit.structural, logits)
    arguments.check_fit(fit, given)
    return _predict(fit, given, options)


def loglik(
    fit: Recalibration | None,
    predictions: ArrayLike,
    category: ArrayLike,
    weights: ArrayLike | None = None,
    *,
    structural: Sequence[int] = (),
    logits: bool = False,
) -> Array:
    """The weighted log-likelihood of `predictions` once updated by `fit`, or as they stand if `fit` is None.

    `structural` is needed only without a fit, which carries its own.
    """
    structural = structural if fit is None else fit.structural
    given, codes, row_weights, _, options = arguments.problem(
        predictions, category, weights, "full", 0, structural, logits
    )
    if fit is not None:
        arguments.check_fit(fit, given)
    return _loglik(fit, given, codes, row_weights, options)


def influence(predictions: ArrayLike, category: ArrayLike, weights: RowWeights = None, **options: Any) -> Coefficients:
    """d estimate / d case weight, with subjects on the last axis. `options` are those of `recalibrate`.

    An array of `weights` is held fixed. To differentiate through the censoring model too, give a function from case
    weights to censoring weights, such as `lambda case: kaplan_meier_weights(time, event, horizon, case)`.
    """
    given = arguments.floats("predictions", predictions)

    def estimates(case: Array) -> tuple[Coefficients, Array]:
        own = weights(case) if callable(weights) else weights
        fit = recalibrate(given, category, case * arguments.weights_or_ones("weights", own, given), **options)
        return Coefficients(fit.intercept, fit.slope), fit.ok

    derivatives, ok = jax.jacrev(estimates, has_aux=True)(jnp.ones(given.shape[:1], given.dtype))
    return Coefficients(*(jnp.where(ok, part, jnp.nan) for part in derivatives))


def standard_errors(
    predictions: ArrayLike,
    category: ArrayLike,
    weights: RowWeights = None,
    *,
    cluster: ArrayLike | None = None,
    **options: Any,
) -> Coefficients:
    """Infinitesimal-jackknife errors: the root of the sum of squared `influence` values, over subjects or clusters.

    `cluster` holds integers from 0 to n - 1. A coefficient that the form fixes has error 0.
    """
    values = influence(predictions, category, weights, **options)
    codes = arguments.codes("cluster", cluster, values.intercept.shape[-1])
    return Coefficients(*(_jackknife_errors(part, codes) for part in values))


def category_at(time: ArrayLike, event: ArrayLike, horizon: ArrayLike) -> Array:
    """The destination reached by the horizon, or 0. Event 0 is a censoring, which only its weight of 0 sets apart."""
    return at_horizon.category_at(*arguments.follow_up(time, event, horizon))


def kaplan_meier_weights(
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    case_weights: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
) -> Array:
    """Censoring weights for a first transition: 1 / G, or 0 for those censored (event 0) before the horizon.

    They are differentiable in `case_weights`, but not multiplied by them. `strata` holds integers. All are NaN if a
    time, event or case weight is negative or missing. A risk set that censoring empties passes its weight to nobody.

    >>> kaplan_meier_weights([1, 1, 2, 3], [1, 0, 2, 0], 2.5).tolist()
    [1.0, 0.0, 1.5, 1.5]
    """
    times, events, end = arguments.follow_up(time, event, horizon)
    weights = arguments.weights_or_ones("case_weights", case_weights, times)
    return _censoring_weights(times, events, end, weights, arguments.codes("strata", strata, len(times)), None)


def cox_weights(
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    covariates: ArrayLike,
    case_weights: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
) -> Array:
    """As `kaplan_meier_weights`, from a Cox model on `covariates`, (n,) or (n, p), and differentiable in those too.

    Ties and the baseline are Breslow's. All are NaN if the model does not converge.
    """
    times, events, end = arguments.follow_up(time, event, horizon)
    design = arguments.floats("covariates", covariates).astype(times.dtype)
    if design.ndim not in (1, 2) or len(design) != len(times) or not design.size:
        raise InputError(f"`covariates` must have shape ({len(times)},) or ({len(times)}, p), not {design.shape}.")
    weights = arguments.weights_or_ones("case_weights", case_weights, times)
    codes = arguments.codes("strata", strata, len(times))
    return _censoring_weights(times, events, end, weights, codes, design.reshape(len(times), -1))
