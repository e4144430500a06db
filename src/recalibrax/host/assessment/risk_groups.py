"""Observed risk in groups of predicted risk."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recalibrax.host.assessment.bins import MAX_BINS, binned_ratios
from recalibrax.host.assessment.links import uncertain
from recalibrax.host.assessment.quantiles import weighted_quantiles
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.checks import check_count
from recalibrax.host.base.display import Readable, data_frame, number, percent, span, text_table
from recalibrax.host.base.estimates import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class RiskGroups(Readable):
    """Predicted and observed risk in groups of about equal size, from the lowest predictions to the highest.

    Made by `Assessment.groups`. Under good calibration each interval is likely to hold its group's mean prediction.
    Tied predictions stay together, so there may be fewer groups than were asked for.

    Attributes:
        predicted: The mean prediction in each group (groups,).
        subjects: The number in each group (groups,), those of unknown status included.
        observed: The weighted share with the event, as an `Estimate` of arrays (groups,). The intervals are
            Wilson's (1927), with an effective size from the jackknife variance.
        level: The confidence level of the intervals.

    Example:
        >>> import recalibrax as rx
        >>> groups = rx.assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80).groups()
        >>> groups.predicted.round(2).tolist(), groups.observed.value.round(2).tolist()
        ([0.1, 0.3], [0.08, 0.2])
    """

    predicted: np.ndarray
    subjects: np.ndarray
    observed: Estimate
    level: float

    def to_frame(self) -> Any:
        """A pandas frame with a row for each group: predicted, subjects, value, se, lower, upper."""
        return data_frame({"predicted": self.predicted, "subjects": self.subjects, **self.observed._asdict()})

    def summary(self) -> str:
        """The table that is printed."""
        observed = self.observed
        columns = zip(self.predicted, self.subjects, observed.value, observed.lower, observed.upper, strict=True)
        rows = [
            [number(predicted), f"{count:,}", number(value), span(lower, upper)]
            for predicted, count, value, lower, upper in columns
        ]
        return text_table(["predicted", "subjects", "observed", f"{percent(self.level)} interval"], rows)


def risk_groups(prepared: PreparedTransition, count: int, level: float) -> RiskGroups:
    count = check_count("count", count, 1, MAX_BINS)
    outcome = prepared.outcome
    group = _group_of_row(prepared, count)
    used = np.unique(group[outcome.kept])
    member = np.eye(count)[used, :, None]
    observed, uncertainty = binned_ratios(prepared, group, member * [0, 1], member * [1, 1])

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, count)[used]

    variance = np.diag(uncertainty.interval_covariance)
    with np.errstate(divide="ignore", invalid="ignore"):
        # A share of 0 or 1 has no variance to take a size from, so Kish's stands in.
        kish = totals(outcome.total_weights) ** 2 / totals(outcome.total_weights**2)
        size = np.where(uncertain(observed) & (variance > 0), observed * (1 - observed) / variance, kish)
        lower, upper = _wilson(observed, size, uncertainty.multiplier(level))
    sampling = outcome.subjects.sampling
    return RiskGroups(
        predicted=totals(sampling * prepared.risks) / totals(sampling),
        subjects=totals(outcome.kept).astype(int),
        observed=Estimate(observed, uncertainty.se, lower, upper),
        level=level,
    )


def _group_of_row(prepared: PreparedTransition, count: int) -> np.ndarray:
    outcome = prepared.outcome
    order = np.asarray(prepared.core.ranked.order)[: outcome.n]
    kept = order[outcome.kept[order]]
    edges = weighted_quantiles(prepared.risks[kept], outcome.subjects.sampling[kept], np.arange(1, count) / count)
    return np.searchsorted(edges, prepared.risks)


def _wilson(observed: np.ndarray, size: np.ndarray, multiplier: float) -> np.ndarray:
    pull = multiplier**2 / size  # toward a half
    margin = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
    return ((observed + pull / 2 + np.outer([-1, 1], margin)) / (1 + pull)).clip(0, 1)
