"""The forms of the recalibration model. Whatever differs between them is asked of a `Form`, never of its name."""

from recalibrax.core.form_name import FormName
from recalibrax.core.forms.base import Form, Parameter, PriorPart, Settings
from recalibrax.core.forms.model import (
    LogRatios,
    build_model,
    centred_model,
    coefficients,
    log_ratios,
    recalibrated,
    uncentre,
)
from recalibrax.core.forms.registry import FORMS, canonical, distinct, linear_names, widest

__all__ = [
    "FORMS",
    "Form",
    "FormName",
    "LogRatios",
    "Parameter",
    "PriorPart",
    "Settings",
    "build_model",
    "canonical",
    "centred_model",
    "coefficients",
    "distinct",
    "linear_names",
    "log_ratios",
    "recalibrated",
    "uncentre",
    "widest",
]
