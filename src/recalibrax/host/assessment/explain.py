"""The notes of an assessment."""

import numpy as np

from recalibrax.core.status import Status
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.assessment.weighted import MEASURES, POSITIONS, Measured, on_boundary
from recalibrax.host.base.display import p_value
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Test
from recalibrax.host.model import diagnostics
from recalibrax.host.model.design import Layout
from recalibrax.host.model.few_events import too_few, widened_note

_WHAT = {
    "large": ("no_calibration_in_the_large", "There is no calibration-in-the-large"),
    "line": ("no_slope", "There is no slope or intercept"),
    "curve": ("no_curve", "There is no smooth curve, and so no ICI, E50, E90 or Emax"),
}


def assessment_notes(prepared: PreparedTransition, measured: Measured, bend: Test | None) -> list[Note]:
    """`bend` is the test of a straight line, if the shape was found at fault."""
    outcome, coding = prepared.outcome, prepared.predictions.coding
    notes = [*outcome.notes, *prepared.predictions.notes]
    notes += [_missing(prepared, name, status) for name, status in measured.failures.items()]
    form = "intercept" if "line" in measured.failures else "full"
    values = np.zeros(1) if form == "intercept" else measured.values[POSITIONS["line"]]
    fragile = diagnostics.fit_notes(
        Layout(form, coding), prepared.cohort, values, prepared.x[None, outcome.total_weights > 0]
    )
    notes += [note for note in fragile if note.code != "few_events_per_parameter"]
    for name, value in zip(MEASURES, measured.values, strict=False):
        if on_boundary(name, value):
            notes.append(
                Note(
                    "no_interval",
                    f"The {name} is {value:.0f}, at its bound, where no interval can be estimated. More events are "
                    "needed.",
                )
            )
    if min(prepared.cohort.counts) and too_few(min(prepared.cohort.counts), len(POSITIONS["curve"])):
        notes.append(widened_note(min(prepared.cohort.counts)))
    if bend is not None:
        message = (
            f"The calibration curve is not a straight line ({p_value(bend.p_value)}), which the slope hides. "
            "Look at the curve."
        )
        notes.append(Note("curvature", message))
    return [*notes, *measured.jackknife.notes(outcome)]


def _missing(prepared: PreparedTransition, name: str, status: Status) -> Note:
    (code, what), reason, remedy = (
        _WHAT[name],
        status.reason,
        "Compare observed and predicted risk by `groups` instead.",
    )
    if status == Status.EMPTY_CATEGORY:
        reason = (
            f"{'nobody' if prepared.cohort.counts[1] == 0 else 'everyone'} of known status had the outcome "
            f"{prepared.event!r}"
        )
        what += "" if name != "large" else ", AUC or IPA"
        remedy = "A larger cohort or another horizon is needed."
    elif status == Status.RANK_DEFICIENT:
        reason = (
            name == "curve" and prepared.spline.problem
        ) or "every subject of known status has the same prediction"
    elif name == "line":
        remedy = "Firth's fit (rx.recalibrate with firth=True) gives one."
    return Note(code, f"{what}, because {reason}. {remedy}")
