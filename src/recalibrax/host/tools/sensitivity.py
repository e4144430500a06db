"""How far a fit's conclusions depend on censoring being independent."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import jax
import numpy as np
from jax import Array, lax

from recalibrax.core.estimate import Solution
from recalibrax.core.status import Status
from recalibrax.core.tilt import StandIns, Tilted
from recalibrax.core.weighting import Weights
from recalibrax.host.base.checks import check_between, check_choice, check_level
from recalibrax.host.base.columns import ColumnReader, Label, as_label
from recalibrax.host.base.errors import InputError, Note, NotEstimableError
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.base.terms import argument, feature
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.diagnostics import has_few_events
from recalibrax.host.model.few_events import at_least
from recalibrax.host.model.inference import jackknife
from recalibrax.host.model.layout import Layout
from recalibrax.host.tools.sensitivity_result import (
    CONCLUSIONS,
    CensoringSensitivity,
    Scale,
    TippingPoint,
    sides_of_ideal,
)
from recalibrax.host.update.fit import Fit

DEFAULT_FACTORS = 2.0 ** np.linspace(-2, 2, 17)
MAX_FACTORS = 1000
_CELLS_AT_ONCE = 2**24
_FEW_STAND_INS = 10
_WEIGHT_ROUNDING = 1e-9
_TIPPING_PRECISION = 1e-6  # relative

_fit_stand_ins = jax.jit(StandIns.fit)


@in_float64()
def censoring_sensitivity(
    fit: Fit,
    factors: Sequence[float] | None = None,
    *,
    event: Label | None = None,
    scale: Scale = "risk",
    level: float | None = None,
) -> CensoringSensitivity:
    """Refit as if those censored were more or less likely to have an event than similar subjects who stayed.

    Censoring weights assume that they are equally likely, which the data cannot test. This shows how wrong that would
    have to be to change a conclusion: whether a Wald interval lies below, around or above its ideal value. Similar
    subjects have the same predictions, and are those to whom the censoring model passes the weight.

    Args:
        fit: A `Fit` from `recalibrate` to censored data, without Firth's penalty.
        factors: How many times as likely, by default 17 values from 1/4 to 4. A factor of 1, which gives the fit
            itself, is always included.
        event: The category whose chance is multiplied, needed if there are several destinations. The others share
            the rest in proportion.
        scale: "risk" multiplies the risk by the horizon, up to certainty, and "odds" multiplies the odds.
        level: The confidence level, by default that of the fit.

    Returns:
        A `CensoringSensitivity`. A `tipping_point` near 1 means that a conclusion rests on independent censoring.

    Example:
        If the censored were twice as likely to die, the intercept's interval would no longer include 0.

        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> rx.censoring_sensitivity(fit, [0.5, 2])["intercept"]
        [0]  0.087 (-0.077 to 0.250)
        [1]  0.160 (-0.012 to 0.331)
        [2]  0.295 (0.108 to 0.482)
    """
    if not isinstance(fit, Fit):
        raise InputError(f"{argument('fit')} must come from {feature('recalibrate')}, not be a {type(fit).__name__}.")
    data = fit.require_data("A sensitivity analysis")
    layout = fit.record.layout
    outcome = data.outcome
    report = data.parameters.report.on_host()
    level = fit.level if level is None else check_level(level)
    check_choice("scale", scale, get_args(Scale))
    _require_stand_ins(fit, outcome)
    grid = _read_factors(factors)
    code = _event_code(fit, event)
    known = put((outcome.weights > 0).astype(np.float64), outcome.size)
    stand_ins = StandIns(
        data.parameters, known, put(np.eye(layout.destinations + 1)[code]), put(np.array(scale == "odds"))
    )
    own_theta, status = _fit_stand_ins(stand_ins, outcome.row_weights)
    if status != Status.OK:
        raise NotEstimableError(
            f"The risks of the censored subjects cannot be estimated, because {Status(int(status)).reason}. "
            "Use a simpler form."
        )

    def trace(at: np.ndarray) -> Estimate:
        together = len(at) * outcome.size * len(stand_ins.event) ** 2 <= _CELLS_AT_ONCE
        thetas, statuses = jax.device_get(_solve(stand_ins, outcome.row_weights, own_theta, at, together))
        found = np.full((4, *thetas.shape), np.nan)
        for row in np.flatnonzero(statuses == Status.OK):
            values = report(thetas[row])
            tilted = Tilted(stand_ins, own_theta, at[row], thetas[row])
            uncertainty = jackknife(tilted, values, outcome).uncertainty(outcome)
            if has_few_events(layout, fit.record.cohort):
                wide = at_least(uncertainty.interval_covariance, fit.record.uncertainty.interval_covariance)
                uncertainty = replace(uncertainty, interval_covariance=wide)
            found[:, row] = uncertainty.along(np.eye(len(values)), values, level)
        return Estimate(*found)

    estimates = trace(grid)
    label = fit.record.coding.categories[code]
    points = _tipping_points(grid, estimates, layout, trace)
    events = int(((np.asarray(data.parameters.category)[: outcome.n] == code) & (outcome.weights > 1)).sum())
    notes = (*outcome.censoring_notes, *_notes(estimates, events, label))
    return CensoringSensitivity(layout, label, scale, level, grid, estimates, points, notes)


@partial(jax.jit, static_argnames="together")
def _solve(stand_ins: StandIns, weights: Weights, own_theta: Array, factors: Array, together: bool) -> Solution:
    solve = partial(stand_ins.solve, weights, own_theta)
    return jax.vmap(solve)(factors) if together else lax.map(solve, factors)


def _require_stand_ins(fit: Fit, outcome: Outcome) -> None:
    if fit.record.firth:
        raise InputError(
            f"A sensitivity analysis needs a maximum-likelihood fit. Fit again without {argument('firth')}."
        )
    weights = outcome.weights[outcome.weights > 0]
    if weights.min() < 1 - _WEIGHT_ROUNDING:
        raise InputError(
            f"Some {argument('KnownWeights')} are below 1, so they do not say how many censored subjects each one "
            "stands for. Supply the plain inverse probabilities, not stabilised or normalised ones."
        )
    if weights.max() <= 1:
        raise InputError(
            "No censored subject is represented in this fit, so it does not depend on how censoring arose."
        )


def _read_factors(factors: Sequence[float] | None) -> np.ndarray:
    given = DEFAULT_FACTORS if factors is None else ColumnReader().numbers("factors", np.atleast_1d(factors))
    if len(given) > MAX_FACTORS:
        raise InputError(f"{argument('factors')} has {len(given):,} values, and the limit is {MAX_FACTORS:,}.")
    for end in (given.min(), given.max()):
        check_between("factors", float(end), 0, 1e12, " (a ratio: 1 is independent censoring)")
    return np.unique([*given, 1.0])


def _event_code(fit: Fit, event: Label | None) -> int:
    coding = fit.record.coding
    if event is None and len(fit.destinations) == 1:
        return 1
    check_choice(
        "event", None if event is None else as_label(event), fit.destinations if coding.single else coding.categories
    )
    return coding.categories.index(as_label(event))


def _tipping_points(
    factors: np.ndarray, estimates: Estimate, layout: Layout, trace: Callable[[np.ndarray], Estimate]
) -> tuple[TippingPoint, ...]:
    from scipy.optimize import brentq

    def gap(factor: float, end: str, column: int) -> float:
        return trace(np.array([factor]))[end][0, column] - layout.ideal[column]

    points = []
    one = int(np.searchsorted(factors, 1))
    for column, sides in enumerate(sides_of_ideal(estimates, layout.ideal).T):
        for outward in (np.arange(one, len(factors)), np.arange(one, -1, -1)):
            step = int((sides[outward] != sides[one]).argmax())
            if step == 0 or np.isnan(sides[outward[step]]):
                continue
            # An interval that jumps from one side to the other between two factors first passes over the ideal.
            after = 0 if sides[one] else sides[outward[step]]
            end = "lower" if sides[one] + after > 0 else "upper"
            factor = brentq(gap, *factors[outward[step - 1 : step + 1]], args=(end, column), rtol=_TIPPING_PRECISION)
            points.append(TippingPoint(layout.names[column], factor, CONCLUSIONS[sides[one]], CONCLUSIONS[after]))
    return tuple(sorted(points, key=lambda point: abs(np.log(point.factor))))


def _notes(estimates: Estimate, events: int, event: Label) -> tuple[Note, ...]:
    notes = []
    if events < _FEW_STAND_INS:
        message = (
            f"Only {events} of the subjects who stand in for the censored reached {event!r}, so the risk that the "
            "factors multiply is poorly known, and may be 0. A conclusion that does not change here is weak comfort."
        )
        notes.append(Note("few_stand_ins", message))
    if missing := int(np.isnan(estimates.lower).any(1).sum()):
        message = f"{missing:,} of the factors give no interval, and the search for a tipping point stops at them."
        notes.append(Note("failed_factors", message))
    return tuple(notes)
