"""One replicate of a simulation study: a cohort drawn, weighted, fitted and given its standard errors."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import cox, estimate, forms, likelihood, refit, simulate
from recalibrax.core.kaplan_meier import KaplanMeierModel
from recalibrax.core.refit import Parameters, Report
from recalibrax.core.risk_sets import RiskSets, index_risk_sets, total_by
from recalibrax.core.simulate import Cohort, Scenario
from recalibrax.core.status import Status
from recalibrax.core.weighting import Weighting


class Plan(NamedTuple):
    """What is fixed when a study is compiled."""

    size: int  # the padded number of subjects
    form: str
    censoring: str | None  # "kaplan_meier", "cox", or None to leave the censored out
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
    interval_se: Array  # (P,); differs from `se` with few clusters
    events: Array  # the subjects seen to reach the rarest destination
    status: Array


def draw(plan: Plan, setting: Setting, key: Array) -> Cohort:
    sizes = {"covariates": plan.covariates, "cluster_size": plan.cluster_size}
    if setting.ill_dropout is None:
        cohort = simulate.competing_risks(key, setting.scenario, plan.size, **sizes)
    else:
        cohort = simulate.illness_death(key, setting.scenario, plan.size, setting.ill_dropout, **sizes)
    # The analysis is compiled apart, wants subjects on the last axis, and must not see the true risks.
    return cohort._replace(predictions=cohort.predictions.T, truth=jnp.zeros(()))


def analyse(plan: Plan, setting: Setting, cohort: Cohort) -> Replicate:
    weighting, solved = _weighting(plan, cohort, setting.sampling)
    weights, pull_back = jax.vjp(weighting.near, jnp.ones_like(setting.sampling))

    ratios = forms.log_ratios(cohort.predictions)
    model = forms.build_model(ratios, ratios.values @ weights.cohort / weights.cohort.sum(), plan.form)
    report = Report(setting.ideal, forms.uncentre(model))
    # The search starts at the truth. Uncentring only shears the intercepts, so its inverse is 2 I - itself.
    start = 2 * setting.truth - setting.ideal - report(setting.truth - setting.ideal)
    theta, status = estimate.solve(model, cohort.category, weights.known, start=start)
    parameters = Parameters(model, cohort.category, None, theta, report)

    _, derivatives = refit.derivatives(parameters, weights, jnp.arange(len(theta), dtype=jnp.int32))
    (influence,) = jax.vmap(pull_back)(derivatives)
    if plan.cluster_size > 1:
        influence = total_by(influence.T, cohort.cluster, -(-plan.size // plan.cluster_size)).T
    se = jnp.sqrt(jnp.diag(influence @ influence.T))  # on a CPU, much faster than a sum of squares
    wide = _left_out_errors(weighting, parameters, cohort.cluster, plan.few_clusters) if plan.few_clusters else se
    events = (likelihood.indicators(model, cohort.category) @ (setting.sampling * weighting.fixed)).min()
    return Replicate(report(theta), se, wide, events, jnp.where(solved, status, Status.CENSORING_MODEL.value))


def _weighting(plan: Plan, cohort: Cohort, sampling: Array) -> tuple[Weighting, Array]:
    lost, solved = (cohort.event == 0) & (cohort.time < 1), jnp.asarray(True)
    known = (~lost).astype(sampling.dtype)
    if plan.censoring is None:
        return Weighting(sampling, known, None), solved
    stop = jnp.minimum(cohort.time, 1)
    onset = cohort.onset if plan.by_state else None
    sets = _untied_sets(stop, lost) if onset is None else _sets_by_state(onset, stop, lost)
    if plan.censoring == "kaplan_meier":
        return Weighting(sampling, known, KaplanMeierModel(sets)), solved
    model, solved = cox.fit(sets, sets.by_stay(cohort.covariates), sampling)
    return Weighting(sampling, known, model), solved


def _sets_by_state(onset: Array, stop: Array, lost: Array) -> RiskSets:
    """Everyone has a healthy stay and an ill one, which is empty for those never seen ill."""
    ill, change, subjects = onset < stop, jnp.minimum(onset, stop), jnp.arange(len(stop), dtype=jnp.int32)
    sets, _ = index_risk_sets(
        jnp.repeat(jnp.arange(2, dtype=jnp.int32), len(stop)),
        jnp.concatenate([jnp.zeros_like(stop), change]),
        jnp.concatenate([change, stop]),
        jnp.concatenate([lost & ~ill, lost & ill]),
        jnp.tile(subjects, 2),
    )
    return sets._replace(opens=sets.opens[: len(stop) + 2])


def _untied_sets(stop: Array, lost: Array) -> RiskSets:
    """Simulated censoring times are never tied, so each subject's rank can be its slot.

    XLA sorts one array of integers many times faster than anything else. Positive floats sort as their bits do, and
    the lowest bits, which matter least, carry the row numbers.
    """
    bits, rows = lax.bitcast_convert_type(stop, jnp.int64), jnp.arange(len(stop), dtype=jnp.int64)
    low = (1 << (len(stop) - 1).bit_length()) - 1
    order = (lax.sort(bits & ~low | rows, is_stable=False) & low).astype(jnp.int32)
    slots = jnp.arange(len(stop) + 1, dtype=jnp.int32)
    return RiskSets(slots == 0, total_by(slots[1:], order, len(stop)), lost)


def _left_out_errors(weighting: Weighting, parameters: Parameters, cluster: Array, clusters: int) -> Array:
    case = (cluster[:, None] != jnp.arange(clusters, dtype=cluster.dtype)[None, :]).astype(parameters.theta.dtype)
    refitted, solved = weighting.refit(case, exact=True)
    changes = (
        jax.vmap(parameters.one_step, in_axes=1)(refitted.weights()) - parameters.report(parameters.theta)[None, :]
    )
    return jnp.where(solved.all(), jnp.sqrt((clusters - 1) / clusters * (changes**2).sum(0)), jnp.nan)
