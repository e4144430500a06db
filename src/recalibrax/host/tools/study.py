"""Simulation studies: many cohorts drawn, fitted and given standard errors in one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

import jax
import numpy as np

from recalibrax.core.forms import FormName, linear_names
from recalibrax.core.simulate import Scenario
from recalibrax.core.status import Status
from recalibrax.core.study import Setting, StudyPlan
from recalibrax.host.base.checks import check_choice, check_count, check_level
from recalibrax.host.base.display import Readable, note_lines, percent, text_table
from recalibrax.host.base.errors import InputError, Note
from recalibrax.host.base.limits import MAX_COX_COLUMNS, MAX_REPLICATES, MAX_ROWS, MAX_SEED, require_memory
from recalibrax.host.base.runtime import in_float64, padded_size, put
from recalibrax.host.base.target import NONE
from recalibrax.host.data.outcome import FEW_CLUSTERS, effective_count
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.inference import degrees_of_freedom
from recalibrax.host.model.layout import Layout
from recalibrax.host.model.uncertainty import critical_value
from recalibrax.host.tools import simulate
from recalibrax.host.tools.study_batches import run_cohorts

if TYPE_CHECKING:
    import pandas as pd

Generator = Literal["competing_risks", "illness_death"]
CensoringName = Literal["by_risk", "kaplan_meier", "cox"]

_ROUNDING = 1e-12
CENSORING = {
    "by_risk": "weights by group of risk",
    "kaplan_meier": "Kaplan-Meier weights",
    "cox": "Cox weights",
    None: "the censored left out",
}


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

        errors = pd.DataFrame(self.estimates - self.truth)[self.ok]
        se = pd.DataFrame(self.se)[self.ok]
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
    generator: Generator = "competing_risks",
    risks: float | Sequence[float] | None = None,
    form: FormName = "full",
    censoring: CensoringName | None = "by_risk",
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
    check_choice("generator", generator, get_args(Generator))
    check_choice("form", form, linear_names())
    check_choice("censoring", censoring, CENSORING)
    check_choice("by_state", by_state, (False, True))
    n = check_count("n", n, 2, MAX_ROWS)
    cohorts = check_count("cohorts", cohorts, 2, MAX_REPLICATES)
    level = check_level(level)
    cluster_size = check_count("cluster_size", cluster_size, 1, n - 1)
    if generator == "illness_death":
        scenario, ill_dropout = simulate.illness_death_settings(
            simulate.ILLNESS_RISKS if risks is None else risks, **settings
        )
    else:
        scenario = simulate.scenario(simulate.RISK if risks is None else risks, **settings)
        ill_dropout = None
    count = len(scenario.risks)
    clusters = -(-n // cluster_size)
    effective = effective_count(np.bincount(np.arange(n) // cluster_size))
    labels = (NONE, *range(1, count + 1)) if ill_dropout is None else simulate.STATES
    layout = Layout(form, Coding(labels, single=count == 1))
    truth = _true_parameters(scenario, layout)
    require_memory(
        cohorts * (64 * len(truth) + 32), f"Holding {cohorts:,} cohorts' estimates", "Ask for fewer cohorts."
    )
    plan = StudyPlan(
        size=padded_size(n),
        form=layout.canonical,
        censoring=censoring if scenario.censored > 0 else None,
        by_state=bool(by_state) and ill_dropout is not None,
        covariates=check_count("covariates", covariates, 1, MAX_COX_COLUMNS),
        cluster_size=cluster_size,
        few_clusters=clusters if cluster_size > 1 and effective < FEW_CLUSTERS else 0,
    )
    setting = jax.device_put(Setting(scenario, ill_dropout, put(np.ones(n), plan.size), layout.ideal, truth))
    words = np.random.SeedSequence(check_count("seed", seed, 0, MAX_SEED)).generate_state(cohorts, np.uint64)
    seeds = (words >> np.uint64(1)).astype(np.int64)
    found = run_cohorts(plan, setting, seeds, n)
    ok = found.status[:, None] == Status.OK
    estimates = np.where(ok, found.estimate, np.nan)
    freedom = degrees_of_freedom(effective) if plan.few_clusters else None
    margin = found.interval_se * critical_value(level, freedom)
    description = f"{cohorts:,} cohorts of {n:,} subjects" + (f" in {clusters:,} clusters" if cluster_size > 1 else "")
    if scenario.censored > 0:
        description += f", {percent(scenario.censored)} censored, with {CENSORING[censoring]}"
        description += " by state" if plan.by_state and censoring else ""
    return Study(
        description=description,
        parameters=layout.names,
        truth=truth,
        estimates=estimates,
        se=np.where(ok, found.se, np.nan),
        lower=estimates - margin,
        upper=estimates + margin,
        events=found.events,
        status=np.asarray(found.status),
        seeds=seeds,
        level=level,
    )


def _true_parameters(scenario: Scenario, layout: Layout) -> np.ndarray:
    matrix = np.column_stack([scenario.intercept, scenario.slope])
    truth = layout.vector(matrix)
    if not np.allclose(layout.matrices(truth), matrix, rtol=0, atol=_ROUNDING):
        raise InputError(
            f"The {layout.form!r} form cannot express the true `slope`, so its parameters have no true values to be "
            "judged against. Use a fuller `form`, or a simpler `slope`."
        )
    return truth
