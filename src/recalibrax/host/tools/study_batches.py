"""Running the cohorts of a simulation study, in batches that suit the machine."""

from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np

from recalibrax.core import study as batch
from recalibrax.core.status import Status
from recalibrax.core.study import Replicate, Setting, StudyPlan
from recalibrax.host.base.runtime import in_threads
from recalibrax.host.bootstrap.dispatch import choose_batching
from recalibrax.host.data.by_risk import RiskScores, risk_groups
from recalibrax.host.data.censoring import FollowUp
from recalibrax.host.model.few_events import at_least, too_few

_SUBJECTS_IN_CACHE = 2**12
_SUBJECTS_PER_CALL = 2**17  # enough to hide the cost of a call


class Found(NamedTuple):
    """The cohorts are on the first axis."""

    estimate: np.ndarray
    se: np.ndarray
    interval_se: np.ndarray
    events: np.ndarray  # in the rarest destination
    status: np.ndarray


def run_cohorts(plan: StudyPlan, setting: Setting, seeds: np.ndarray, n: int) -> Found:
    """Chunks that fit in cache go out from a thread for each core, since XLA does not spread this work by itself."""
    categories = len(setting.scenario.risks) + 1
    width = (categories**2 + len(setting.truth) + plan.covariates) * (1 + plan.few_clusters)
    lanes, _, threads = choose_batching(plan.size, width)
    together = lanes
    if jax.default_backend() == "cpu":
        together = min(lanes, -(-_SUBJECTS_IN_CACHE // plan.size))
        lanes = max(lanes, _SUBJECTS_PER_CALL // plan.size)
        lanes -= lanes % together

    def chunk(first: int) -> Found:
        drawn = _draw(plan, setting, seeds.take(np.arange(first, first + lanes), mode="clip"))
        groups = _risk_groups(plan, drawn, n, len(seeds) - first) if plan.censoring == "by_risk" else None
        return _with_floors(jax.device_get(_analyse(plan, setting, drawn, groups, together)))

    chunks = in_threads(chunk, range(0, len(seeds), lanes), threads)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(seeds)], *chunks)


def _risk_groups(plan: StudyPlan, cohorts: Any, n: int, wanted: int) -> np.ndarray:
    """The groups that `rx.ByRisk` makes in the first `wanted` cohorts, as (cohorts, stays)."""
    predictions, time, event, onset = jax.device_get((cohorts.predictions, cohorts.time, cohorts.event, cohorts.onset))
    sampling = (np.arange(plan.size) < n).astype(np.float64)
    stop = np.minimum(time, 1)
    lost = (event == 0) & (time < 1)
    stays_each = 2 if plan.by_state else 1
    groups = np.zeros((len(time), plan.size * stays_each), np.int32)
    for lane in range(min(wanted, len(time))):
        follow_up = FollowUp(stop[lane], lost[lane])
        state = np.zeros(plan.size, int)
        real = slice(None)
        if plan.by_state:
            stays = batch.stays_by_state(onset[lane], stop[lane], lost[lane])
            real = np.flatnonzero(stays[2] > stays[1])  # type: ignore[assignment]
            state, starts, stops, losses, subjects = (part[real] for part in stays)
            follow_up = FollowUp(stops, losses, subjects, starts)
        groups[lane, real] = risk_groups(follow_up, state, RiskScores.of(predictions[lane], 0), sampling)
    return groups


def _with_floors(found: Any) -> Found:
    """The standard errors that the intervals use, as in `rx.recalibrate`."""
    counts = found.counts.round().astype(int)
    wide = np.array(found.interval_covariance)
    finite = np.isfinite(wide + found.expected_covariance).all((1, 2))
    few = finite & (found.status == Status.OK) & too_few(counts.min(1), wide.shape[1] / (counts.shape[1] - 1))
    wide[few] = at_least(wide[few], found.expected_covariance[few])
    errors = np.sqrt(np.einsum("cpp->cp", wide).clip(0))
    return Found(found.estimate, found.se, errors, counts[:, 1:].min(1), found.status)


@partial(jax.jit, static_argnames="plan")
def _draw(plan: StudyPlan, setting: Setting, seeds: jax.Array) -> Any:
    return jax.vmap(lambda seed: batch.draw(plan, setting, jax.random.key(seed)))(seeds)


@partial(jax.jit, static_argnames=("plan", "together"))
def _analyse(plan: StudyPlan, setting: Setting, cohorts: Any, groups: Any, together: int) -> Replicate:
    return jax.lax.map(lambda one: batch.analyse(plan, setting, *one), (cohorts, groups), batch_size=together)
