"""Cross-validating the forms of the update against each other and against no update."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.core import forms
from recalibrax.core.forms import FORMS, FormName
from recalibrax.core.status import Status
from recalibrax.host.assessment.transition import each_category, lay_out
from recalibrax.host.assessment.weighted import MEASURES, measure
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.columns import Column, Factor, Label, Table
from recalibrax.host.base.display import Readable, data_frame, note_lines, number, paragraph, percent, text_table
from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.sites import weigh_for_sites
from recalibrax.host.model.design import check_size
from recalibrax.host.model.layout import Layout
from recalibrax.host.model.verdict import held_out_effect, with_caveat
from recalibrax.host.posterior.held_out import fold_predictions
from recalibrax.host.update.folds import assign_folds, held_out
from recalibrax.host.update.priors import Prior, as_prior
from recalibrax.host.update.scoring import LOSSES, Losses, score_candidates, with_probabilities
from recalibrax.host.update.shrink import held_out_update

NO_UPDATE = "none"
SHRUNK = "shrunk"
SEPARATE = "separate"
POSTERIOR = "posterior"
MAX_FOLDS = 100


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Readable):
    """Scores of the pooled held-out predictions of each candidate.

    The candidates are "none", "shrunk" (`rx.update`), each form by maximum likelihood, "separate" (a binary fit
    for each category, renormalised) and, on request, "posterior". Intervals are approximate: they treat the held-out
    predictions as fixed.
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
            return {name: measured.estimate(name, self.losses.level) for name in MEASURES[:3]}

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

    def _lowest(self, names: Sequence[str]) -> str:
        return min(names, key=lambda name: self.losses.of(name, "log_loss").value)


def cross_validate(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    folds: int = 10,
    seed: int = 0,
    form: FormName = "full",
    groups: Column = None,
    posterior: bool = False,
    prior: Any = None,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    level: float = 0.95,
) -> CrossValidation:
    """Estimate how each form of update would do on new subjects, when there are no independent data.

    Folds are drawn at random, and clusters stay together. The censoring weights are estimated once, on the whole
    cohort. `form` and `groups` are those of the shrunken update and of the posterior, which `posterior=True` adds with
    the `prior`, at the cost of sampling it once for each fold.
    """
    check_choice("form", form, FORMS)
    level = check_level(level)
    outcome = as_outcome(outcome)
    coded = read_predictions(
        predictions,
        outcome,
        event=event,
        categories=categories,
        reference=reference,
        structural=structural,
        floor=floor,
    )
    outcome, sites = weigh_for_sites(outcome, coded, groups)
    prior = as_prior(prior) if posterior or prior is not None else None
    return cross_validate_coded(coded, outcome, sites, form=form, folds=folds, seed=seed, level=level, prior=prior)


def cross_validate_coded(
    coded: Predictions,
    outcome: Outcome,
    sites: Factor | None,
    *,
    form: str,
    folds: int,
    seed: int,
    level: float,
    prior: Prior | None,
) -> CrossValidation:
    """`outcome` already has the censoring model for these predictions and sites. A `prior` adds the posterior."""
    destinations = len(coded.probabilities) - 1
    names = [each.name for each in forms.distinct(destinations)]
    for name in dict.fromkeys(forms.widest(FORMS[name]).name for name in names):
        check_size(Layout(name, coded.coding), outcome)
    folds = check_count("folds", folds, 2, MAX_FOLDS)
    seed = check_count("seed", seed, 0, MAX_SEED)
    fold = assign_folds(outcome, folds, seed, sites)
    attempts = dict(zip(names, held_out(coded, outcome, fold, names), strict=True))
    sums = None
    if destinations > 1:
        risks, status = _held_out_separately(coded, outcome, fold)
        attempts[SEPARATE] = risks / risks.sum(0), status
        if not status.any():
            total = risks.sum(0)[outcome.kept]
            sums = float(total.min()), float(total.max()), float(np.abs(total - 1).mean())
    failed = {
        name: f"there is no estimate in {plural(int((status > 0).sum()), 'fold')}, "
        f"because {Status(status[status > 0][0]).reason}"
        for name, (_, status) in attempts.items()
        if status.any()
    }
    candidates = {NO_UPDATE: coded.probabilities, SHRUNK: held_out_update(coded, outcome, sites, fold, form)}
    candidates |= {name: updated for name, (updated, _) in attempts.items() if name not in failed}
    if prior is not None:
        candidates[POSTERIOR] = fold_predictions(coded, outcome, sites, fold, form, prior, seed)
    notes = [*outcome.notes, *coded.notes]
    notes += [
        Note("failed_in_fold", f"The {name} update is not scored or recommended: {reason}.")
        for name, reason in failed.items()
    ]
    updated = {name: with_probabilities(coded, probabilities) for name, probabilities in candidates.items()}
    return CrossValidation(
        updated, score_candidates(candidates, coded, outcome, level), outcome, fold, failed, sums, tuple(notes)
    )


def _held_out_separately(coded: Predictions, outcome: Outcome, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each category's risk (K + 1, n) from its own intercept and slope, and each fold's worst status."""
    singles = each_category(coded)
    risks = []
    statuses = []
    for label in coded.coding.categories:
        [(probabilities, status)] = held_out(singles[label], outcome, fold, ["full"])
        risks.append(probabilities[1])
        statuses.append(status)
    return np.array(risks), np.max(statuses, axis=0)
