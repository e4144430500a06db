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
from recalibrax.host.base.terms import argument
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

    Derivatives in `predictions`, `weights` and `ridge` come from the implicit function theorem, to any order.

    Args:
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        category: What was observed (n,), as integers from 0 to K.
        weights: Each row's weight (n,), such as its censoring weight. A row of weight 0 may hold anything.
        form: "intercept", "common", "diagonal" or "full", as in `rx.recalibrate`.
        ridge: The log-likelihood loses ridge / 2 times the squared distance of the free parameters from ideal
            calibration. A number, or one for each parameter: the intercepts, then the slopes by row.
        structural: The categories, from 1 to K, that may be predicted exactly 0.
        logits: Whether the predictions are log odds (n,), or unnormalised log probabilities (n, K + 1).

    Returns:
        A `Recalibration`. A fit that does not exist has NaN values, derivatives of 0, and a `status` that says why.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1, 0.1, 0.3, 0.3])
        >>> category = jnp.array([1, 0, 1, 0])
        >>> weights = jnp.array([8.0, 92.0, 20.0, 80.0])
        >>> fit = functional.recalibrate(risk, category, weights)
        >>> print(f"{fit.intercept:.3f} {fit.slope:.3f} {fit.ok}")
        -0.723 0.782 True

        One more event at the higher risk would steepen the slope by about this much.

        >>> gradient = jax.grad(lambda weights: functional.recalibrate(risk, category, weights).slope)(weights)
        >>> print(f"{gradient[2]:.3f}")
        0.037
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

    Args:
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        category: What was observed (n,), as integers from 0 to K.
        weights: Each row's weight (n,), such as its censoring weight.
        form: The kind of miscalibration to penalise, as in `recalibrate`.
        ridge: As in `recalibrate`. The default gives a value for every valid batch, even one without events.
        structural: The categories, from 1 to K, that may be predicted exactly 0.
        logits: Whether the predictions are log odds (n,), or unnormalised log probabilities (n, K + 1).

    Returns:
        A scalar that is 0 at ideal calibration and positive elsewhere, and is differentiable in the predictions.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1, 0.1, 0.3, 0.3])
        >>> category = jnp.array([1, 0, 1, 0])
        >>> weights = jnp.array([8.0, 92.0, 20.0, 80.0])
        >>> print(f"{functional.calibration_penalty(risk, category, weights):.3f}")
        0.013
        >>> gradient = jax.grad(functional.calibration_penalty)(risk, category, weights)
        >>> print(gradient.sum() > 0)  # lower risks would be better calibrated
        True
    """
    return _gain(*arguments.problem(predictions, category, weights, form, ridge, structural, logits))


def predict(fit: Recalibration, predictions: ArrayLike, *, logits: bool = False) -> Array:
    """Apply a recalibration to predictions.

    Args:
        fit: The result of `recalibrate`, or a `Recalibration` of your own.
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        logits: Whether the predictions are log odds (n,), or unnormalised log probabilities (n, K + 1).

    Returns:
        Updated probabilities, never logits, shaped as the predictions are. They are NaN for a failed fit, and in a
        row that is out of range.

    Example:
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
    """The weighted log-likelihood of predictions, once updated or as they stand.

    Args:
        fit: The recalibration to apply first, or None for no update.
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        category: What was observed (n,), as integers from 0 to K.
        weights: Each row's weight (n,), such as its censoring weight.
        structural: The categories that may be predicted exactly 0. A fit carries its own, which are used instead.
        logits: Whether the predictions are log odds (n,), or unnormalised log probabilities (n, K + 1).

    Returns:
        A scalar: the sum over the rows, where higher is better. It is NaN for a failed fit or a value out of range.

    Example:
        >>> import jax
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1, 0.1, 0.3, 0.3])
        >>> category = jnp.array([1, 0, 1, 0])
        >>> weights = jnp.array([8.0, 92.0, 20.0, 80.0])
        >>> fit = functional.recalibrate(risk, category, weights)
        >>> for update in (None, fit):
        ...     print(f"{functional.loglik(update, risk, category, weights):.1f}")
        -80.7
        -77.9
    """
    structural = structural if fit is None else fit.structural
    given, codes, row_weights, _, options = arguments.problem(
        predictions, category, weights, "full", 0, structural, logits
    )
    if fit is not None:
        arguments.check_fit(fit, given)
    return _loglik(fit, given, codes, row_weights, options)


