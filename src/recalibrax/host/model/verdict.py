"""Plain sentences on calibration, which claim no more than the data show."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from recalibrax.host.base.display import percent, share, span
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.outcome import DEPENDENT_CENSORING, Outcome
from recalibrax.host.model.layout import Layout
from recalibrax.host.model.uncertainty import Uncertainty

CLOSE_ODDS_RATIO = 1.25
LOW_AND_HIGH = 0.1, 0.9  # the quantiles of predicted risk at which a spread is shown

FaultName = Literal["level", "spread", "shape"]
RiskCurve = Callable[[np.ndarray], np.ndarray]  # from predicted to observed risks


class Fault(NamedTuple):
    name: FaultName
    size: float  # the mean absolute change in risk that repairing it would make
    sentence: str


def level_fault(size: float, predicted: float, observed: float) -> Fault:
    direction = "high" if predicted > observed else "low"
    said, seen = shares_apart(predicted, observed)
    sentence = f"The level is off: the risks are too {direction} on average, with {said} predicted and {seen} observed."
    return Fault("level", size, sentence)


def spread_fault(size: float, slope: Estimate, level: float, risks: np.ndarray, curve: RiskCurve) -> Fault:
    """It is shown at a low and a high predicted risk."""
    if slope.upper < 0:
        what = "run backwards, with higher predictions going with lower risk"
    elif slope.value > 1:
        what = "are too compressed"
    else:
        what = "are too extreme" + (", and may not rank subjects at all" if slope.lower <= 0 else "")
    interval = f"slope {slope.value:.2f}, {percent(level)} interval {span(slope.lower, slope.upper)}"
    return Fault("spread", size, f"The spread is off: the predictions {what} ({interval}). {_examples(risks, curve)}")


def shape_fault(size: float, risks: np.ndarray, curve: RiskCurve) -> Fault:
    what = "The shape is off: the calibration curve bends, which no change of level or slope can repair."
    return Fault("shape", size, f"{what} {_examples(risks, curve)}")


def largest_first(faults: Iterable[Fault]) -> tuple[Fault, ...]:
    return tuple(sorted(faults, key=lambda fault: -fault.size))


def conclusion(sentences: Sequence[str], level: float, bound: float | None, *, level_only: bool = False) -> str:
    """From the `sentences` on what was found, and the `shift_bound`. With `level_only`, no slope was fitted."""
    close = bound is not None and bound < math.log(CLOSE_ODDS_RATIO)
    typically = f"an update would typically change the odds by less than {CLOSE_ODDS_RATIO - 1:.0%}"
    if sentences:
        found = " ".join(sentences)
        return f"{found} Even so, {typically}." if close else found
    if close:
        scope = "on average" if level_only else "under this model"
        return f"The predictions are close to ideal {scope}: with {percent(level)} confidence, {typically}."
    return (
        f"These data cannot tell whether the predictions need updating: at the {percent(level)} level they "
        "allow both no change and a change that would matter."
    )


def with_caveat(verdict: str, notes: Iterable[Note]) -> str:
    """No verdict may be quoted without the evidence against its censoring model."""
    if not any(note.code == DEPENDENT_CENSORING for note in notes):
        return verdict
    return f"{verdict} This may be biased: censoring depends on the predicted risk, which the censoring model ignores."


def held_out_effect(change: Estimate) -> str:
    """Completes "the update ...", from its held-out change in log loss."""
    direction = "better" if change.value < 0 else "worse"
    if change.upper < 0 or change.lower > 0:
        return f"predicted clearly {direction} than no update"
    return f"predicted {direction} than no update, though by no more than chance could explain"


def shares_apart(first: float, second: float) -> tuple[str, str]:
    """Two risks, with the digits that it takes to tell them apart."""
    if share(first) != share(second):
        return share(first), share(second)
    return f"{100 * first:.4g}%", f"{100 * second:.4g}%"


def _examples(risks: np.ndarray, curve: RiskCurve) -> str:
    risks = np.unique(risks)
    first, *others = ((share(said), share(seen)) for said, seen in zip(risks, curve(risks), strict=True))
    clauses = [f"Where {first[0]} is predicted, about {first[1]} is observed"]
    return "; ".join(clauses + [f"where {said}, about {seen}" for said, seen in others]) + "."


def shift_bound(
    layout: Layout, values: np.ndarray, uncertainty: Uncertainty, level: float, log_ratios: np.ndarray, outcome: Outcome
) -> float | None:
    """Over destinations, the largest root-mean-square change in log odds plus its margin of error."""
    features = layout.features(log_ratios)
    sampling = outcome.subjects.sampling
    moments = (features * sampling) @ features.T / sampling.sum()
    change = layout.basis @ (values - layout.ideal)
    squared = (change @ moments * change).sum(1)
    variance = (moments @ layout.basis * (layout.basis @ uncertainty.interval_covariance)).sum((1, 2))
    bound = float((np.sqrt(squared.clip(0)) + uncertainty.multiplier(level) * np.sqrt(variance.clip(0))).max())
    return None if np.isnan(bound) else bound
