"""Simulation studies: many cohorts drawn, fitted and given standard errors in one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from recalibrax.core import study as batch
from recalibrax.core.forms import FORMS
from recalibrax.core.simulate import Scenario
from recalibrax.core.status import Status
from recalibrax.core.study import Plan, Replicate, Setting
from recalibrax.host import simulate
from recalibrax.host.bootstrap.dispatch import choose_batching
from recalibrax.host.design import Layout
from recalibrax.host.display import Readable, note_lines, percent, text_table
from recalibrax.host.errors import InputError, Note, check_choice, check_count, check_level
from recalibrax.host.inference import FEW_CLUSTERS, Uncertainty
from recalibrax.host.limits import MAX_COX_COLUMNS, MAX_REPLICATES, MAX_ROWS, MAX_SEED, require_memory
from recalibrax.host.predictions import Coding
from recalibrax.host.runtime import in_float64, in_threads, padded_size, put
from recalibrax.host.target import NONE

if TYPE_CHECKING:
    import pandas as pd

GENERATORS = ("competing_risks", "illness_death")
CENSORING = {"kaplan_meier": "Kaplan-Meier weights", "cox": "Cox weights", None: "the censored left out"}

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
    censoring: str | None = "kaplan_meier",
    by_state: bool = True,
    covariates: int = 1,
    cluster_size: int = 1,
    level: float = 0.95,
    seed: int = 0,
    **settings: Any,
) -> Study:
    """The bias, error and Wald coverage of `rx.recalibrate` over simulated `cohorts` of `n` subjects.

    `generator` names a function of `rx.simulate`, which gets `risks`, `covariates`, `cluster_size` and the `settings`.
    `censoring` is "kaplan_meier", "cox" (on the covariates), or None to leave the censored out. Cohort r depends only
    on the settings, the seed and r. Unlike `rx.recalibrate`, this never refuses a cohort for an emptied risk set.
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
    labels = (NONE, *range(1, count + 1)) if ill_dropout is None else simulate.STATES
    layout = Layout(form, Coding(labels, single=count == 1))
    truth = _true_parameters(scenario, layout)
    require_memory(
        cohorts * (64 * len(truth) + 32), f"Holding {cohorts:,} cohorts' estimates", "Ask for fewer cohorts."
    )
    plan = Plan(
        size=padded_size(n),
        form="common" if count == 1 and form != "intercept" else form,
        censoring=censoring if scenario.censored > 0 else None,
        by_state=bool(by_state) and ill_dropout is not None,
        covariates=check_count("covariates", covariates, 1, MAX_COX_COLUMNS),
        cluster_size=cluster_size,
        few_clusters=clusters if cluster_size > 1 and clusters < FEW_CLUSTERS else 0,
    )
    setting = jax.device_put(Setting(scenario, ill_dropout, put(np.ones(n), plan.size), layout.ideal, truth))
    words = np.random.SeedSequence(check_count("seed", seed, 0, MAX_SEED)).generate_state(cohorts, np.uint64)
    seeds = (words >> np.uint64(1)).astype(np.int64)
    found = _run(plan, setting, seeds)
    estimates, se, wide = (np.where(found.status[:, None] == Status.OK, part, np.nan) for part in found[:3])
    unit = np.ones((1, 1))
    margin = wide * Uncertainty(unit, unit, clusters - 1 if plan.few_clusters else None).multiplier(level)
    description = f"{cohorts:,} cohorts of {n:,} subjects" + (f" in {clusters:,} clusters" if cluster_size > 1 else "")
    if scenario.censored > 0:
        description += f", {percent(scenario.censored)} censored, with {CENSORING[censoring]}"
        description += " by state" if plan.by_state and censoring else ""
    bounds = estimates - margin, estimates + margin
    events = np.asarray(found.events).round().astype(int)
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


def _run(plan: Plan, setting: Setting, seeds: np.ndarray) -> Replicate:
    """Chunks that fit in cache go out from a thread for each core, since XLA does not spread this work by itself."""
    categories = len(setting.scenario.risks) + 1
    width = (categories**2 + len(setting.truth) + plan.covariates) * (1 + plan.few_clusters)
    lanes, _, threads = choose_batching(plan.size, width)
    together = lanes
    if jax.default_backend() == "cpu":
        together, lanes = min(lanes, -(-_SUBJECTS_IN_CACHE // plan.size)), max(lanes, _SUBJECTS_PER_CALL // plan.size)
        lanes -= lanes % together

    def chunk(first: int) -> Replicate:
        drawn = _draw(plan, setting, seeds.take(np.arange(first, first + lanes), mode="clip"))
        return jax.device_get(_analyse(plan, setting, drawn, together))

    chunks = in_threads(chunk, range(0, len(seeds), lanes), threads)
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(seeds)], *chunks)


@partial(jax.jit, static_argnames="plan")
def _draw(plan: Plan, setting: Setting, seeds: jax.Array) -> Any:
    return jax.vmap(lambda seed: batch.draw(plan, setting, jax.random.key(seed)))(seeds)


@partial(jax.jit, static_argnames=("plan", "together"))
def _analyse(plan: Plan, setting: Setting, cohorts: Any, together: int) -> Replicate:
    return jax.lax.map(partial(batch.analyse, plan, setting), cohorts, batch_size=together)
