"""Scoring an update on independent data."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from recalibrax.host.assessment.assess import assess_coded
from recalibrax.host.assessment.result import Assessments
from recalibrax.host.base.columns import Label, Table
from recalibrax.host.base.display import Readable, data_frame, note_lines, paragraph, percent, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.terms import feature
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Coding, code_predictions
from recalibrax.host.data.reweigh import reweighed
from recalibrax.host.model.verdict import with_caveat
from recalibrax.host.update.scoring import LOSSES, Losses, score_candidates, with_probabilities

if TYPE_CHECKING:
    import pandas as pd

STAGES = ("before", "after")
_SHOWN = ("calibration_in_the_large", "slope", "observed_expected")


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Readable):
    """How predictions did on a cohort before and after an update, from the update's `evaluate`.

    The update helped if the interval for the "change" in `log_loss` lies below 0.

    Attributes:
        before: Each category's `Assessment` of the predictions as they were given.
        after: The same for the updated predictions.
        losses: The scores and their covariance, behind `log_loss` and `brier`.
        outcome: The cohort's outcome, with the censoring model that was used.
        apparent: Whether these are the data that the update was fitted on, which cannot show that it helps.
        notes: What to know before relying on the scores.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> died_elsewhere = [1] * 6 + [0] * 94 + [1] * 22 + [0] * 78
        >>> scored = rx.recalibrate(risk, died).evaluate(risk, died_elsewhere)
        >>> scored.log_loss["change"]
        -0.011 (-0.034 to 0.012)
    """

    before: Assessments
    after: Assessments
    losses: Losses
    outcome: Outcome
    apparent: bool
    notes: tuple[Note, ...]

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights, which are the same before and after."""
        return self.outcome.weights

    @property
    def log_loss(self) -> dict[str, Estimate]:
        """The mean log loss "before" and "after", and their paired "change". Lower is better."""
        return self._loss("log_loss")

    @property
    def brier(self) -> dict[str, Estimate]:
        """As `log_loss`. It sums over the categories, except for one column."""
        return self._loss("brier")

    def verdict(self) -> str:
        """Whether the update helped, in a sentence."""
        return with_caveat(self._effect(), self.notes)

    def _effect(self) -> str:
        change = self.log_loss["change"]
        if self.apparent:
            return "These are the data that the update was fitted on, so they cannot show whether it helps."
        evidence = f"the change in log loss is {change} with {percent(self.losses.level)} confidence"
        if change.upper < 0 or change.lower > 0:
            return (
                f"The update {'helped' if change.upper < 0 else 'made the predictions worse'} in this cohort: "
                f"{evidence}."
            )
        return f"These data cannot tell whether the update helped: {evidence}."

    def to_frame(self) -> "pd.DataFrame":
        """A tidy pandas frame: stage, category (None for the losses), measure, value, se, lower, upper."""
        rows = {stage: self.losses.rows(stage, "before") + getattr(self, stage).rows() for stage in STAGES}
        return data_frame([{"stage": stage, **row} for stage in STAGES for row in rows[stage]])

    def summary(self) -> str:
        """The losses, each category's calibration and the verdict, as the text that printing shows."""
        title = "Apparent fit, not performance," if self.apparent else "Performance of the update"
        losses = [[loss, *map(str, self._loss(loss).values())] for loss in LOSSES]
        measures = [
            [f"{label}: {name}", str(self.before[label][name]), str(self.after[label][name])]
            for label in self.before
            for name in _SHOWN
        ]
        lines = [
            f"{title} on {self.outcome.kept.sum():,} subjects",
            f"Target: {self.outcome.target}",
            f"Estimates with {percent(self.losses.level)} intervals:",
        ]
        lines += [
            text_table(["", *STAGES, "change"], losses),
            text_table(["", *STAGES], measures),
            "",
            paragraph(self.verdict()),
        ]
        return "\n".join([*lines, *note_lines(self.notes)])

    def _loss(self, loss: str) -> dict[str, Estimate]:
        return {stage: self.losses.of(stage, loss) for stage in STAGES} | {
            "change": self.losses.of("after", loss, "before")
        }


def evaluate_update(
    coding: Coding,
    predictions: Table,
    outcome: Outcome,
    update: Callable[[np.ndarray], np.ndarray],
    categories: Sequence[Label] | None = None,
    level: float = 0.95,
    fitted_on: CohortSummary | None = None,
) -> Evaluation:
    """`update` maps probabilities (K + 1, n) to updated ones."""
    coded = code_predictions(coding, coding.columns(predictions, categories), outcome)
    outcome = reweighed(outcome, coded)
    # A row that is left out holds a placeholder, which must not look like an extrapolation.
    typical = coded.probabilities[:, outcome.kept.argmax(), None]
    updated = with_probabilities(coded, update(np.where(outcome.kept, coded.probabilities, typical)))
    losses = score_candidates(
        dict(zip(STAGES, (coded.probabilities, updated.probabilities), strict=True)), coded, outcome, level
    )
    apparent = fitted_on is not None and fitted_on.describes(coded, outcome)
    notes = [*outcome.notes, *coded.notes]
    if apparent:
        message = (
            "These are the fitting data, on which any update looks good. "
            f"Use independent data, or {feature('cross_validate')}."
        )
        notes.insert(0, Note("fitting_data", message))
    return Evaluation(
        assess_coded(coded, outcome, level),
        assess_coded(updated, outcome, level),
        losses,
        outcome,
        apparent,
        tuple(notes),
    )
