"""The notes of an assessment by pseudo-values: what they ignore, and whether the weighted estimator agrees."""

from dataclasses import replace

from recalibrax.core.pseudo import Link
from recalibrax.host.assessment.measured import Measured
from recalibrax.host.assessment.paired import paired_jackknife
from recalibrax.host.assessment.pseudo import measure_by_pseudo_values
from recalibrax.host.assessment.transition import PreparedTransition, lay_out
from recalibrax.host.assessment.weighted import measure
from recalibrax.host.base.display import number
from recalibrax.host.base.errors import Note
from recalibrax.host.data.outcome import weigh
from recalibrax.host.data.reweigh import SIGNIFICANT

_CHECKED = ("slope", "calibration_in_the_large")
_THEIR_FITS = ("large", "line")
_ROUNDING = 1e-6


def pseudo_notes(prepared: PreparedTransition, measured: Measured, link: Link) -> list[Note]:
    notes = []
    outcome = prepared.outcome
    plan = outcome.subjects.censoring
    if plan.covariates is not None or plan.known_weights is not None:
        message = (
            "Pseudo-values use only the censoring strata, not Cox covariates or supplied weights. If censoring "
            "depends on more, use the weighted estimator."
        )
        notes.append(Note("pseudo_ignores_censoring_model", message))
        strata_alone = replace(plan, covariates=None, known_weights=None)
        outcome = weigh(replace(outcome.subjects, censoring=strata_alone))

    # The two estimators are comparable only on one scale, and under one censoring model.
    if link != "logit" or outcome is not prepared.outcome:
        prepared = lay_out(prepared.predictions, outcome)
        measured = measure_by_pseudo_values(prepared, "logit", _THEIR_FITS)
    return notes + _disagreements(prepared, measured)


def _disagreements(prepared: PreparedTransition, pseudo: Measured) -> list[Note]:
    """Judged by the jackknife of the difference from the weighted estimates."""
    weighted = measure(prepared, _THEIR_FITS)
    uncertainty = paired_jackknife([pseudo, weighted], _CHECKED).uncertainty(prepared.outcome)
    notes = []
    for name, margin in zip(_CHECKED, uncertainty.margin(1 - SIGNIFICANT), strict=True):
        ours, theirs = pseudo.value(name), weighted.value(name)
        if abs(ours - theirs) > margin + _ROUNDING:
            message = (
                f"On the logit scale, pseudo-values give a {name.replace('_', '-')} of {number(ours)} "
                f"and Kaplan-Meier weights {number(theirs)}, further apart than chance explains. Either censoring "
                "depends on the risk, or the line does not fit: compare the curves, and try censoring strata."
            )
            notes.append(Note("estimators_disagree", message))
    return notes
