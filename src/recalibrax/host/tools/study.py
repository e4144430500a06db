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
from recalibrax.host.base.terms import argument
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
    """The fits to many simulated cohorts, from `study`. `to_frame` sums up their performance.

    A bias, or a gap between the coverage and the `level`, within about two Monte Carlo errors may be chance.

    Attributes:
        description: The design, in words.
        parameters: The names of the free parameters.
        truth: Their true values (parameters,).
        estimates: Each cohort's estimates (cohorts, parameters), with NaN where it has none.
        se: Their standard errors, in the same shape.
        lower: The lower ends of their intervals, in the same shape.
        upper: The upper ends.
        events: The subjects seen to reach each cohort's rarest destination (cohorts,).
        status: An `rx.Status` code for each cohort (cohorts,).
        seeds: Cohort r is the one that the generator in `rx.simulate` draws with `seed=seeds[r]`.
        level: The confidence level of the intervals.

    Example:
        >>> found = study(256, cohorts=200, slope=0.8)
        >>> found.estimates.shape, found.truth.tolist()
        ((200, 2), [0.0, 0.8])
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
        """A note if some cohorts have no estimate, with the reasons."""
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
        """The figures of `to_frame`, as the text that printing shows."""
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
    """Estimate the bias, error and Wald coverage of `rx.recalibrate` by simulation.

    Use it to see how many subjects a validation needs, or what the wrong censoring model costs. Unlike
    `rx.recalibrate`, it never refuses a cohort for an emptied risk set.

    Args:
        n: The number of subjects in each cohort.
        cohorts: The number of cohorts. With 1,000, a coverage near 95% has a Monte Carlo error of 0.7 points.
        generator: "competing_risks" or "illness_death", the function of `rx.simulate` that draws them.
        risks: Each destination's risk for a typical subject, by default the generator's own.
        form: The form to fit, which must be able to express the true slope.
        censoring: "by_risk", "kaplan_meier", "cox" (on the covariates), or None to leave the censored out.
        by_state: For illness-death, whether censoring is estimated within each state.
        covariates: How many standard normal covariates to draw. Only the first drives the risks.
        cluster_size: The number of consecutive subjects in each cluster.
        level: The confidence level of the intervals.
        seed: Cohort r depends only on the settings, the seed and r.
        **settings: The generator's others, such as the true `slope` and the share `censored`.

    Returns:
        A `Study`, with every cohort's estimates and their performance.

    References:
        Morris, White and Crowther (2019). Using simulation studies to evaluate statistical methods. Statistics in
            Medicine 38, 2074-2102.

    Example:
        >>> study(256, cohorts=200, slope=0.8).to_frame()[["parameter", "truth", "coverage"]].round(2)
           parameter  truth  coverage
        0  intercept    0.0      0.94
        1      slope    0.8      0.96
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
            f"The {layout.form!r} form cannot express the true {argument('slope')}, so its parameters have no true "
            f"values to be judged against. Use a fuller {argument('form')}, or a simpler {argument('slope')}."
        )
    return truth
