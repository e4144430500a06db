"""Recalibration as pure JAX functions, for `jit`, `vmap`, `grad`, `jvp` and `hessian`.

They follow the dtype of their first array. A wrong shape or option raises `rx.InputError` while tracing; a wrong value,
or a fit that does not exist, gives NaN in its own lane only.
"""

from recalibrax.core.recalibration import Coefficients, Recalibration
from recalibrax.core.simulate import DrawnCohort, competing_risks, illness_death
from recalibrax.core.status import Status
from recalibrax.host.tools.functional import (
    calibration_penalty,
    category_at,
    cox_weights,
    influence,
    kaplan_meier_weights,
    loglik,
    predict,
    recalibrate,
    standard_errors,
)

__all__ = [
    "Coefficients",
    "DrawnCohort",
    "Recalibration",
    "Status",
    "calibration_penalty",
    "category_at",
    "competing_risks",
    "cox_weights",
    "illness_death",
    "influence",
    "kaplan_meier_weights",
    "loglik",
    "predict",
    "recalibrate",
    "standard_errors",
]
