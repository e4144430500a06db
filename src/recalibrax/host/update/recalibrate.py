"""Fitting a recalibration model by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from recalibrax.core.estimate import Firth
from recalibrax.core.forms import FORMS, FormName, Settings
from recalibrax.core.score_variance import expected_covariance
from recalibrax.core.statistics import Parameters
from recalibrax.core.status import Status
from recalibrax.host.base.checks import check_between, check_choice, check_level
from recalibrax.host.base.columns import Column, Label, Table
from recalibrax.host.base.errors import Note, NotEstimableError
from recalibrax.host.base.estimates import chi_squared_test
from recalibrax.host.base.runtime import in_float64
from recalibrax.host.data.cohort_summary import describe_cohort
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.model import diagnostics
from recalibrax.host.model.design import Design, build_design, check_size, maximum_likelihood
from recalibrax.host.model.diagnostics import has_few_events
from recalibrax.host.model.few_events import at_least, widened_note
from recalibrax.host.model.inference import jackknife
from recalibrax.host.model.layout import Layout
from recalibrax.host.model.verdict import shift_bound
from recalibrax.host.update.fit import Fit, FitData
from recalibrax.host.update.fit_record import FitRecord
from recalibrax.host.update.profile import profile_bounds
from recalibrax.host.update.record import saved_settings


def recalibrate(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    form: FormName = "full",
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    firth: bool = False,
    level: float = 0.95,
) -> Fit:
    """Fit the recalibration model by weighted maximum likelihood, to estimate and test how predictions are off.

    With p the predicted risks, q the true ones and 0 the reference category, the model is

        log(q_j / q_0) = intercept_j + sum_l slope_jl log(p_l / p_0).

    For one column that is logit(q) = intercept + slope logit(p). Ideal predictions have intercept 0 and slope 1, or the
    identity matrix. A slope below 1 means that they are too extreme, and one above 1 too compressed. Standard errors
    include the estimation of the censoring weights. Nothing is shrunk, so for coefficients to deploy see `update`.

    Args:
        predictions: One column (n,), a mapping or frame of category to column, or a matrix (n, K + 1).
        outcome: An `Outcome`, or a column (n,) of labels that are all known.
        event: The label that a single column is the risk of. It may be left out if the only event is 1 or True.
        form: "intercept" (the slope is the identity), "common" (one slope), "diagonal" (one for each destination) or
            "full" (a matrix). For one column the last three are the same.
        categories: The labels of a matrix's columns.
        reference: The category that log-ratios are taken against.
        structural: The categories that may be exactly 0 in some rows, and stay so.
        floor: Smaller predictions are raised to this.
        firth: Whether to add Firth's penalty, which has a maximum under separation too.
        level: The confidence level of the intervals.

    Returns:
        A `Fit`, which holds the estimates and the tests of ideal calibration, and predicts, bootstraps and saves.

    Raises:
        InputError: If the input cannot be used.
        NotEstimableError: If the likelihood has no finite, unique maximum.

    References:
        Cox (1958). Two further applications of a model for binary regression. Biometrika 45, 562-565.
        Firth (1993). Bias reduction of maximum likelihood estimates. Biometrika 80, 27-38.

    Example:
        Of 100 subjects at a predicted 10%, 8 died, and of 100 at 30%, 20 did. The line passes through both.

        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> fit = rx.recalibrate(risk, died)
        >>> print(f"{fit.intercept:.4f} {fit.slope:.4f}")
        -0.7235 0.7823
        >>> fit.predict([0.1, 0.3]).round(2).tolist()
        [0.08, 0.2]
    """
    check_choice("form", form, FORMS)
    check_choice("firth", firth, (False, True))
    level = check_level(level)
    outcome = as_outcome(outcome)
    coded = read_predictions(
        predictions,
        outcome,
        event=event,
        categories=categories,
        reference=reference,
        structural=structural,
        floor=floor,
    )
    return fit_coded(coded, reweighed(outcome, coded), form, firth=bool(firth), level=level)


def anchored_intercept(slope: float, *, predicted: float, observed: float) -> float:
    """The intercept with which a slope maps one predicted risk to one observed risk.

    It is logit(observed) - slope logit(predicted), and completes an update whose slope is known from elsewhere.

    Args:
        slope: The calibration slope.
        predicted: A predicted risk, strictly between 0 and 1.
        observed: The risk that it should be updated to, strictly between 0 and 1.

    Returns:
        The intercept, on the scale of log odds.

    Example:
        >>> round(anchored_intercept(0.4952, predicted=0.10, observed=0.15), 4)
        -0.6465
    """
    slope = check_between("slope", slope, -1e6, 1e6)
    observed = check_between("observed", observed, 0, 1)
    predicted = check_between("predicted", predicted, 0, 1)
    return float(special.logit(observed) - slope * special.logit(predicted))


@in_float64()
def fit_coded(
    predictions: Predictions,
    outcome: Outcome,
    form: str,
    *,
    firth: bool = False,
    level: float = 0.95,
    settings: Settings | None = None,
) -> Fit:
    """`outcome` already has its censoring model. The form learns its `settings` here unless they are given."""
    check_size(Layout(form, predictions.coding), outcome, firth)
    design = build_design(predictions, outcome, form, settings)
    layout = design.layout
    cohort = describe_cohort(predictions, design.log_ratios, outcome)
    penalty = Firth() if firth else None
    theta, status, loglik, gain, information = maximum_likelihood(
        design.model, design.category, outcome.row_weights.known, penalty
    )
    if int(status) != Status.OK:
        raise NotEstimableError(diagnostics.why_not_estimable(Status(int(status)), layout, cohort))
    parameters = Parameters(design.model, design.category, penalty, theta, design.report)
    report = design.report.on_host()
    information = np.asarray(information)
    values = report(np.asarray(theta))
    model_covariance = report.covariance(np.linalg.inv(information))
    derivatives = jackknife(parameters, values, outcome)
    uncertainty = derivatives.uncertainty(outcome)
    known = design.log_ratios[:, outcome.total_weights > 0]
    notes = [
        *outcome.notes,
        *predictions.notes,
        *diagnostics.fit_notes(layout, cohort, values, known),
        *derivatives.notes(outcome),
    ]
    if firth or has_few_events(layout, cohort):
        floor = report.covariance(_expected_covariance(design, np.asarray(theta), outcome))
        uncertainty = replace(uncertainty, interval_covariance=at_least(uncertainty.interval_covariance, floor))
        notes.append(_firth_note(outcome) if firth else widened_note(min(cohort.counts)))
    method = "profile" if firth and outcome.is_plain else "wald"
    bounds = values + np.outer([-1, 1], uncertainty.margin(level))
    if method == "profile":
        bounds = profile_bounds(parameters, outcome, model_covariance, np.arange(len(values)), level)
    to_theta = np.linalg.inv(report.matrix)
    lr_test = chi_squared_test("likelihood-ratio", 2 * max(float(gain), 0), len(values))
    record = FitRecord(
        form=form,
        firth=firth,
        coding=predictions.coding,
        values=values,
        uncertainty=uncertainty,
        level=level,
        interval_method=method,
        bounds=bounds,
        hessian=-to_theta.T @ information @ to_theta,
        loglik=float(loglik),
        wald_test=uncertainty.wald_test(values - layout.ideal),
        lr_test=lr_test if outcome.is_plain else None,
        shift_bound=shift_bound(layout, values, uncertainty, level, design.log_ratios, outcome),
        cohort=cohort,
        notes=tuple(notes),
        settings=saved_settings(layout),
    )
    return Fit(record, FitData(layout, outcome, parameters, derivatives, information, model_covariance))


def _expected_covariance(design: Design, theta: np.ndarray, outcome: Outcome) -> np.ndarray:
    rows = design.on_rows(np.flatnonzero(outcome.total_weights > 0), outcome.total_weights)
    return expected_covariance(rows.features, rows.basis, rows.fitted(theta), rows.category, rows.weights)


def _firth_note(outcome: Outcome) -> Note:
    intervals = (
        "profile penalised-likelihood intervals" if outcome.is_plain else "never narrower than the fitted model expects"
    )
    return Note(
        "firth",
        f"Near separation, jackknife standard errors are too small. Report the intervals, which are {intervals}.",
    )
