"""Simulation studies: many cohorts drawn, fitted and given standard errors in one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

from recalibrax.core import study as batch
from recalibrax.core.forms import FORMS
from recalibrax.core.simulate import Scenario
from recalibrax.core.status import Status
from recalibrax.core.study import Replicate, Setting, StudyPlan
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.display import Readable, note_lines, percent, text_table
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import MAX_COX_COLUMNS, MAX_REPLICATES, MAX_ROWS, MAX_SEED, require_memory
from recalibrax.host.base.runtime import in_float64, in_threads, padded_size, put
from recalibrax.host.base.target import NONE
from recalibrax.host.bootstrap.dispatch import choose_batching
from recalibrax.host.data.by_risk import RiskScores, risk_groups
from recalibrax.host.data.censoring import FollowUp
from recalibrax.host.data.outcome import FEW_CLUSTERS, effective_count
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.design import Layout
from recalibrax.host.model.few_events import at_least, too_few
from recalibrax.host.model.inference import Uncertainty, degrees_of_freedom
from recalibrax.host.tools import simulate

if TYPE_CHECKING:
    import pandas as pd

GENERATORS = ("competing_risks", "illness_death")
CENSORING = {
    "by_risk": "weights by group of risk",
    "kaplan_meier": "Kaplan-Meier weights",
    "cox": "Cox weights",
    None: "the censored left out",
}

_SUBJECTS_IN_CACHE = 2**12
_SUBJECTS_PER_CALL = 2**17  # enough to hide the cost of a call


@dataclass(frozen=True, eq=False, repr=False)
class Study(Readable):
    """`estimates`, `se`, `lower` and `upper` are (cohorts, parameters), with NaN where `status` is not `rx.Status.OK`.

    Cohort r is the one that the generator in `rx.simulate` draws with `seed=seeds[r]`. `events` counts the subjects
    seen to reach its rarest destination.
    """

    description: str
    parameters: tuple[str, ...]
    truth: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    events: np.ndarray
    status: np.ndarray
    seeds: np.ndarray
    level: float

    @property
    def ok(self) -> np.ndarray:
        """Whether each cohort has an estimate."""
        return self.status == Status.OK

    @property
    def notes(self) -> tuple[Note, ...]:
        if self.ok.all():
            return ()
        counts = enumerate(np.bincount(self.status))
        reasons = "; ".join(f"{count:,} because {Status(code).reason}" for code, count in counts if code and count)
        message = (
            f"{int((~self.ok).sum()):,} of {len(self.ok):,} cohorts have no estimate: {reasons}. "
            "The figures describe the others, and so flatter the method."
        )
        return (Note("failed_cohorts", message),)

    def to_frame(self) -> "pd.DataFrame":
        """A row for each parameter: bias, errors and coverage, each with its Monte Carlo error in a column `*_mcse`."""
        import pandas as pd

        errors, se = pd.DataFrame(self.estimates - self.truth)[self.ok], pd.DataFrame(self.se)[self.ok]
        covered = pd.DataFrame((self.lower <= self.truth) & (self.truth <= self.upper))[self.ok].astype(float)
        columns = {"parameter": self.parameters, "truth": self.truth, "cohorts": len(errors)}
        columns |= {"bias": errors.mean(), "bias_mcse": errors.sem()}
        # The delta method for a root, which unlike the usual formula does not assume normal estimates.
        for name, squares in (
            ("empirical_se", (errors - errors.mean()) ** 2 * len(errors) / max(len(errors) - 1, 1)),
            ("reported_se", se**2),
            ("rmse", errors**2),
        ):
            columns |= {name: squares.mean() ** 0.5, f"{name}_mcse": squares.sem() / (2 * squares.mean() ** 0.5)}
        return pd.DataFrame(columns | {"coverage": covered.mean(), "coverage_mcse": covered.sem(ddof=0)})

    def summary(self) -> str:
        measures = ("bias", "empirical_se", "reported_se", "rmse", "coverage")
        rows = [
            [row["parameter"], f"{row['truth']:g}", *(f"{row[m]:.4f} ({row[f'{m}_mcse']:.4f})" for m in measures)]
            for row in self.to_frame().to_dict("records")
        ]
        header = ["", "truth", "bias", "empirical se", "reported se", "rmse", f"{percent(self.level)} coverage"]
        closing = f"Monte Carlo errors are in brackets. A cohort has {self.events.mean():,.0f} events on average"
        closing += "." if "intercept" in self.parameters else " in its rarest destination."
        return "\n".join([f"Study of {self.description}", text_table(header, rows), closing, *note_lines(self.notes)])


@in_float64()
def study(
    n: int,
    cohorts: int = 1000,
    *,
    generator: str = "competing_risks",
    risks: float | Sequence[float] | None = None,
    form: str = "full",
    censoring: str | None = "by_risk",
    by_state: bool = True,
    covariates: int = 1,
    cluster_size: int = 1,
    level: float = 0.95,
    seed: int = 0,
    **settings: Any,
) -> Study:
    """The bias, error and Wald coverage of `rx.recalibrate` over simulated `cohorts` of `n` subjects.

    `generator` names a function of `rx.simulate`, which gets `risks`, `covariates`, `cluster_size` and the `settings`.
    `censoring` is "by_risk", "kaplan_meier", "cox" (on the covariates), or None to leave the censored out. Cohort r
    depends only on the settings, the seed and r.

    Unlike `rx.recalibrate`, this never refuses a cohort for an emptied risk set.
    """
    check_choice("generator", generator, GENERATORS)
    check_choice("form", form, FORMS)
    check_choice("censoring", censoring, CENSORING)
    check_choice("by_state", by_state, (False, True))
    n, cohorts = check_count("n", n, 2, MAX_ROWS), check_count("cohorts", cohorts, 2, MAX_REPLICATES)
    level, cluster_size = check_level(level), check_count("cluster_size", cluster_size, 1, n - 1)
    if generator == "illness_death":
        scenario, ill_dropout = simulate.illness_death_settings(
            simulate.ILLNESS_RISKS if risks is None else risks, **settings
        )
    else:
        scenario, ill_dropout = simulate.scenario(simulate.RISK if risks is None else risks, **settings), None
    count, clusters = len(scenario.risks), -(-n // cluster_size)
    effective = effective_count(np.bincount(np.arange(n) // cluster_size))
    labels = (NONE, *range(1, count + 1)) if ill_dropout is None else simulate.STATES
    layout = Layout(form, Coding(labels, single=count == 1))
    truth = _true_parameters(scenario, layout)
    require_memory(
        cohorts * (64 * len(truth) + 32), f"Holding {cohorts:,} cohorts' estimates", "Ask for fewer cohorts."
    )
    plan = StudyPlan(
        size=padded_size(n),
        form="common" if count == 1 and form != "intercept" else form,
        censoring=censoring if scenario.censored > 0 else None,
        by_state=bool(by_state) and ill_dropout is not None,
        covariates=check_count("covariates", covariates, 1, MAX_COX_COLUMNS),
        cluster_size=cluster_size,
        few_clusters=clusters if cluster_size > 1 and effective < FEW_CLUSTERS else 0,
    )
    setting = jax.device_put(Setting(scenario, ill_dropout, put(np.ones(n), plan.size), layout.ideal, truth))
    words = np.random.SeedSequence(check_count("seed", seed, 0, MAX_SEED)).generate_state(cohorts, np.uint64)
    seeds = (words >> np.uint64(1)).astype(np.int64)
    found = _run(plan, setting, seeds, n)
    estimates, se, wide = (np.where(found.status[:, None] == Status.OK, part, np.nan) for part in found[:3])
    unit = np.ones((1, 1))
    margin = wide * Uncertainty(unit, unit, degrees_of_freedom(effective) if plan.few_clusters else None).multiplier(
        level
    )
    description = f"{cohorts:,} cohorts of {n:,} subjects" + (f" in {clusters:,} clusters" if cluster_size > 1 else "")
    if scenario.censored > 0:
        description += f", {percent(scenario.censored)} censored, with {CENSORING[censoring]}"
        description += " by state" if plan.by_state and censoring else ""
    bounds = estimates - margin, estimates + margin
    events = found.events
    return Study(
        description, layout.names, truth, estimates, se, *bounds, events, np.asarray(found.status), seeds, level
    )


def _true_parameters(scenario: Scenario, layout: Layout) -> np.ndarray:
    matrix = np.column_stack([scenario.intercept, scenario.slope])
    truth = np.einsum("kf,kfp->p", matrix, layout.basis) / layout.basis.sum((0, 1))
    if not np.allclose(layout.matrices(truth), matrix, rtol=0, atol=1e-12):
        raise InputError(
            f"The {layout.form!r} form cannot express the true `slope`, so its parameters have no true values to be "
            "judged against. Use a fuller `form`, or a simpler `slope`."
        )
    return truth


class _Found(NamedTuple):
    """The cohorts are on the first axis."""

    estimate: np.ndarray
    se: np.ndarray
    interval_se: np.ndarray
    events: np.ndarray  # in the rarest destination
    status: np.ndarray


def _run(plan: StudyPlan, setting: Setting, seeds: np.ndarray, n: int) -> _Found:
    """Chunks that fit in cache go out from a thread for each core, since XLA does not spread this work by itself."""
    categories = len(setting.scenario.risks) + 1
    width = (categories**2 + len(setting.truth) + plan.covariates) * (1 + plan.few_clusters)
    lanes, _, threads = choose_batching(plan.size, width)
    together = lanes
    if jax.default_backend() == "cpu":
        together, lanes = min(lanes, -(-_SUBJECTS_IN_CACHE // plan.size)), max(lanes, _SUBJECTS_PER_CALL // plan.size)
        lanes -= lanes % together

    def chunk(first: int) -> _Found:
        drawn = _draw(plan, setting, seeds.take(np.arange(first, first + lanes), mode="clip"))
        groups = _risk_groups(plan, drawn, n, len(seeds) - first) if plan.censoring == "by_risk" else None
        return _with_floors(jax.device_get(_analyse(plan, setting, drawn, groups, together)))

    chunks = in_threads(chunk, range(0, len(seeds), lanes), threads)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(seeds)], *chunks)


def _risk_groups(plan: StudyPlan, cohorts: Any, n: int, wanted: int) -> np.ndarray:
    """The groups that `rx.ByRisk` makes in the first `wanted` cohorts, as (cohorts, stays)."""
    predictions, time, event, onset = jax.device_get((cohorts.predictions, cohorts.time, cohorts.event, cohorts.onset))
    sampling = (np.arange(plan.size) < n).astype(np.float64)
    stop, lost = np.minimum(time, 1), (event == 0) & (time < 1)
    groups = np.zeros((len(time), plan.size * (1 + plan.by_state)), np.int32)
    for lane in range(min(wanted, len(time))):
        follow_up, state, real = FollowUp(stop[lane], lost[lane]), np.zeros(plan.size, int), slice(None)
        if plan.by_state:
            stays = batch.stays_by_state(onset[lane], stop[lane], lost[lane])
            real = np.flatnonzero(stays[2] > stays[1])  # type: ignore[assignment]
            state, starts, stops, losses, subjects = (part[real] for part in stays)
            follow_up = FollowUp(stops, losses, subjects, starts)
        groups[lane, real] = risk_groups(follow_up, state, RiskScores.of(predictions[lane], 0), sampling)
    return groups


def _with_floors(found: Any) -> _Found:
    """The standard errors that the intervals use, as in `rx.recalibrate`."""
    counts, wide = found.counts.round().astype(int), np.array(found.interval_covariance)
    finite = np.isfinite(wide + found.expected_covariance).all((1, 2))
    few = finite & (found.status == Status.OK) & too_few(counts.min(1), wide.shape[1] / (counts.shape[1] - 1))
    wide[few] = at_least(wide[few], found.expected_covariance[few])
    errors = np.sqrt(np.einsum("cpp->cp", wide).clip(0))
    return _Found(found.estimate, found.se, errors, counts[:, 1:].min(1), found.status)


@partial(jax.jit, static_argnames="plan")
def _draw(plan: StudyPlan, setting: Setting, seeds: jax.Array) -> Any:
    return jax.vmap(lambda seed: batch.draw(plan, setting, jax.random.key(seed)))(seeds)


@partial(jax.jit, static_argnames=("plan", "together"))
def _analyse(plan: StudyPlan, setting: Setting, cohorts: Any, groups: Any, together: int) -> Replicate:
    return jax.lax.map(lambda one: batch.analyse(plan, setting, *one), (cohorts, groups), batch_size=together)
