"""Each subject's or cluster's effect on a fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.display import Readable, note_lines, paragraph, text_table
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import MAX_ROWS
from recalibrax.host.model.inference import sum_by_cluster
from recalibrax.host.model.layout import Layout
from recalibrax.host.update.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_DOMINANT = 0.5  # of an estimate's variance
_COLLINEAR = 1e-12  # an eigenvalue, relative to the largest


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Readable):
    """`values` (units, parameters) holds d estimate / d case weight: about what an estimate loses without that unit.

    `result["slope"]` and `result["intercept"]` arrange them as the fit does, units first. `ids` are the clusters'
    labels, else the pandas index of the outcome's columns, else row numbers from 0.
    """

    layout: Layout
    unit: str  # "subject" or "cluster"
    ids: np.ndarray
    values: np.ndarray
    se: np.ndarray  # the fit's
    censoring_notes: tuple[Note, ...]

    @property
    def parameters(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def standardised(self) -> np.ndarray:
        """`values` in standard errors."""
        return np.divide(self.values, self.se, out=np.zeros_like(self.values), where=self.se > 0)

    @property
    def share(self) -> np.ndarray:
        """Each unit's share of the joint variance of the estimates: Cook's distance, scaled to sum to 1."""
        standardised = self.standardised
        inverse = np.linalg.pinv(standardised.T @ standardised, _COLLINEAR, hermitian=True)
        distance = (standardised @ inverse * standardised).sum(1)
        return distance / (distance.sum() or 1)

    @property
    def notes(self) -> tuple[Note, ...]:
        shares = self.standardised**2
        row, column = np.unravel_index(shares.argmax(), shares.shape)
        if shares[row, column] <= _DOMINANT:
            return self.censoring_notes
        message = (
            f"The {self.unit} {self.ids[row]} accounts for {shares[row, column]:.0%} of the variance of "
            f"{self.parameters[column]}. Check its data, and refit without it: so large an effect is not linear."
        )
        return (*self.censoring_notes, Note("dominant_unit", message))

    def __getitem__(self, name: str) -> np.ndarray:
        return np.array(self.layout.arrange(name, self.values, spread=True))

    def most(self, count: int = 10, by: str | None = None) -> np.ndarray:
        """The positions of the most influential units, by `share` or by their effect on the parameter named."""
        check_choice("by", by, (None, *self.parameters))
        size = self.share if by is None else np.abs(self.values[:, self.parameters.index(by)])
        return np.argsort(-size, kind="stable")[: check_count("count", count, 1, MAX_ROWS)]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each unit and parameter."""
        import pandas as pd

        units, count = self.values.shape
        keys = {self.unit: np.repeat(self.ids, count), "parameter": self.parameters * units}
        return pd.DataFrame(keys | {"influence": self.values.ravel(), "standardised": self.standardised.ravel()})

    def summary(self) -> str:
        share = self.share
        standardised = self.standardised
        rows = []
        for row in self.most():
            column = np.abs(standardised[row]).argmax()
            effect = f"{-self.values[row, column]:+.4f}", f"{-standardised[row, column]:+.2f}"
            rows.append([str(self.ids[row]), f"{share[row]:.1%}", self.parameters[column], *effect])
        header = [self.unit, "share of variance", "largest effect on", "change if left out", "in standard errors"]
        title = f"The most influential of {len(self.ids):,} {self.unit}s, to first order, the censoring model included"
        return "\n".join([paragraph(title), text_table(header, rows), *note_lines(self.notes)])


def influence(fit: Fit, *, by_cluster: bool = True) -> Influence:
    """The effect of each subject, or each cluster if the outcome has them, on each estimate of `fit`.

    Someone censored has no outcome, but still has an effect through the censoring weights. Over subjects, or over
    clusters if there are any, the squares sum to the fit's variances. `by_cluster=False` gives subjects regardless.
    """
    if not isinstance(fit, Fit):
        raise InputError(f"`fit` must come from rx.recalibrate, not be a {type(fit).__name__}.")
    check_choice("by_cluster", by_cluster, (False, True))
    data = fit.require_data("Influence")
    record = fit.record
    outcome = data.outcome
    values = data.jackknife.influence
    if by_cluster and outcome.clusters is not None:
        unit = "cluster"
        ids = np.array(outcome.clusters.levels, object)
        values = sum_by_cluster(values, outcome)
    else:
        unit = "subject"
        index = outcome.subjects.rows.index
        ids = np.arange(outcome.n) if index is None else np.array(index)
    return Influence(record.layout, unit, ids, values.T.copy(), record.uncertainty.se, outcome.censoring_notes)
