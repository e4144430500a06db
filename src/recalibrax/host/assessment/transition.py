"""One transition laid out on a cohort."""

from dataclasses import dataclass

import numpy as np
from jax import Array

from recalibrax.core.assessment import TransitionArrays
from recalibrax.core.measures import Ranked
from recalibrax.core.pseudo import Link
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.assessment.links import to_link
from recalibrax.host.assessment.quantiles import weighted_quantiles
from recalibrax.host.assessment.spline import FREE, Spline
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.runtime import HoldsDeviceArrays, compiled, in_float64, put
from recalibrax.host.data.coding import rest_of
from recalibrax.host.data.cohort_summary import CohortSummary, describe_cohort
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Coding, Predictions

# The categories of one transition.
REST = 0
EVENT = 1

_TYPICAL_SUBJECTS = 101
_TYPICAL_SHARES = (np.arange(_TYPICAL_SUBJECTS) + 0.5) / _TYPICAL_SUBJECTS

_reported = compiled(ReportedScale.__call__)


@dataclass(frozen=True, eq=False)
class PreparedTransition(HoldsDeviceArrays):
    """What every estimator needs of one transition, before anything is fitted."""

    predictions: Predictions
    outcome: Outcome
    cohort: CohortSummary
    x: np.ndarray  # the predictions on the link scale, with the centre at a structural zero
    spline: Spline
    typical: np.ndarray  # the smallest risk that is no structural zero, evenly spaced quantiles, and the largest
    core: TransitionArrays

    @property
    def risks(self) -> np.ndarray:
        return self.predictions.probabilities[EVENT]

    @property
    def event(self) -> Label:
        return self.predictions.coding.categories[EVENT]

    @property
    def quantiles(self) -> np.ndarray:
        """The `typical` risks without the two extremes."""
        return self.typical[1:-1]

    @property
    def rarest(self) -> int:
        """The number of subjects with the event, or of those without it if they are fewer."""
        return min(self.cohort.counts)

    @in_float64()
    def coefficients(self, fit: str, theta: Array) -> np.ndarray:
        """Those that one of the fits in `FREE` frees, as they are reported."""
        return np.asarray(_reported(self.core.report, theta))[FREE[fit] > 0]


@in_float64()
def lay_out(
    predictions: Predictions, outcome: Outcome, link: Link = "logit", masked: bool = False
) -> PreparedTransition:
    """`masked` allows for structural zeros even if there are none, so that several transitions have one shape."""
    if all_certain(predictions, outcome):
        event = predictions.coding.categories[EVENT]
        raise InputError(f"Every prediction for {event!r} is 0 or 1, so there is nothing to assess.")
    risks = predictions.probabilities[EVENT]
    sampling = outcome.subjects.sampling
    x = to_link(risks, link, predictions.probabilities[REST])
    finite = np.isfinite(x)

    order = np.argsort(x).astype(np.int32)
    kept = order[outcome.kept[order]]
    usable = kept[finite[kept]]
    fit_weights = outcome.total_weights if link == "logit" else sampling
    spline = Spline.for_cohort(x[usable], sampling[usable], fit_weights[usable])
    model, report = spline.model(x, outcome, masked or not finite.all())
    ranked = _ranked(predictions, x, order, outcome.size)
    core = TransitionArrays(model, put(predictions.category, outcome.size), report, ranked)

    quantiles = weighted_quantiles(risks[kept], sampling[kept], _TYPICAL_SHARES)
    typical = np.array([risks[usable[0]], *quantiles, risks[usable[-1]]])
    x = np.where(finite, x, spline.centre)
    cohort = describe_cohort(predictions, x[None], outcome)
    return PreparedTransition(predictions, outcome, cohort, x, spline, typical, core)


def in_doubt(single: Predictions) -> np.ndarray:
    """False for the rows whose outcome a structural zero settles."""
    return single.probabilities.min(0) > 0


def all_certain(single: Predictions, outcome: Outcome) -> bool:
    """Whether structural zeros settle every subject's outcome for this one transition."""
    return not (in_doubt(single) & outcome.kept).any()


def each_category(predictions: Predictions) -> dict[Label, Predictions]:
    """Each category against the rest, in the order of the columns. One column is its own only entry."""
    coding = predictions.coding
    if coding.single:
        return {coding.categories[EVENT]: predictions}
    implied = [label for label in coding.categories if label not in coding.listed]
    listed = [label for label in coding.listed if label in coding.categories]
    one_possibility = (predictions.probabilities > 0).sum(0) == 1
    return {label: _against_the_rest(predictions, label, one_possibility) for label in implied + listed}


def _against_the_rest(predictions: Predictions, label: Label, one_possibility: np.ndarray) -> Predictions:
    coding = predictions.coding
    code = coding.categories.index(label)
    structural = (label,) if label in coding.structural else ()
    # Only a category that is a row's sole possibility is certain; any other 1 is rounding.
    risk = predictions.probabilities[code]
    risk = np.where(one_possibility, risk, risk.clip(max=np.nextafter(1, 0)))
    return Predictions(
        Coding((rest_of(label), label), single=True, structural=structural, floor=coding.floor),
        np.stack([predictions.rest(code), risk]),
        (predictions.category == code).astype(np.int32),
        predictions.notes,
    )


def _ranked(predictions: Predictions, x: np.ndarray, order: np.ndarray, size: int) -> Ranked:
    ascending = x[order]
    rises = np.append(False, ascending[1:] > ascending[:-1])
    return Ranked(
        order=put(order, size, fill=size - 1),  # padding points at padding, where every weight is 0
        risk=put(predictions.probabilities[EVENT][order], size),
        event=put(predictions.category[order], size),
        rank=put(np.cumsum(rises, dtype=np.int32), size),
    )
