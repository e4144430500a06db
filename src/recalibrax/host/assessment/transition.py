"""One transition laid out on a cohort, and the fits that its assessment is made of."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recalibrax.core.assessment import TransitionArrays
from recalibrax.core.estimate import Fitted, hold
from recalibrax.core.measures import Ranked
from recalibrax.core.statistics import Parameters
from recalibrax.core.status import Status
from recalibrax.host.assessment.spline import FREE, IDEAL, Spline, to_link, weighted_quantiles
from recalibrax.host.base.columns import Label
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.runtime import HoldsDeviceArrays, in_float64, put
from recalibrax.host.data.coding import rest_of
from recalibrax.host.data.cohort_summary import CohortSummary, describe_cohort
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Coding, Predictions
from recalibrax.host.model.design import maximum_likelihood
from recalibrax.host.model.inference import Jackknife, jackknife

_TYPICAL_SUBJECTS = 101


class Part(NamedTuple):
    """One of the fits named in `spline.FREE`. The values and the jackknife cover its free parameters."""

    values: np.ndarray
    jackknife: Jackknife
    fitted: Fitted
    parameters: Parameters


@dataclass(frozen=True, eq=False)
class PreparedTransition(HoldsDeviceArrays):
    predictions: Predictions
    outcome: Outcome
    cohort: CohortSummary
    x: np.ndarray  # the predictions on the link scale, with the centre at a structural zero
    spline: Spline
    typical: np.ndarray  # see `Curve`
    core: TransitionArrays

    @property
    def risks(self) -> np.ndarray:
        return self.predictions.probabilities[1]

    @property
    def event(self) -> Label:
        return self.predictions.coding.categories[1]

    @in_float64()
    def fit(self, name: str) -> Part | Status:
        """The fit, or why there is none."""
        if name == "curve" and self.spline.problem:
            return Status.RANK_DEFICIENT
        model, pinned = hold(self.core.model, put(FREE[name]))
        parameters = Parameters(model, self.core.category, pinned, put(np.zeros(4)), self.core.report)
        fitted = maximum_likelihood(
            parameters.model, parameters.category, self.outcome.row_weights.known, parameters.penalty
        )
        if int(fitted.status) != Status.OK:
            return Status(int(fitted.status))
        values = (IDEAL + np.asarray(self.core.report.matrix) @ np.asarray(fitted.theta))[FREE[name] > 0]
        parameters = parameters._replace(theta=fitted.theta)
        return Part(values, jackknife(parameters, values, self.outcome), fitted, parameters)


@in_float64()
def lay_out(
    predictions: Predictions, outcome: Outcome, link: str = "logit", masked: bool = False
) -> PreparedTransition:
    """`masked` allows for structural zeros even if there are none, so that several transitions have one shape."""
    risks, sampling = predictions.probabilities[1], outcome.subjects.sampling
    x = to_link(risks, link, predictions.probabilities[0])
    order = np.argsort(x).astype(np.int32)
    kept = order[outcome.kept[order]]
    usable = kept[np.isfinite(x[kept])]
    if not len(usable):
        raise InputError(
            f"Every prediction for {predictions.coding.categories[1]!r} is 0 or 1, so there is nothing to assess."
        )
    spline = Spline.for_cohort(
        x[usable], sampling[usable], (outcome.total_weights if link == "logit" else sampling)[usable]
    )
    model, report = spline.model(x, outcome, masked or not np.isfinite(x).all())
    ascending = risks[order]
    rank = np.cumsum(np.append(False, x[order][1:] > x[order][:-1]), dtype=np.int32)
    # Padding points at padding, where every weight is 0.
    ranked = Ranked(
        put(order, outcome.size, outcome.size - 1),
        *(put(each, outcome.size) for each in (ascending, predictions.category[order], rank)),
    )
    quantiles = weighted_quantiles(
        risks[kept], sampling[kept], (np.arange(_TYPICAL_SUBJECTS) + 0.5) / _TYPICAL_SUBJECTS
    )
    x = np.where(np.isfinite(x), x, spline.centre)
    core = TransitionArrays(model, put(predictions.category, outcome.size), report, ranked)
    typical = np.concatenate([risks[usable[:1]], quantiles, risks[usable[-1:]]])
    return PreparedTransition(
        predictions, outcome, describe_cohort(predictions, x[None], outcome), x, spline, typical, core
    )


def each_category(predictions: Predictions) -> dict[Label, Predictions]:
    """Each category against the rest, in the order of the columns. One column is its own only entry."""
    coding = predictions.coding
    if coding.single:
        return {coding.categories[1]: predictions}
    split, sole = {}, (predictions.probabilities > 0).sum(0) == 1
    implied = [label for label in coding.categories if label not in coding.listed]
    for label in implied + [label for label in coding.listed if label in coding.categories]:
        code = coding.categories.index(label)
        single = Coding(
            (rest_of(label), label),
            single=True,
            structural=(label,) if label in coding.structural else (),
            floor=coding.floor,
        )
        # Only a category that is a row's sole possibility is certain; any other 1 is rounding.
        risk = np.where(
            sole, predictions.probabilities[code], predictions.probabilities[code].clip(max=np.nextafter(1, 0))
        )
        split[label] = Predictions(
            single,
            np.stack([predictions.rest(code), risk]),
            (predictions.category == code).astype(np.int32),
            predictions.notes,
        )
    return split
