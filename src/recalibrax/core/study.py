"""One replicate of a simulation study: a cohort drawn, weighted, fitted and given its standard errors."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import cox, estimate, forms, likelihood, simulate, statistics
from recalibrax.core.arrays import ascending_order, total_by
from recalibrax.core.forms import Form
from recalibrax.core.kaplan_meier import KaplanMeierModel
from recalibrax.core.risk_sets import MOST_RISK_GROUPS, RiskSets, index_risk_sets
from recalibrax.core.score_variance import expected_covariance
from recalibrax.core.simulate import DrawnCohort, Scenario
from recalibrax.core.statistics import Parameters, ReportedScale
from recalibrax.core.status import Status
from recalibrax.core.weighting import Weighting


class StudyPlan(NamedTuple):
    """What is fixed when a study is compiled."""

    size: int  # the padded number of subjects
    form: Form  # a linear one
    censoring: str | None  # "by_risk", "kaplan_meier", "cox", or None to leave the censored out
    by_state: bool
    covariates: int
    cluster_size: int
    few_clusters: int  # their number, if intervals need leave-one-cluster-out errors; else 0


class Setting(NamedTuple):
    """What may change without compiling again."""

    scenario: Scenario
    ill_dropout: Any  # None for competing risks
    sampling: Array  # (size,); 0 for padding
    ideal: Any  # (P,); the parameters of ideal calibration
    truth: Any  # (P,)


class Replicate(NamedTuple):
    estimate: Array  # (P,)
    se: Array  # (P,)
    interval_covariance: Array  # (P, P); differs from the jackknife's with few clusters
    expected_covariance: Array  # (P, P); its floor with few events
    counts: Array  # (K + 1,); the subjects seen in each category
    status: Array


def draw(plan: StudyPlan, setting: Setting, key: Array) -> DrawnCohort:
    sizes = {"covariates": plan.covariates, "cluster_size": plan.cluster_size}
    if setting.ill_dropout is None:
        cohort = simulate.competing_risks(key, setting.scenario, plan.size, **sizes)
    else:
        cohort = simulate.illness_death(key, setting.scenario, plan.size, setting.ill_dropout, **sizes)
    # The analysis is compiled apart, wants subjects on the last axis, and must not see the true risks.
    return cohort._replace(predictions=cohort.predictions.T, truth=jnp.zeros(()))


def analyse(plan: StudyPlan, setting: Setting, cohort: DrawnCohort, groups: Array | None) -> Replicate:
    """`groups` are those of predicted risk: one for each subject, or by state for each healthy and each ill stay."""
    weighting, solved = _weighting(plan, cohort, setting.sampling, groups)
    weights, pull_back = jax.vjp(weighting.linearised, jnp.ones_like(setting.sampling))

    model = forms.centred_model(forms.log_ratios(cohort.predictions), weights.cohort, plan.form)
    report = ReportedScale(setting.ideal, forms.uncentre(model))
    # The search starts at the truth. Uncentring only shears the intercepts, so its inverse is 2 I - itself.
    start = 2 * setting.truth - setting.ideal - report(setting.truth - setting.ideal)
    theta, status = estimate.solve(model, cohort.category, weights.known, start=start)
    parameters = Parameters(model, cohort.category, None, theta, report)

    _, derivatives = statistics.derivatives(parameters, weights, jnp.arange(len(theta), dtype=jnp.int32))
    (influence,) = jax.vmap(pull_back)(derivatives)
    if plan.cluster_size > 1:
        influence = total_by(influence.T, cohort.cluster, -(-plan.size // plan.cluster_size)).T
    wide = covariance = influence @ influence.T
    if plan.few_clusters:
        wide = _left_out_covariance(weighting, parameters, cohort.cluster, plan.few_clusters)
    moved, _ = likelihood.normalise(model.log_odds(theta))
    fitted = jnp.concatenate([1 - moved.sum(0, keepdims=True), moved])
    floor = expected_covariance(model.features, model.basis, fitted, cohort.category, weights.known)
    seen = setting.sampling * weighting.fixed
    events = likelihood.indicators(model, cohort.category) @ seen
    return Replicate(
        estimate=report(theta),
        se=jnp.sqrt(jnp.diag(covariance)),
        interval_covariance=wide,
        expected_covariance=report.covariance(floor),
        counts=jnp.append(seen.sum() - events.sum(), events),
        status=jnp.where(solved, status, Status.CENSORING_MODEL.value),
    )


def _weighting(plan: StudyPlan, cohort: DrawnCohort, sampling: Array, groups: Array | None) -> tuple[Weighting, Array]:
    lost = (cohort.event == 0) & (cohort.time < 1)
    solved = jnp.asarray(True)
    known = (~lost).astype(sampling.dtype)
    if plan.censoring is None:
        return Weighting(sampling, known, None), solved
    stop = jnp.minimum(cohort.time, 1)
    onset = cohort.onset if plan.by_state else None
    sets = _untied_sets(stop, lost, groups) if onset is None else _sets_by_state(onset, stop, lost, groups)
    if plan.censoring != "cox":
        return Weighting(sampling, known, KaplanMeierModel(sets)), solved
    model, solved = cox.fit(sets, sets.by_stay(cohort.covariates), sampling)
    return Weighting(sampling, known, model), solved


def stays_by_state(onset: Any, stop: Any, lost: Any) -> tuple[Any, Any, Any, Any, Any]:
    """State, start, stop, lost and subject. Everyone has a healthy stay and an ill one, which may be empty."""
    xp = stop.__array_namespace__()
    ill = onset < stop
    change = xp.minimum(onset, stop)
    return (
        xp.repeat(xp.arange(2, dtype="int32"), len(stop)),
        xp.concatenate([xp.zeros_like(stop), change]),
        xp.concatenate([change, stop]),
        xp.concatenate([lost & ~ill, lost & ill]),
        xp.tile(xp.arange(len(stop), dtype="int32"), 2),
    )


def _sets_by_state(onset: Array, stop: Array, lost: Array, groups: Array | None) -> RiskSets:
    state, *stays = stays_by_state(onset, stop, lost)
    sets, _ = index_risk_sets(state if groups is None else state * MOST_RISK_GROUPS + groups, *stays)
    return sets._replace(opens=sets.opens[: len(stop) + 2 * MOST_RISK_GROUPS])


def _untied_sets(stop: Array, lost: Array, groups: Array | None) -> RiskSets:
    """Simulated censoring times are never tied, so each subject's rank can be its slot.

    Positive floats sort as their bits do, and the highest bits of the key carry the groups.
    """
    groups = jnp.zeros(len(stop), jnp.int32) if groups is None else groups
    room = MOST_RISK_GROUPS.bit_length() - 1
    bits = lax.bitcast_convert_type(stop, jnp.int64) >> room | groups.astype(jnp.int64) << (63 - room)
    order = ascending_order(bits)
    ranks = total_by(jnp.arange(len(stop), dtype=jnp.int32), order.astype(jnp.int32), len(stop))
    slot = ranks + groups + 1
    return RiskSets(jnp.ones(len(stop) + MOST_RISK_GROUPS, bool).at[slot].set(False), slot, lost)


def _left_out_covariance(weighting: Weighting, parameters: Parameters, cluster: Array, clusters: int) -> Array:
    case = (cluster[:, None] != jnp.arange(clusters, dtype=cluster.dtype)[None, :]).astype(parameters.theta.dtype)
    refitted, solved = weighting.refit(case, exact=True)
    left_out = jax.vmap(parameters.one_step, in_axes=1)(refitted.weights())
    changes = left_out - parameters.report(parameters.theta)[None, :]
    return jnp.where(solved.all(), (clusters - 1) / clusters * changes.T @ changes, jnp.nan)
