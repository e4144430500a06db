"""The result of a cross-validation: the held-out scores, and the recommendation that follows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from recalibrax.core.forms import FORMS
from recalibrax.host.assessment.measured import LINE_MEASURES
from recalibrax.host.assessment.transition import each_category, lay_out
from recalibrax.host.assessment.weighted import measure
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import Readable, data_frame, note_lines, number, paragraph, percent, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.model.verdict import held_out_effect, with_caveat
from recalibrax.host.update.scoring import LOSSES, Losses

if TYPE_CHECKING:
    import pandas as pd

NO_UPDATE = "none"
SHRUNK = "shrunk"
SEPARATE = "separate"
POSTERIOR = "posterior"


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Readable):
    """Scores of the pooled held-out predictions of each candidate, from `cross_validate`. Lower is better.

    The candidates are "none", "shrunk" (`rx.update`), each form by maximum likelihood, "separate" (a binary fit
    for each category, renormalised) and, on request, "posterior". Intervals are approximate: they treat the held-out
    predictions as fixed. Compare two candidates by their paired `difference`, not by whether their intervals overlap.

    Attributes:
        held_out: Each candidate's held-out predictions, whose `probabilities` are (K + 1, n).
        losses: The scores and their covariance, behind `log_loss`, `brier` and `difference`.
        outcome: The cohort's outcome, with the censoring model that was used.
        fold: Each row's fold (n,), counting from 0.
        failed: The candidates that have no estimate in some fold, and why. They are not scored.
        separate_sums: The smallest and the largest sum of the "separate" risks before they were renormalised, and
            the mean distance from 1; None without that candidate.
        notes: What to know before relying on the scores.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> scores = rx.cross_validate(risk, died)
        >>> list(scores.log_loss)
        ['none', 'shrunk', 'intercept', 'full']
        >>> scores.difference("shrunk")
        -0.006 (-0.024 to 0.012)
    """

    held_out: dict[str, Predictions]
    losses: Losses
    outcome: Outcome
    fold: np.ndarray
    failed: dict[str, str]
    separate_sums: tuple[float, float, float] | None
    notes: tuple[Note, ...]

    @property
    def log_loss(self) -> dict[str, Estimate]:
        """Each candidate's weighted mean log loss."""
        return {name: self.losses.of(name, "log_loss") for name in self.held_out}

    @property
    def brier(self) -> dict[str, Estimate]:
        """Each candidate's Brier score. It sums over the categories, except for one column."""
        return {name: self.losses.of(name, "brier") for name in self.held_out}

    def difference(self, name: str, other: str = NO_UPDATE, loss: str = "log_loss") -> Estimate:
        """The paired difference between two candidates' held-out scores.

        Args:
            name: A candidate.
            other: The one whose score is subtracted, by default no update.
            loss: "log_loss" or "brier".

        Returns:
            An `Estimate`. Below 0 favours `name`.
        """
        return self.losses.of(name, loss, other)

    @property
    def weights(self) -> np.ndarray:
        """The censoring weights, which are the same in every fold."""
        return self.outcome.weights

    @property
    def best(self) -> str:
        """Whichever of "none", "shrunk" and the forms has the lowest held-out log loss."""
        return self._lowest([name for name in (NO_UPDATE, SHRUNK, *FORMS) if name in self.held_out])

    @property
    def recommended(self) -> str:
        """The better of "none" and "shrunk", unless the `best` is clearly better still.

        The lowest of several unshrunken forms is often just the luckiest, so it has to win by more than chance.
        """
        safe = self._lowest([NO_UPDATE, SHRUNK])
        return self.best if self.difference(self.best, safe).upper < 0 else safe

    @cached_property
    def calibration(self) -> dict[str, dict[Label, dict[str, Estimate]]]:
        """By candidate and category: the intercept, slope and calibration-in-the-large of the held-out predictions."""

        def lines(single: Predictions) -> dict[str, Estimate]:
            measured = measure(lay_out(single, self.outcome), ("large", "line"))
            return {name: measured.estimate(name, self.losses.level) for name in LINE_MEASURES}

        return {
            name: {label: lines(single) for label, single in each_category(coded).items()}
            for name, coded in self.held_out.items()
        }

    def verdict(self) -> str:
        """The recommendation and its reason, in a sentence."""
        if self.recommended == NO_UPDATE:
            text = "Recommended: no update. Held out, the shrunken update did no better, and no form clearly better."
        else:
            choice = "the shrunken update (rx.update)" if self.recommended == SHRUNK else f"the {self.recommended} form"
            text = f"Recommended: {choice}. Held out, it {held_out_effect(self.difference(self.recommended))}."
        return with_caveat(text, self.notes)

    def to_frame(self) -> "pd.DataFrame":
        """A tidy pandas frame: update, category (None for the losses), measure, value, se, lower, upper."""
        rows = []
        for name, by_category in self.calibration.items():
            lines = [
                {"category": label, "measure": key, **value._asdict()}
                for label, each in by_category.items()
                for key, value in each.items()
            ]
            rows += [{"update": name, **row} for row in self.losses.rows(name, NO_UPDATE) + lines]
        return data_frame(rows)

    def summary(self) -> str:
        """The scores, the held-out calibration and the verdict, as the text that printing shows."""

        def cells(name: str, loss: str) -> list[str]:
            return [
                f"{self.losses.of(name, loss).value:.4f}",
                "" if name == NO_UPDATE else str(self.difference(name, loss=loss)),
            ]

        losses = [[name, *(cell for loss in LOSSES for cell in cells(name, loss))] for name in self.held_out]
        lines = [
            [f"{name}: {label}", str(each["calibration_in_the_large"]), str(each["slope"])]
            for name, by_category in self.calibration.items()
            for label, each in by_category.items()
        ]
        text = [
            f"Cross-validation in {self.fold.max() + 1} folds of {self.outcome.kept.sum():,} subjects, with "
            f"approximate {percent(self.losses.level)} intervals",
            f"Target: {self.outcome.target}",
            text_table(["update", "log loss", "change", "Brier", "change"], losses),
            text_table(["held-out calibration", "in the large", "slope"], lines),
        ]
        if self.separate_sums:
            low, high, mean = map(number, self.separate_sums)
            text.append(
                f"Before renormalising, the separate fits summed to between {low} and {high} (on average {mean} from "
                "1)."
            )
        return "\n".join([*text, "", paragraph(self.verdict()), *note_lines(self.notes)])

    def _lowest(self, names: Sequence[str]) -> str:
        return min(names, key=lambda name: self.losses.of(name, "log_loss").value)
