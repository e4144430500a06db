"""The notes of an assessment."""

import numpy as np

from recalibrax.core.status import Status
from recalibrax.host.assessment.measured import MEASURES, Measured
from recalibrax.host.assessment.spline import COEFFICIENTS
from recalibrax.host.assessment.transition import EVENT, PreparedTransition
from recalibrax.host.base.display import p_value
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Test
from recalibrax.host.base.terms import feature, setting
from recalibrax.host.model import diagnostics
from recalibrax.host.model.design import Layout
from recalibrax.host.model.few_events import too_few, widened_note

# For each fit that can fail: the code of its note, and what is then missing.
_MISSING = {
    "large": ("no_calibration_in_the_large", "calibration-in-the-large"),
    "line": ("no_slope", "slope or intercept"),
    "curve": ("no_curve", "smooth curve, and so no ICI, E50, E90 or Emax"),
}


def assessment_notes(prepared: PreparedTransition, measured: Measured, bend: Test | None) -> list[Note]:
    """`bend` is the test of a straight line, if the shape was found at fault."""
    notes = [*prepared.outcome.notes, *prepared.predictions.notes]
    notes += [_failure_note(prepared, fit, status) for fit, status in measured.failures.items()]
    notes += _fragility_notes(prepared, measured)
    notes += [_boundary_note(name, measured.value(name)) for name in MEASURES if measured.on_boundary(name)]
    if prepared.rarest > 0 and too_few(prepared.rarest, COEFFICIENTS):
        notes.append(widened_note(prepared.rarest))
    if bend is not None:
        notes.append(_curvature_note(bend))
    return notes + measured.jackknife.notes(prepared.outcome)


def all_alike(prepared: PreparedTransition) -> str:
    """For a cohort with a single outcome."""
    who = "everyone" if prepared.cohort.counts[EVENT] else "nobody"
    return f"{who} of known status had the outcome"


def _failure_note(prepared: PreparedTransition, fit: str, status: Status) -> Note:
    code, missing = _MISSING[fit]
    if status == Status.EMPTY_CATEGORY and fit == "large":
        missing += ", AUC or IPA"
    return Note(code, f"There is no {missing}, because {_reason(prepared, fit, status)}. {_remedy(fit, status)}")


def _reason(prepared: PreparedTransition, fit: str, status: Status) -> str:
    if status == Status.EMPTY_CATEGORY:
        return f"{all_alike(prepared)} {prepared.event!r}"
    if status != Status.RANK_DEFICIENT:
        return status.reason
    if fit == "curve" and prepared.spline.problem:
        return prepared.spline.problem
    return "every subject of known status has the same prediction"


def _remedy(fit: str, status: Status) -> str:
    if status == Status.EMPTY_CATEGORY:
        return "A larger cohort or another horizon is needed."
    if fit == "line" and status != Status.RANK_DEFICIENT:
        return f"Firth's fit ({feature('recalibrate')} with {setting('firth', True)}) gives one."
    return f"Compare observed and predicted risk {feature('groups_of_risk', 'by `groups`')} instead."


def _fragility_notes(prepared: PreparedTransition, measured: Measured) -> list[Note]:
    """Those that a fit of the same line would have, but for the one on choosing a simpler form."""
    coding = prepared.predictions.coding
    if "line" in measured.failures:
        layout = Layout("intercept", coding)
        values = np.zeros(1)
    else:
        layout = Layout("full", coding)
        values, _ = measured.part("line")
    known = prepared.outcome.total_weights > 0
    notes = diagnostics.fit_notes(layout, prepared.cohort, values, prepared.x[None, known])
    return [note for note in notes if note.code != "few_events_per_parameter"]


def _boundary_note(name: str, value: float) -> Note:
    message = f"The {name} is {value:.0f}, at its bound, where no interval can be estimated. More events are needed."
    return Note("no_interval", message)


def _curvature_note(bend: Test) -> Note:
    message = (
        f"The calibration curve is not a straight line ({p_value(bend.p_value)}), which the slope hides. "
        "Look at the curve."
    )
    return Note("curvature", message)
