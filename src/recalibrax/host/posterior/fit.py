"""Fitting a recalibration model with a prior."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recalibrax.core.bayes.density import Density
from recalibrax.core.forms import FORMS
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.columns import Column, Factor, Label, Table
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import MAX_SEED, require_memory
from recalibrax.host.base.runtime import in_float64
from recalibrax.host.data.cohort_summary import CohortSummary, describe_cohort
from recalibrax.host.data.from_columns import as_outcome
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions, read_predictions
from recalibrax.host.data.sites import members_of, reported_sizes, weigh_for_sites
from recalibrax.host.model.design import Layout, build_design, check_size
from recalibrax.host.model.diagnostics import shrinkage_notes
from recalibrax.host.posterior import whitening
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.record import GroupDraws, PosteriorRecord, PriorPull
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.posterior.sampling import METHODS, draw
from recalibrax.host.update import scales
from recalibrax.host.update.adjustment import adjust_by_jackknife
from recalibrax.host.update.folds import predict_held_out
from recalibrax.host.update.mode import has_maximum, unpenalised
from recalibrax.host.update.points import likelihoods
from recalibrax.host.update.priors import NumPyro, Prior, as_prior, hierarchy_of

MAX_PARAMETERS = 240
_FEW_GROUPS = 5


def posterior(
    predictions: Table,
    outcome: Outcome | Column,
    *,
    event: Label | None = None,
    form: str = "full",
    prior: Any = None,
    groups: Column = None,
    method: str = "nuts",
    draws: int = 1000,
    chains: int = 4,
    seed: int = 0,
    categories: Sequence[Label] | None = None,
    reference: Label | None = None,
    structural: object = (),
    floor: float | None = None,
    level: float = 0.95,
) -> Posterior:
    """The posterior of the model that `recalibrate` fits, shrunk towards no update.

    `prior=None` learns the amount of shrinkage from the data; see `rx.priors` for the others. `groups` gives each
    row's site: every site then has its own update, partially pooled, and its own censoring model. Under weights or
    clusters the likelihood is adjusted so that the intervals keep their coverage. A posterior exists under
    separation, and with a category that was never observed.

    `method` is "nuts", "laplace" (checked and corrected by importance sampling, and replaced by NUTS if the check
    fails) or "variational". Each gives `chains` times `draws` draws, which depend only on the data and the `seed`.
    """
    check_choice("form", form, FORMS)
    check_choice("method", method, METHODS)
    sizes = {"draws": check_count("draws", draws, 50, 10**7), "chains": check_count("chains", chains, 1, 1024)}
    seed, level = check_count("seed", seed, 0, MAX_SEED), check_level(level)
    outcome, prior = as_outcome(outcome), as_prior(prior)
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
    return sample_coded(coded, outcome, sites, form=form, prior=prior, method=method, seed=seed, level=level, **sizes)


def fold_predictions(
    coded: Predictions, outcome: Outcome, sites: Factor | None, fold: np.ndarray, form: str, prior: Prior, seed: int
) -> np.ndarray:
    """Each subject's posterior mean probabilities (K + 1, n), from the fit without its fold."""

    def fit(training: Outcome) -> Posterior:
        return sample_coded(coded, training, sites, form=form, prior=prior, method="laplace", draws=256, seed=seed)

    return predict_held_out(coded, outcome, sites, fold, lambda training: fit(training).apply)


