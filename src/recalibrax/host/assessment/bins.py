"""Observed risk in groups of predicted risk, and net benefit over thresholds."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recalibrax.core.means import BinnedRatios
from recalibrax.host.assessment.spline import weighted_quantiles
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.checks import check_count
from recalibrax.host.base.columns import Column, ColumnReader
from recalibrax.host.base.display import Readable, data_frame, number, percent, span, text_table
from recalibrax.host.base.errors import InputError, refuse_rows
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.runtime import in_float64, put, round_up
from recalibrax.host.model.inference import Uncertainty, estimate_with_jackknife

MAX_BINS = 200


@dataclass(frozen=True, eq=False, repr=False)
class RiskGroups(Readable):
    """Groups of about equal size in order of predicted risk. Tied predictions stay together, so there may be fewer
    than asked.
    """

    predicted: np.ndarray  # the mean in each group
    subjects: np.ndarray
    observed: Estimate
    level: float

    def to_frame(self) -> Any:
        return data_frame({"predicted": self.predicted, "subjects": self.subjects, **self.observed._asdict()})

    def summary(self) -> str:
        columns = zip(self.predicted, self.subjects, *self.observed, strict=True)
        rows = [
            [number(predicted), f"{count:,}", number(value), span(*ends)]
            for predicted, count, value, _, *ends in columns
        ]
        return text_table(["predicted", "subjects", "observed", f"{percent(self.level)} interval"], rows)


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefit(Readable):
    """True positives less weighted false positives, per subject, from treating at or above each threshold (Vickers
    and Elkin 2006).
    """

    thresholds: np.ndarray
    model: Estimate
    treat_all: Estimate
    level: float

    def to_frame(self) -> Any:
        strategies = {"model": self.model, "treat all": self.treat_all}
        return data_frame(
            [
                {"strategy": name, "threshold": threshold, **Estimate(*row)._asdict()}
                for name, estimate in strategies.items()
                for threshold, *row in zip(self.thresholds, *estimate, strict=True)
            ]
        )

    def summary(self) -> str:
        columns = zip(self.thresholds, self.treat_all.value, *self.model, strict=True)
        rows = [
            [number(threshold), number(value), span(*ends), number(everyone)]
            for threshold, everyone, value, _, *ends in columns
        ]
        return text_table(["threshold", "net benefit", f"{percent(self.level)} interval", "treat all"], rows)


def risk_groups(prepared: PreparedTransition, count: int, level: float) -> RiskGroups:
    """Wilson intervals, with the effective size of each group taken from its jackknife variance."""
    outcome, risks, sampling = prepared.outcome, prepared.risks, prepared.outcome.subjects.sampling
    count, order = check_count("count", count, 1, MAX_BINS), np.asarray(prepared.core.ranked.order)[: outcome.n]
    order = order[outcome.kept[order]]
    group = np.searchsorted(weighted_quantiles(risks[order], sampling[order], np.arange(1, count) / count), risks)
    used = np.unique(group[outcome.kept])
    member = np.eye(count)[used]
    observed, uncertainty = _ratios(prepared, group, np.kron(member, [0, 1]), np.kron(member, [1, 1]))

    def totals(values: np.ndarray) -> np.ndarray:
        return np.bincount(group, values, count)[used]

    with np.errstate(divide="ignore", invalid="ignore"):
        kish = totals(outcome.total_weights) ** 2 / totals(outcome.total_weights**2)
        variance = np.diag(uncertainty.interval_covariance)
        size = np.where((observed > 0) & (observed < 1) & (variance > 0), observed * (1 - observed) / variance, kish)
        share = uncertainty.multiplier(level) ** 2 / size
    margin = np.sqrt(share * observed * (1 - observed) + share**2 / 4)
    ends = ((observed + share / 2 + np.outer([-1, 1], margin)) / (1 + share)).clip(0, 1)
    return RiskGroups(
        totals(sampling * risks) / totals(sampling),
        totals(outcome.kept).astype(int),
        Estimate(observed, uncertainty.se, *ends),
        level,
    )


def net_benefit(prepared: PreparedTransition, thresholds: Column, level: float) -> NetBenefit:
    if thresholds is None:
        thresholds = np.linspace(0, min(prepared.typical[-3], 0.95), 41)[1:]
    thresholds = ColumnReader().numbers("thresholds", np.atleast_1d(thresholds))
    refuse_rows(
        (thresholds < 0) | (thresholds >= 1), "`thresholds` must be risks from 0 up to 1, but are not in <rows>."
    )
    if len(thresholds) > MAX_BINS:
        raise InputError(f"`thresholds` has {len(thresholds):,} values, and the limit is {MAX_BINS}.")
    edges, odds = np.unique(thresholds), thresholds / (1 - thresholds)
    treated = np.arange(len(edges) + 1) > np.searchsorted(edges, thresholds[:, None])
    gains = (treated[:, :, None] * np.column_stack([-odds, np.ones_like(odds)])[:, None, :]).reshape(len(odds), -1)
    numerators = np.vstack([gains, np.tile([0.0, 1.0], len(edges) + 1)])
    values, uncertainty = _ratios(
        prepared, np.searchsorted(edges, prepared.risks, "right"), numerators, np.ones_like(numerators)
    )
    model = uncertainty.select(slice(-1)).estimates(values[:-1], level)
    treat_all = uncertainty.select([-1]).along((1 + odds)[:, None], values[-1] * (1 + odds) - odds, level)
    return NetBenefit(thresholds, model, treat_all, level)


@in_float64()
def _ratios(
    prepared: PreparedTransition, group: np.ndarray, numerators: np.ndarray, denominators: np.ndarray
) -> tuple[np.ndarray, Uncertainty]:
    """The columns alternate between each group's non-events and events."""
    outcome, width = prepared.outcome, round_up(numerators.shape[1], 32)
    bins = put((2 * group + prepared.predictions.category).astype(np.int32), outcome.size)
    values, jackknife = estimate_with_jackknife(
        BinnedRatios(bins, put(numerators, width), put(denominators, width)), outcome
    )
    return values, jackknife.uncertainty(outcome)
