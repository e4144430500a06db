"""Cross-validating the forms of the update against each other and against no update."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.core.forms import FORMS
from recalibrax.core.status import Status
from recalibrax.host.assessment.transition import each_category, lay_out
from recalibrax.host.assessment.weighted import MEASURES, measure
from recalibrax.host.columns import Column, Label, Table
from recalibrax.host.design import Layout
from recalibrax.host.display import Readable, data_frame, note_lines, number, paragraph, percent, text_table
from recalibrax.host.errors import Note, check_count, check_level, plural
from recalibrax.host.folds import assign_folds, held_out
from recalibrax.host.from_columns import as_outcome
from recalibrax.host.inference import Estimate
from recalibrax.host.limits import MAX_SEED
from recalibrax.host.losses import LOSSES, Losses, score_candidates, with_probabilities
from recalibrax.host.outcome import Outcome
from recalibrax.host.predictions import Predictions, read_predictions
from recalibrax.host.recalibrate import check_size

NO_UPDATE, SEPARATE, POSTERIOR = "none", "separate", "posterior"
MAX_FOLDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Readable):
    """Scores of the pooled held-out predictions of each candidate.

    The candidates are "none", the four forms, "separate" (a binary fit for each category, renormalised) and, on
    request, "posterior". `recommended` is the simplest of "none" and the forms whose log loss the data cannot tell
    from the best of them. Intervals are approximate: they treat the held-out predictions as fixed.
    """

    held_out: dict[str, Predictions]
    losses: Losses
    outcome: Outcome
    fold: np.ndarray  # of each row
    failed: dict[str, str]  # the candidates that have no estimate in some fold, and why
    separate_sums: tuple[float, float, float] | None  # before renormalising: smallest, largest, mean distance from 1
    notes: tuple[Note, ...]

    @property
    def log_loss(self) -> dict[str, Estimate]:
        return {name: self.losses.of(name, "log_loss") for name in self.held_out}

    @property
    def brier(self) -> dict[str, Estimate]:
        return {name: self.losses.of(name, "brier") for name in self.held_out}

    def difference(self, name: str, other: str = NO_UPDATE, loss: str = "log_loss") -> Estimate:
        """The paired difference in "log_loss" or "brier"; below 0 favours `name`."""
        return self.losses.of(name, loss, other)

    @property
    def best(self) -> str:
        return min(self._ladder, key=lambda name: self.log_loss[name].value)

    @property
    def recommended(self) -> str:
        return next(name for name in self._ladder if not self.difference(name, self.best).lower > 0)

    @cached_property
    def calibration(self) -> dict[str, dict[Label, dict[str, Estimate]]]:
        """By candidate and category: the intercept, slope and calibration-in-the-large of the held-out predictions."""

        def lines(single: Predictions) -> dict[str, Estimate]:
            measured = measure(lay_out(single, self.outcome), ("large", "line"))
            return {name: measured.estimate(name, self.losses.level) for name in MEASURES[:3]}

        return {
            name: {label: lines(single) for label, single in each_category(coded).items()}
            for name, coded in self.held_out.items()
        }

    def verdict(self) -> str:
        choice = "no update" if self.recommended == NO_UPDATE else f"the {self.recommended} form"
        if self.recommended == self.best:
            return (
                f"Recommended: {choice}, which has the lowest held-out log loss, clearly below that of anything "
                "simpler."
            )
        return (
            f"Recommended: {choice}. The {self.best} form has a lower held-out log loss, but the data cannot tell "
            "them apart."
        )

    def to_frame(self) -> Any:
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

    @property
    def _ladder(self) -> list[str]:
        return [name for name in (NO_UPDATE, *FORMS) if name in self.held_out]


def cross_validate(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    folds: int = 10,
    seed: int = 0,
    posterior: bool = False,
    prior: Any = None,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    level: float = 0.95,
) -> CrossValidation:
    """Estimate how each form of update would do on new subjects, when there are no independent data.

    Clusters stay together; without them, folds are balanced on the outcome. The censoring weights are estimated once,
    on the whole cohort. `posterior=True` adds `rx.posterior` with the `prior`, which is sampled once for each fold.
    """
    level, outcome = check_level(level), as_outcome(outcome)
    coded = read_predictions(
        predictions,
        outcome,
        event=event,
        categories=categories,
        reference=reference,
        structural=structural,
        floor=floor,
    )
    check_size(Layout("full", coded.coding), outcome)
    fold = assign_folds(
        coded, outcome, check_count("folds", folds, 2, MAX_FOLDS), check_count("seed", seed, 0, MAX_SEED)
    )
    # With one destination, the three forms that have a slope are one model.
    forms = FORMS if len(coded.probabilities) > 2 else ("intercept", "full")
    attempts, sums = dict(zip(forms, held_out(coded, outcome, fold, forms), strict=True)), None
    if len(coded.probabilities) > 2:
        singles = each_category(coded)
        separate = [held_out(singles[label], outcome, fold, ("full",))[0] for label in coded.coding.categories]
        risks, status = np.array([each[1] for each, _ in separate]), np.max([status for _, status in separate], axis=0)
        total = risks.sum(0)[outcome.kept]
        sums = None if status.any() else (float(total.min()), float(total.max()), float(np.abs(total - 1).mean()))
        attempts[SEPARATE] = risks / risks.sum(0), status
    failed = {
        name: f"there is no estimate in {plural(int((status > 0).sum()), 'fold')}, "
        f"because {Status(status[status > 0][0]).reason}"
        for name, (_, status) in attempts.items()
        if status.any()
    }
    candidates = {NO_UPDATE: coded.probabilities} | {
        name: updated for name, (updated, _) in attempts.items() if name not in failed
    }
    if posterior or prior is not None:
        from recalibrax.host.posterior.fit import fold_predictions

        training = (fold != np.arange(fold.max() + 1)[:, None]).astype(np.float64)
        candidates[POSTERIOR] = fold_predictions(coded, outcome, training, prior=prior, seed=seed)
    notes = [*outcome.notes, *coded.notes]
    notes += [
        Note("failed_in_fold", f"The {name} update is not scored or recommended: {reason}.")
        for name, reason in failed.items()
    ]
    updated = {name: with_probabilities(coded, probabilities) for name, probabilities in candidates.items()}
    return CrossValidation(
        updated, score_candidates(candidates, coded, outcome, level), outcome, fold, failed, sums, tuple(notes)
    )
