"""From coded predictions to the record and data of a posterior. Checks that refit it start here too."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from recalibrax.core.bayes.density import Density, Whitened
from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.bayes.hierarchy import Hierarchy
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.base.columns import Factor
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import require_memory
from recalibrax.host.base.runtime import in_float64
from recalibrax.host.base.terms import argument, feature, setting
from recalibrax.host.data.cohort_summary import CohortSummary, describe_cohort
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.data.sites import members_of, reported_sizes
from recalibrax.host.model.design import build_design, check_size
from recalibrax.host.model.diagnostics import shrinkage_notes
from recalibrax.host.model.layout import Layout
from recalibrax.host.posterior import whitening
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.record import GroupDraws, PosteriorRecord, PriorPull
from recalibrax.host.posterior.sampling import Draws, Sampler, draw
from recalibrax.host.update import scales
from recalibrax.host.update.adjustment import adjust_by_jackknife
from recalibrax.host.update.mode import has_maximum, unpenalised
from recalibrax.host.update.points import SummedLikelihood, likelihoods
from recalibrax.host.update.priors import NumPyro, Prior, hierarchy_of
from recalibrax.host.update.record import saved_settings

MAX_PARAMETERS = 240
_FEW_GROUPS = 5


class _Sampled(NamedTuple):
    draws: Draws
    coordinates: Any
    maximum: np.ndarray  # (G, P), of the likelihood alone
    information: np.ndarray  # (G, P, P), there


@in_float64()
def infer(
    coded: Predictions,
    outcome: Outcome,
    groups: Factor | None,
    form: str,
    prior: Prior,
    sampler: Sampler,
    level: float = 0.95,
) -> tuple[PosteriorRecord, PosteriorData]:
    """`outcome` already has its censoring model within the groups."""
    _check_request(Layout(form, coded.coding), outcome, groups, prior, sampler.chains * sampler.draws)
    rng = np.random.default_rng(sampler.seed)
    design = build_design(coded, outcome, form)
    layout = design.layout
    report = design.report.on_host()
    members = members_of(groups, outcome.n)
    adjustments = adjust_by_jackknife(coded, design, outcome, members)
    hierarchy = None
    if not isinstance(prior, NumPyro):
        hierarchy = hierarchy_of(prior, layout, report.matrix, sites=groups is not None)

    def whiten(likelihood: GroupedLikelihood) -> tuple[Any, np.ndarray]:
        if hierarchy is not None:
            return whitening.whiten(likelihood, hierarchy, rng)
        from recalibrax.host.posterior import custom  # NumPyro is slow to import

        assert isinstance(prior, NumPyro)
        return custom.whiten(likelihood, prior, layout, report.matrix)

    sampled = _sample(likelihoods(design, outcome, members, adjustments), whiten, sampler, rng)
    found, statistics, diagnostics = sampled.draws
    values = report(found.overall)
    pull = _prior_pull(sampled, report, grouped=groups is not None)
    cohort = describe_cohort(coded, design.log_ratios, outcome)
    notes = [*outcome.notes, *coded.notes]
    by_group = None
    if groups is not None and hierarchy is not None:
        sizes, small_sites = reported_sizes(outcome, groups)
        by_group = _group_draws(found, groups, sizes, hierarchy, report, rng)
        notes += small_sites
    notes += _notes(layout, cohort, values, has_maximum(sampled.information), groups)
    record = PosteriorRecord(
        form=form,
        coding=coded.coding,
        level=level,
        prior=str(prior),
        adjustment=tuple(adjustment.rule for adjustment in adjustments),
        pull=pull,
        diagnostics=diagnostics,
        cohort=cohort,
        notes=(*notes, *diagnostics.notes()),
        values=values,
        scales={} if hierarchy is None else scales.named(hierarchy, layout, found.latent),
        groups=by_group,
        settings=saved_settings(layout),
    )
    log_prior = found.log_prior if hierarchy is None else scales.log_prior(hierarchy, found.latent, found.overall)
    data = PosteriorData(coded, outcome, groups, prior, hierarchy, report, statistics, log_prior, found.log_likelihood)
    return record, data


def _sample(
    candidates: Iterable[SummedLikelihood],
    whiten: Callable[[GroupedLikelihood], tuple[Any, np.ndarray]],
    sampler: Sampler,
    rng: np.random.Generator,
) -> _Sampled:
    """From the first likelihood that is exact at its maximum, at the mode and at every draw. The last always is."""
    for summed in candidates:
        maximum, information = unpenalised(summed.likelihood)
        if not summed.is_exact(maximum):
            continue
        coordinates, mode = whiten(summed.likelihood)
        if not summed.is_exact(mode):
            continue
        draws = draw(Density(coordinates, summed.likelihood), sampler.method, sampler.chains, sampler.draws, rng)
        if summed.is_exact(draws.points.theta):
            break
    return _Sampled(draws, coordinates, maximum, information)


def _group_draws(
    found: Any, groups: Factor, sizes: np.ndarray, hierarchy: Hierarchy, report: ReportedScale, rng: np.random.Generator
) -> GroupDraws:
    """A site with no figures of its own, and so a size of 0, takes the draws of a new one."""
    departure, spread = scales.new_group(hierarchy, found.latent, report.matrix, rng)
    at_new_site = report(found.overall + departure)
    own = np.where(sizes[:, None] > 0, report(found.theta), at_new_site[:, :, None])
    return GroupDraws(groups.levels, tuple(sizes.tolist()), own, at_new_site, spread)


def _prior_pull(sampled: _Sampled, report: ReportedScale, *, grouped: bool) -> PriorPull:
    theta = sampled.draws.points.theta
    information = sampled.information
    if isinstance(sampled.coordinates, Whitened):
        information = np.asarray(sampled.coordinates.quadratic.precision)
    effective = whitening.effective_parameters(information, theta)
    if not has_maximum(sampled.information):
        return PriorPull(effective, None, None)
    share = _share_pulled(sampled.maximum, sampled.information, theta.mean((0, 1)))
    return PriorPull(effective, share, None if grouped else report(sampled.maximum[0]))


def _check_request(layout: Layout, outcome: Outcome, groups: Factor | None, prior: Prior, draws: int) -> None:
    count = len(layout.ideal)
    sites = 0 if groups is None else len(groups.levels)
    if count > MAX_PARAMETERS:
        raise InputError(
            f"A posterior is limited to {MAX_PARAMETERS} parameters, and this model has {count:,}. "
            f"Use {setting('form', 'diagonal')}, or merge categories."
        )
    if sites and isinstance(prior, NumPyro):
        raise InputError(
            f"A NumPyro prior cannot be combined with {argument('groups')}. Use rx.priors.Normal or rx.priors.Adaptive."
        )
    check_size(layout, outcome)
    needed = 8 * count * (sites + 1) * (8 * draws + 20 * count)
    what = f"Keeping {draws:,} draws of {count * (sites + 1):,} parameters"
    require_memory(needed, what, f"Ask for fewer {argument('draws')}.")


def _share_pulled(maximum: np.ndarray, information: np.ndarray, mean: np.ndarray) -> float:
    """Where the posterior mean falls along the line from the maximum (0) to no update (1)."""
    along = np.einsum("gpq,gq->gp", information, maximum)
    length = max((along * maximum).sum(), np.finfo(float).tiny)
    return float(np.clip(1 - (along * mean).sum() / length, 0, 1))


def _notes(
    layout: Layout, cohort: CohortSummary, values: np.ndarray, exists: bool, groups: Factor | None
) -> list[Note]:
    notes = shrinkage_notes(layout, cohort, values.mean((0, 1)))
    if all(cohort.counts) and not exists and groups is None:
        message = (
            "The likelihood has no unique maximum (the outcomes are separated, or the design is rank deficient), so "
            f"the prior alone bounds part of the update. See {feature('prior_sensitivity', '`prior_sensitivity()`')}."
        )
        notes.append(Note("prior_dominates", message))
    if groups is not None and len(groups.levels) < _FEW_GROUPS:
        message = (
            f"With {len(groups.levels)} groups, the spread between them and the prediction for a new one "
            "rest largely on the prior."
        )
        notes.append(Note("few_groups", message))
    return notes
