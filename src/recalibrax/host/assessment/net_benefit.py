"""Net benefit over thresholds of risk."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from recalibrax.host.assessment.bins import MAX_BINS, binned_ratios
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.columns import Column, ColumnReader
from recalibrax.host.base.display import Readable, data_frame, number, percent, span, text_table
from recalibrax.host.base.errors import InputError, refuse_rows
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.terms import argument
from recalibrax.host.model.inference import Uncertainty

_DEFAULT_THRESHOLDS = 40
_HIGHEST_DEFAULT = 0.95


@dataclass(frozen=True, eq=False, repr=False)
class NetBenefit(Readable):
    """A decision curve (Vickers and Elkin 2006): the gain per subject from treating at or above each threshold.

    Made by `Assessment.net_benefit`. A true positive counts 1 and a false one -t / (1 - t), for the threshold t. The
    predictions are worth acting on where `model` exceeds both `treat_all` and 0, the benefit of treating nobody.

    Attributes:
        thresholds: The risks (m,) at which one would choose to treat.
        model: The net benefit of treating by the predictions, as an `Estimate` of arrays (m,).
        treat_all: That of treating everyone.
        level: The confidence level of the intervals, which are pointwise.

    Example:
        >>> import recalibrax as rx
        >>> assessment = rx.assess([0.1] * 100 + [0.3] * 100, [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80)
        >>> benefit = assessment.net_benefit([0.15])
        >>> benefit.model.value.round(3).tolist(), benefit.treat_all.value.round(3).tolist()
        ([0.029], [-0.012])
    """

    thresholds: np.ndarray
    model: Estimate
    treat_all: Estimate
    level: float

    def to_frame(self) -> Any:
        """A tidy pandas frame: strategy, threshold, value, se, lower, upper."""
        strategies = {"model": self.model, "treat all": self.treat_all}
        rows = [
            {"strategy": name, "threshold": threshold, **Estimate(*row)._asdict()}
            for name, estimate in strategies.items()
            for threshold, *row in zip(self.thresholds, *estimate, strict=True)
        ]
        return data_frame(rows)

    def summary(self) -> str:
        """The table that is printed."""
        model = self.model
        columns = zip(self.thresholds, model.value, model.lower, model.upper, self.treat_all.value, strict=True)
        rows = [
            [number(threshold), number(value), span(lower, upper), number(treat_all)]
            for threshold, value, lower, upper, treat_all in columns
        ]
        return text_table(["threshold", "net benefit", f"{percent(self.level)} interval", "treat all"], rows)


def net_benefit(prepared: PreparedTransition, thresholds: Column, level: float) -> NetBenefit:
    thresholds = _read_thresholds(_default_thresholds(prepared) if thresholds is None else thresholds)
    odds = thresholds / (1 - thresholds)
    values, uncertainty = _benefits_then_risk(prepared, thresholds, odds)
    model = uncertainty.select(slice(-1)).estimates(values[:-1], level)
    # Treating everyone gains a linear function of the observed risk.
    treat_all = uncertainty.select([-1]).along((1 + odds)[:, None], values[-1] * (1 + odds) - odds, level)
    return NetBenefit(thresholds, model, treat_all, level)


def _benefits_then_risk(
    prepared: PreparedTransition, thresholds: np.ndarray, odds: np.ndarray
) -> tuple[np.ndarray, Uncertainty]:
    """The model's net benefit at each threshold, and last the observed risk."""
    edges = np.unique(thresholds)
    bins = len(edges) + 1
    treated = np.arange(bins) > np.searchsorted(edges, thresholds[:, None])
    gain_if_treated = np.column_stack([-odds, np.ones_like(odds)])
    events = np.broadcast_to([0.0, 1.0], (1, bins, 2))
    numerators = np.concatenate([treated[:, :, None] * gain_if_treated[:, None, :], events])
    bin_of_row = np.searchsorted(edges, prepared.risks, "right")
    return binned_ratios(prepared, bin_of_row, numerators, np.ones_like(numerators))


def _default_thresholds(prepared: PreparedTransition) -> np.ndarray:
    nearly_largest = prepared.quantiles[-2]
    return np.linspace(0, min(nearly_largest, _HIGHEST_DEFAULT), _DEFAULT_THRESHOLDS + 1)[1:]


def _read_thresholds(given: Column) -> np.ndarray:
    thresholds = ColumnReader().numbers("thresholds", np.atleast_1d(given))
    name = argument("thresholds")
    refuse_rows((thresholds < 0) | (thresholds >= 1), f"{name} must be risks from 0 up to 1, but are not in <rows>.")
    if len(thresholds) > MAX_BINS:
        raise InputError(f"{name} has {len(thresholds):,} values, and the limit is {MAX_BINS}.")
    return thresholds
