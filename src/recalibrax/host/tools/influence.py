"""Each subject's or cluster's effect on a fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.display import Readable, note_lines, paragraph, text_table
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import MAX_ROWS
from recalibrax.host.base.terms import argument, feature
from recalibrax.host.model.inference import sum_by_cluster
from recalibrax.host.model.layout import Layout
from recalibrax.host.update.fit import Fit

if TYPE_CHECKING:
    import pandas as pd

_DOMINANT = 0.5  # of an estimate's variance
_COLLINEAR = 1e-12  # an eigenvalue, relative to the largest


@dataclass(frozen=True, eq=False, repr=False)
class Influence(Readable):
    """Each subject's or cluster's effect on a fit, from `influence`.

    `result["slope"]` and `result["intercept"]` arrange the `values` as the fit does, with the units first.

    Attributes:
        layout: How the free parameters make up the intercept and the slope.
        unit: "subject" or "cluster".
        ids: The clusters' labels, else the pandas index of the outcome's columns, else row numbers from 0.
        values: d estimate / d case weight (units, parameters): about what an estimate loses without that unit.
        se: The fit's standard errors (parameters,).
        censoring_notes: What to know about the censoring model. `notes` includes them.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> effects = rx.influence(fit)
        >>> effects.values.shape
        (748, 2)
        >>> [row] = effects.most(1, by="slope")
        >>> print(f"{effects.share[row]:.0%} of the variance")
        4% of the variance
    """

    layout: Layout
    unit: str
    ids: np.ndarray
    values: np.ndarray
    se: np.ndarray
    censoring_notes: tuple[Note, ...]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the columns of `values`."""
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
        """The `censoring_notes`, and one more if a single unit makes over half of an estimate's variance."""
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
        """The most influential units.

        Args:
            count: How many to give.
            by: One of the `parameters`, to rank by the size of the effect on it. None ranks by `share`.

        Returns:
            Their positions in `ids` and `values`, the most influential first.
        """
        check_choice("by", by, (None, *self.parameters))
        size = self.share if by is None else np.abs(self.values[:, self.parameters.index(by)])
        return np.argsort(-size, kind="stable")[: check_count("count", count, 1, MAX_ROWS)]

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each unit and parameter, and its influence, plain and standardised."""
        import pandas as pd

        units, count = self.values.shape
        keys = {self.unit: np.repeat(self.ids, count), "parameter": self.parameters * units}
        return pd.DataFrame(keys | {"influence": self.values.ravel(), "standardised": self.standardised.ravel()})

    def summary(self) -> str:
        """The ten most influential units, as the text that printing shows."""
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
    """The effect of each subject, or of each cluster, on each estimate of a fit.

    It is the derivative of the estimate with respect to the unit's case weight: to first order, what the estimate
    would lose without that unit. Someone censored has no outcome, but still has an effect through the censoring
    weights.

    Args:
        fit: A `Fit` from `recalibrate`. A loaded one has no subjects, and is refused.
        by_cluster: Whether to sum within the outcome's clusters, if it has any.

    Returns:
        An `Influence`. Over subjects, or over clusters if there are any, the squares sum to the fit's variances.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> effects = rx.influence(fit)["slope"]
        >>> print(f"{(effects**2).sum() ** 0.5:.3f} {fit.slope_se:.3f}")
        0.092 0.092
    """
    if not isinstance(fit, Fit):
        raise InputError(f"{argument('fit')} must come from {feature('recalibrate')}, not be a {type(fit).__name__}.")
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