@in_float64()
def sample_coded(
    coded: Predictions,
    outcome: Outcome,
    groups: Factor | None,
    *,
    form: str,
    prior: Prior,
    method: str,
    seed: int,
    draws: int,
    chains: int = 4,
    level: float = 0.95,
) -> Posterior:
    """`outcome` already has its censoring model within the groups."""
    layout, rng = Layout(form, coded.coding), np.random.default_rng(seed)
    _check_request(layout, outcome, groups, prior, chains * draws)
    design = build_design(coded, outcome, form)
    report = np.asarray(design.report.matrix)
    members = members_of(groups, outcome.n)
    adjustments = adjust_by_jackknife(coded, design, outcome, members, layout)
    hierarchy = None if isinstance(prior, NumPyro) else hierarchy_of(prior, layout, report, sites=groups is not None)
    for summed in likelihoods(design, outcome, members, adjustments):
        maximum, information = unpenalised(summed.likelihood)
        if not summed.is_exact(maximum):
            continue
        coordinates: Any
        if hierarchy is None:
            from recalibrax.host.posterior import custom

            coordinates, mode = custom.whiten(summed.likelihood, prior, layout, report)  # type: ignore[arg-type]
        else:
            coordinates, mode = whitening.whiten(summed.likelihood, hierarchy, rng)
        if not summed.is_exact(mode):
            continue
        found, statistics, diagnostics = draw(Density(coordinates, summed.likelihood), method, chains, draws, rng)
        if summed.is_exact(found.theta):
            break

    def reported(theta: np.ndarray) -> np.ndarray:
        return layout.ideal + theta @ report.T

    by_group, small_sites = None, list[Note]()
    if groups is not None and hierarchy is not None:
        new, spread = scales.new_group(hierarchy, found.latent, report, rng)
        sizes, small_sites = reported_sizes(outcome, groups)
        at_new_site = reported(found.overall + new)
        own = np.where(sizes[:, None] > 0, reported(found.theta), at_new_site[:, :, None])
        by_group = GroupDraws(groups.levels, tuple(sizes.tolist()), own, at_new_site, spread)
    exists = has_maximum(information)
    pull = PriorPull(
        whitening.effective_parameters(
            information if hierarchy is None else np.asarray(coordinates.quadratic.precision), found.theta
        ),
        _share_pulled(maximum, information, found.theta.mean((0, 1))) if exists else None,
        reported(maximum[0]) if exists and groups is None else None,
    )
    cohort = describe_cohort(coded, design.log_ratios, outcome)
    values = reported(found.overall)
    record = PosteriorRecord(
        form=form,
        coding=coded.coding,
        level=level,
        prior=str(prior),
        adjustment=tuple(adjustment.rule for adjustment in adjustments),
        pull=pull,
        diagnostics=diagnostics,
        cohort=cohort,
        notes=(
            *outcome.notes,
            *coded.notes,
            *small_sites,
            *_notes(layout, cohort, values, exists, groups),
            *diagnostics.notes(),
        ),
        values=values,
        scales={} if hierarchy is None else scales.named(hierarchy, layout, found.latent),
        groups=by_group,
    )
    log_prior = found.log_prior if hierarchy is None else scales.log_prior(hierarchy, found.latent, found.overall)
    data = PosteriorData(coded, outcome, groups, prior, hierarchy, report, statistics, log_prior, found.log_likelihood)
    return Posterior(record, data)


def _check_request(layout: Layout, outcome: Outcome, groups: Factor | None, prior: Prior, draws: int) -> None:
    count, sites = len(layout.ideal), 0 if groups is None else len(groups.levels)
    if count > MAX_PARAMETERS:
        raise InputError(
            f"A posterior is limited to {MAX_PARAMETERS} parameters, and this model has {count:,}. "
            "Use form='diagonal', or merge categories."
        )
    if sites and isinstance(prior, NumPyro):
        raise InputError(
            "A NumPyro prior cannot be combined with `groups`. Use rx.priors.Normal or rx.priors.Adaptive."
        )
    check_size(layout, outcome)
    needed = 8 * count * (sites + 1) * (8 * draws + 20 * count)
    require_memory(needed, f"Keeping {draws:,} draws of {count * (sites + 1):,} parameters", "Ask for fewer `draws`.")


def _share_pulled(maximum: np.ndarray, information: np.ndarray, mean: np.ndarray) -> float:
    """Where the posterior mean falls along the line from the maximum (0) to no update (1)."""
    along = np.einsum("gpq,gq->gp", information, maximum)
    return float(np.clip(1 - (along * mean).sum() / max((along * maximum).sum(), 1e-300), 0, 1))


def _notes(
    layout: Layout, cohort: CohortSummary, values: np.ndarray, exists: bool, groups: Factor | None
) -> list[Note]:
    notes = shrinkage_notes(layout, cohort, values.mean((0, 1)))
    if all(cohort.counts) and not exists and groups is None:
        message = (
            "The likelihood has no unique maximum (the outcomes are separated, or the design is rank deficient), so "
            "the prior alone bounds part of the update. See `prior_sensitivity()`."
        )
        notes.append(Note("prior_dominates", message))
    if groups is not None and len(groups.levels) < _FEW_GROUPS:
        message = (
            f"With {len(groups.levels)} groups, the spread between them and the prediction for a new one "
            "rest largely on the prior."
        )
        notes.append(Note("few_groups", message))
    return notes
