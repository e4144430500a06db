"""Plots with matplotlib. Each draws on the axes that it is given, or on new ones, and returns them."""

from recalibrax.app.plots.calibration import calibration, decision_curve, panel
from recalibrax.app.plots.cohort import scatter, weights
from recalibrax.app.plots.posterior import forest, predictive_check
from recalibrax.app.plots.research import censoring_sensitivity, influence

__all__ = [
    "calibration",
    "censoring_sensitivity",
    "decision_curve",
    "forest",
    "influence",
    "panel",
    "predictive_check",
    "scatter",
    "weights",
]