def influence(predictions: ArrayLike, category: ArrayLike, weights: RowWeights = None, **options: Any) -> Coefficients:
    """The derivative of each coefficient with respect to each subject's case weight.

    Args:
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        category: What was observed (n,), as integers from 0 to K.
        weights: An array (n,), which is held fixed. To differentiate through the censoring model too, give a function
            from case weights to censoring weights: `lambda case: kaplan_meier_weights(time, event, horizon, case)`.
        **options: The others of `recalibrate`.

    Returns:
        `Coefficients` with a last axis of subjects: about what each would lose without that subject. They are NaN
        if the fit does not exist.

    Example:
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1] * 100 + [0.3] * 100)
        >>> category = jnp.array([1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> effects = functional.influence(risk, category).slope
        >>> print(effects.shape, f"{effects[0]:.3f}")  # an event at the lower risk flattens the slope
        (200,) -0.093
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

    Args:
        predictions: (n,), the risk of category 1, or (n, K + 1) with the reference first.
        category: What was observed (n,), as integers from 0 to K.
        weights: An array (n,), or a function from case weights to censoring weights, as in `influence`. They are
            not counts: each row is one subject.
        cluster: Each row's cluster (n,), as integers from 0 to n - 1.
        **options: The others of `recalibrate`.

    Returns:
        `Coefficients` shaped as the fit's are. One that the form fixes has error 0. Unlike the intervals of
        `rx.recalibrate`, nothing here allows for few events or few clusters.

    Example:
        >>> import jax.numpy as jnp
        >>> from recalibrax import functional
        >>> risk = jnp.array([0.1] * 100 + [0.3] * 100)
        >>> category = jnp.array([1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> print(f"{functional.standard_errors(risk, category).slope:.3f}")
        0.330
    """
    values = influence(predictions, category, weights, **options)
    codes = arguments.codes("cluster", cluster, values.intercept.shape[-1])
    return Coefficients(*(_jackknife_errors(part, codes) for part in values))


def category_at(time: ArrayLike, event: ArrayLike, horizon: ArrayLike) -> Array:
    """Each subject's category at the horizon.

    Args:
        time: When each subject's follow-up ended (n,).
        event: How it ended (n,): a destination from 1 to K, or 0 for a censoring.
        horizon: The time that the risks are for, a scalar.

    Returns:
        Integers (n,): the destination reached by the horizon, or 0. Those censored before it have 0 too, and only
        their censoring weight of 0 sets them apart.

    Example:
        >>> category_at([1, 1, 2, 3], [1, 0, 2, 1], 2.5).tolist()
        [1, 0, 2, 0]
    """
    return at_horizon.category_at(*arguments.follow_up(time, event, horizon))


def kaplan_meier_weights(
    time: ArrayLike,
    event: ArrayLike,
    horizon: ArrayLike,
    case_weights: ArrayLike | None = None,
    *,
    strata: ArrayLike | None = None,
) -> Array:
    """Censoring weights for a first transition, from the Kaplan-Meier chance G of remaining uncensored.

    A risk set that censoring empties passes its weight to nobody.

    Args:
        time: When each subject's follow-up ended (n,).
        event: How it ended (n,): a destination from 1 to K, or 0 for a censoring.
        horizon: The time that the risks are for, a scalar.
        case_weights: Each row's weight (n,) in estimating G. The result is differentiable in them, but not
            multiplied by them.
        strata: Integers (n,), to estimate G within each.

    Returns:
        Weights (n,): 1 / G, or 0 for those censored before the horizon. All are NaN if a time, event or case weight
        is negative or missing.

    Example:
        The second subject is censored, and the two who are still followed share its weight.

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
    """Censoring weights for a first transition, from a Cox model of the chance G of remaining uncensored.

    Ties and the baseline hazard are Breslow's.

    Args:
        time: When each subject's follow-up ended (n,).
        event: How it ended (n,): a destination from 1 to K, or 0 for a censoring.
        horizon: The time that the risks are for, a scalar.
        covariates: What censoring may depend on, (n,) or (n, p). The result is differentiable in them.
        case_weights: Each row's weight (n,) in fitting the model, as in `kaplan_meier_weights`.
        strata: Integers (n,), to give each its own baseline hazard.

    Returns:
        Weights (n,): 1 / G, or 0 for those censored before the horizon. All are NaN if the model does not converge.

    Example:
        Two of the four with a covariate of 1 are censored, and one of the four with 0, so the first stand for more.

        >>> time = [1, 1, 3, 3, 1, 3, 3, 3]
        >>> event = [0, 0, 1, 0, 0, 1, 0, 0]
        >>> weights = cox_weights(time, event, 2.5, covariates=[1, 1, 1, 1, 0, 0, 0, 0])
        >>> [round(weight, 2) for weight in weights.tolist()]
        [0.0, 0.0, 1.65, 1.65, 0.0, 1.28, 1.28, 1.28]
    """
    times, events, end = arguments.follow_up(time, event, horizon)
    design = arguments.floats("covariates", covariates).astype(times.dtype)
    if design.ndim not in (1, 2) or len(design) != len(times) or not design.size:
        raise InputError(
            f"{argument('covariates')} must have shape ({len(times)},) or ({len(times)}, p), not {design.shape}."
        )
    weights = arguments.weights_or_ones("case_weights", case_weights, times)
    codes = arguments.codes("strata", strata, len(times))
    return _censoring_weights(times, events, end, weights, codes, design.reshape(len(times), -1))
