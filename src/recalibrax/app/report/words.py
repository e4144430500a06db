"""The report's names for things, and its way of writing numbers."""

import math

from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import Label
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.target import NONE

MEASURES = {  # the name, and the ideal value if there is one
    "slope": ("Calibration slope", "1"),
    "intercept": ("Intercept, with that slope", "0"),
    "calibration_in_the_large": ("Calibration-in-the-large", "0"),
    "observed_expected": ("Observed / expected", "1"),
    "ici": ("Mean distance (ICI)", "0"),
    "e50": ("Median distance (E50)", "0"),
    "e90": ("90th percentile (E90)", "0"),
    "emax": ("Largest distance (Emax)", "0"),
    "auc": ("AUC", ""),
    "brier": ("Brier score", ""),
    "ipa": ("Scaled Brier score (IPA)", ""),
}
LOSSES = {"log_loss": "Log loss", "brier": "Brier score"}


def category(label: Label) -> str:
    """A bare 1 or True would not read as the name of an outcome."""
    if label == NONE:
        return "no transition"
    return label if isinstance(label, str) else f"outcome {label}"


def risk_of(assessment: Assessment) -> str:
    """Staying well is not a risk."""
    return f"{'Chance' if assessment.target.kind == 'state_occupied' else 'Risk'} of {category(assessment.event)}"


def candidate(name: str, destinations: int) -> str:
    """A form of update, or another entry in the cross-validation."""
    if name == "full" and destinations == 1:
        return "intercept and slope"
    return {
        "none": "no update",
        "intercept": "intercepts only" if destinations > 1 else "intercept only",
        "shrunk": "shrunken update",
        "separate": "separate fits, renormalised",
        "posterior": "posterior",
    }.get(name, f"{name} form")


def scored_as(form: str, destinations: int) -> str:
    """With one destination, the three forms that have a slope are one model."""
    return "full" if destinations == 1 and form != "intercept" else form


def with_interval(estimate: Estimate) -> str:
    missing = all(map(math.isnan, (estimate.value, estimate.lower, estimate.upper)))
    return "n/a" if missing else str(estimate)


def change(estimate: Estimate) -> str:
    return f"{_signed(estimate.value)} ({_signed(estimate.lower)} to {_signed(estimate.upper)})"


def _signed(value: float) -> str:
    return "n/a" if math.isnan(value) else f"{value:+.4f}"


def capital(text: str) -> str:
    return text[:1].upper() + text[1:]


def in_a_series(items: list[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
