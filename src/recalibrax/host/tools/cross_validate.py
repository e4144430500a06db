"""Cross-validating the forms of the update against each other and against no update."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recalibrax.core import forms
from recalibrax.core.forms import FORMS, FormName
from recalibrax.core.status import Status
from recalibrax.host.assessment.transition import each_category
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.columns import Column, Factor, Label, Table
from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.sites import weigh_for_sites
from recalibrax.host.model.design import check_size
from recalibrax.host.model.layout import Layout
from recalibrax.host.posterior.held_out import fold_predictions
from recalibrax.host.tools.cross_validate_result import NO_UPDATE, POSTERIOR, SEPARATE, SHRUNK, CrossValidation
from recalibrax.host.update.folds import assign_folds, held_out
from recalibrax.host.update.priors import Prior, as_prior
from recalibrax.host.update.scoring import score_candidates, with_probabilities
from recalibrax.host.update.shrink import held_out_update

MAX_FOLDS = 100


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
    """Estimate how each kind of update would do on new subjects, when there are no independent data.

    Each subject is scored under updates that were fitted without its fold. Folds are drawn at random, and clusters
    stay together. The censoring weights are estimated once, on the whole cohort.

    Args:
        predictions: One column (n,), a mapping or frame of category to column, or a matrix (n, K + 1).
        outcome: An `Outcome`, or a column (n,) of labels that are all known.
        event: The label that a single column is the risk of. It may be left out if the only event is 1 or True.
        folds: The number of folds, from 2 to 100.
        seed: It fixes the folds, and any draws.
        form: That of the shrunken update and of the posterior. By maximum likelihood, every form is tried.
        groups: Each row's site (n,), for the shrunken update and the posterior. Every site is split among the folds.
        posterior: Whether to add the posterior mean, at the cost of sampling once for each fold.
        prior: The posterior's prior, as in `rx.posterior`. Giving one adds the posterior.
        categories: The labels of a matrix's columns.
        reference: The category that log-ratios are taken against.
        structural: The categories that may be exactly 0 in some rows, and stay so.
        floor: Smaller predictions are raised to this.
        level: The confidence level of the intervals.

    Returns:
        A `CrossValidation`, with each candidate's held-out scores and the one that is `recommended`.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> rx.cross_validate(risk, died).recommended
        'shrunk'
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
