"""The report's names for things, and its way of writing numbers."""

import math
from collections.abc import Collection

from recalibrax.app.naming import category
from recalibrax.core.forms import FORMS
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.tools.cross_validate_result import NO_UPDATE, POSTERIOR, SEPARATE, SHRUNK

_MEASURE_TITLES = {  # in the report's order
    "slope": "Calibration slope",
    "intercept": "Intercept, with that slope",
    "calibration_in_the_large": "Calibration-in-the-large",
    "observed_expected": "Observed / expected",
    "ici": "Mean distance (ICI)",
    "e50": "Median distance (E50)",
    "e90": "90th percentile (E90)",
    "emax": "Largest distance (Emax)",
    "auc": "AUC",
    "brier": "Brier score",
    "ipa": "Scaled Brier score (IPA)",
}
IDEALS = {
    **dict.fromkeys(["slope", "observed_expected"], "1"),
    **dict.fromkeys(["intercept", "calibration_in_the_large", "ici", "e50", "e90", "emax"], "0"),
}
LOSSES = {"log_loss": "Log loss", "brier": "Brier score"}
_CANDIDATES = {  # those of a cross-validation that are not forms
    NO_UPDATE: "no update",
    SHRUNK: "shrunken update",
    SEPARATE: "separate fits, renormalised",
    POSTERIOR: "posterior",
}


def measure_title(name: str) -> str:
    """A measure that has no title here goes by its name."""
    return _MEASURE_TITLES.get(name, capital(name.replace("_", " ")))


def in_report_order(measures: Collection[str]) -> list[str]:
    """Those that have no title come last."""
    return [name for name in dict.fromkeys([*_MEASURE_TITLES, *measures]) if name in measures]


def risk_of(assessment: Assessment) -> str:
    """Staying well is not a risk."""
    return f"{'Chance' if assessment.target.kind == 'state_occupied' else 'Risk'} of {category(assessment.event)}"


def candidate(name: str, destinations: int) -> str:
    """A form of update, or another entry in the cross-validation."""
    return FORMS[name].title(destinations) if name in FORMS else _CANDIDATES[name]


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
