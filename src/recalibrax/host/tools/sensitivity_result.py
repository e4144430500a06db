"""The result of a sensitivity analysis: the estimates at each factor, and where a conclusion tips."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import Readable, note_lines, number, paragraph, percent, span, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.model.layout import Layout

if TYPE_CHECKING:
    import pandas as pd

Scale = Literal["risk", "odds"]

CONCLUSIONS = {-1: "below ideal", 0: "compatible with ideal", 1: "above ideal"}


class TippingPoint(NamedTuple):
    """Where a conclusion changes, as the censored are taken to differ more from those who stayed.

    Attributes:
        parameter: The name of the parameter.
        factor: The factor at which an end of its interval crosses the ideal value.
        before: The conclusion under independent censoring: "below ideal", "compatible with ideal" or "above ideal".
        after: The conclusion beyond the factor.

    Example:
        >>> print(TippingPoint("slope", 1.8, "below ideal", "compatible with ideal"))
        at a factor of 1.8, slope changes from below ideal to compatible with ideal
    """

    parameter: str
    factor: float
    before: str
    after: str

    def __str__(self) -> str:
        return f"at a factor of {self.factor:.3g}, {self.parameter} changes from {self.before} to {self.after}"


@dataclass(frozen=True, eq=False, repr=False)
class CensoringSensitivity(Readable):
    """A fit under several departures from independent censoring, from `censoring_sensitivity`.

    `result["slope"]` and `result["intercept"]` are estimates with the `factors` on their first axis.

    Attributes:
        layout: How the free parameters make up the intercept and the slope.
        event: The category whose chance was multiplied among the censored.
        scale: Whether its "risk" or its "odds" were multiplied.
        level: The confidence level of the intervals.
        factors: The multipliers (factors,), in increasing order.
        estimates: An `Estimate` of arrays (factors, parameters), with NaN where there is no fit.
        tipping_points: Each parameter's first change of conclusion on either side of 1, the nearest first.
        notes: What to know before relying on the analysis.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> found = rx.censoring_sensitivity(fit, [0.5, 2])
        >>> found.factors.tolist(), found.estimates.value.shape
        ([0.5, 1.0, 2.0], (3, 2))
    """

    layout: Layout
    event: Label
    scale: Scale
    level: float
    factors: np.ndarray
    estimates: Estimate
    tipping_points: tuple[TippingPoint, ...]
    notes: tuple[Note, ...]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names of the columns of `estimates`."""
        return self.layout.names

    @property
    def tipping_point(self) -> TippingPoint | None:
        """The change of conclusion nearest to independent censoring; None if there is none among the factors."""
        return self.tipping_points[0] if self.tipping_points else None

    def __getitem__(self, name: str) -> Estimate:
        parts = self.estimates._asdict().items()
        return Estimate(*(np.array(self.layout.arrange(name, part, spread=field == "se")) for field, part in parts))

    def to_frame(self) -> "pd.DataFrame":
        """A pandas frame with a row for each factor and parameter, and its estimate and conclusion."""
        import pandas as pd

        rows = pd.MultiIndex.from_product([self.factors, self.parameters], names=["factor", "parameter"])
        columns = {field: part.ravel() for field, part in self.estimates._asdict().items()}
        conclusion = pd.Series(sides_of_ideal(self.estimates, self.layout.ideal).ravel(), rows).map(CONCLUSIONS)
        return pd.DataFrame(columns | {"conclusion": conclusion}, rows).reset_index()

    def summary(self) -> str:
        """The estimates at a few factors and the tipping points, as the text that printing shows."""
        title = (
            f"Sensitivity to informative censoring: those censored have `factor` times the {self.scale} of "
            f"event {self.event!r} that similar subjects who stayed have ({percent(self.level)} intervals)"
        )
        count = len(self.factors)
        value, _, lower, upper = self.estimates
        shown = sorted({*np.linspace(0, count - 1, 5).round().astype(int), np.searchsorted(self.factors, 1)})
        rows = [
            [name if i == 0 else "", f"{self.factors[i]:.3g}", number(value[i, j]), span(lower[i, j], upper[i, j])]
            for j, name in enumerate(self.parameters)
            for i in shown
        ]
        ends = f"No conclusion changes for factors from {self.factors[0]:.3g} to {self.factors[-1]:.3g}."
        if np.isnan(self.estimates.lower).any():
            ends = "No tipping point was found, but some factors give no interval."
        points = [paragraph(f"Tipping point: {point}.", "  ") for point in self.tipping_points] or [ends]
        table = text_table(["", "factor", "estimate", "interval"], rows)
        return "\n".join([paragraph(title), table, *points, *note_lines(self.notes)])


def sides_of_ideal(estimates: Estimate, ideal: np.ndarray) -> np.ndarray:
    """-1, 0 or 1 as each interval lies below, around or above the ideal; NaN without an interval."""
    return np.where(np.isnan(estimates.lower), np.nan, 1.0 * (estimates.lower > ideal) - (estimates.upper < ideal))
