"""The sections about the predictions as they came: the cohort, each transition, subgroups and horizons."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from matplotlib.axes import Axes

from recalibrax import plots
from recalibrax.app.analysis import Analysis
from recalibrax.app.naming import category
from recalibrax.app.report.blocks import Beside, Block, Grid, ReportSection, grid_of
from recalibrax.app.report.pictures import Picture
from recalibrax.app.report.words import IDEALS, in_report_order, measure_title, risk_of, with_interval
from recalibrax.app.sample import Sample
from recalibrax.host.assessment.compare import Comparison
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import number, p_value, percent, share, span
from recalibrax.host.data.cohort_summary import UNIT_WEIGHT

_COMPARED = ("observed_expected", "slope", "auc")
_MOST_PANELS = 12


def cohort(analysis: Analysis) -> ReportSection:
    sample = analysis.sample
    outcome = analysis.outcome
    rows = []
    for label, each in analysis.transitions.items():
        low, high = each.predicted_range
        rows.append(
            [
                category(label),
                f"{each.n_events:,}",
                share(each.observed_risk),
                share(each.mean_predicted),
                f"{share(low)} to {share(high)}",
            ]
        )
    weighted = (
        ""
        if outcome.is_plain
        else "The observed risk is weighted, so it is not the share of the events among the subjects."
    )
    censoring = "Every outcome is known."
    if outcome.censoring_assumption:
        censoring = f"Censoring: {outcome.censoring_method}. {outcome.censoring_assumption}"
    if outcome.max_weight > 1 + UNIT_WEIGHT:
        censoring += f" The largest weight is {outcome.max_weight:.2f},"
        censoring += f" and the effective sample size is {outcome.effective_n:,.0f}."
    caption = "Subjects of known status stand in for the censored. No weight is capped."
    weights = Picture(lambda axs: plots.weights(outcome, ax=axs[0]).set_title(""), caption, (3.9, 2.1))
    events = Grid(["Outcome", "Events", "Observed risk", "Mean predicted", "Range predicted"], rows, weighted)
    counts = Beside([flow(sample), weights]) if outcome.n_unknown else flow(sample)
    return ReportSection("Cohort", [f"The predictions are for the {outcome.target}.", counts, events, censoring])


def flow(sample: Sample) -> Grid:
    outcome = sample.outcome
    clusters = "" if outcome.n_clusters is None else f", in {outcome.n_clusters:,} clusters"
    steps = [(f"Rows in {sample.table.path.name}", sample.rows_read)]
    steps += [(f"Left out: {reason}", rows) for reason, rows in sample.left_out]
    steps += [(f"Analysed{clusters}", outcome.n_subjects)]
    analysed = len(steps) - 1
    if outcome.n_unknown:
        steps += [("Censored before the horizon, so of unknown status", outcome.n_unknown)]
    steps += [(f"Known: {category(label)}", count) for label, count in outcome.counts.items()]
    return Grid(["Flow of subjects", "Number"], [[step, f"{count:,}"] for step, count in steps], marked=analysed)


def transitions(analysis: Analysis) -> ReportSection:
    guide = (
        "A slope below 1 means that the predictions are too extreme, and above 1 too compressed. Observed / expected "
        "above 1 means that they are too low on average. The distances are between the smooth curve and the diagonal."
    )
    assessments = list(analysis.transitions.values())

    def decision_curves(axs: Sequence[Axes]) -> None:
        for ax, each in zip(axs, assessments, strict=True):
            plots.decision_curve(each, ax=ax)

    caption = "Net benefit of acting on those whose predicted risk reaches a threshold, before any update."
    benefit = Picture(decision_curves, caption, (4.8, 3.0), len(assessments))
    return ReportSection("Calibration", [guide, *(_transition(analysis, each) for each in assessments), benefit])


def _transition(analysis: Analysis, assessment: Assessment) -> Beside:
    bootstrap = analysis.bootstraps.get(assessment.event)
    header = ["Measure", "Estimate", "Ideal", f"{percent(assessment.level)} interval"]
    if bootstrap:
        header.append("Bootstrap")
    rows = []
    for name in in_report_order(list(assessment)):
        value, _, *ends = assessment[name]
        rows.append([measure_title(name), number(value), IDEALS.get(name, ""), span(*ends)])
        if bootstrap:
            rows[-1].append(span(*analysis.interval(bootstrap, name)) if name in bootstrap.draws else "")
    tests = {
        "intercept and slope are ideal": assessment.test,
        "curve is a straight line in the log odds": assessment.curvature_test,
    }
    caption = " ".join(f"Test that the {what}: {p_value(test.p_value)}." for what, test in tests.items() if test)
    picture = Picture(lambda axs: plots.calibration(assessment, ax=axs[0]), "The histogram shows the predicted risks.")
    return Beside([Grid(header, rows, caption), picture], risk_of(assessment), assessment.verdict())


def comparisons(analysis: Analysis) -> Iterator[ReportSection]:
    blocks = [
        block for column, each in analysis.subgroups.items() for block in _compared(column, each.before, each.after)
    ]
    if blocks:
        lead = "Before any update, except where a column says otherwise."
        if analysis.outcome.censoring_is_estimated:
            lead += " Censoring is estimated within each subgroup."
        yield ReportSection("Subgroups", [lead, *blocks])
    if analysis.horizons:
        unit = analysis.config.target.time_unit
        lead = "Before any update. The differences are paired, since the subjects are the same."
        yield ReportSection(
            "Horizons", [lead, *_compared(f"horizon ({unit})" if unit else "horizon", analysis.horizons, {})]
        )


def _compared(by: str, comparisons: Mapping[Label, Comparison], after: Mapping[Label, Comparison]) -> Iterator[Block]:
    for label, comparison in comparisons.items():
        yield _comparison_grid(by, comparison, after.get(label))
        if len(comparison) <= _MOST_PANELS:
            caption = f"Calibration for {category(label)}, by {by}. Each panel has its own scale."
            yield Picture(partial(panel, comparison), caption, (3.3, 3.7), len(comparison))


def _comparison_grid(by: str, comparison: Comparison, after: Comparison | None) -> Grid:
    first, *others = comparison
    differences = {f"{name} minus {first}": comparison.difference(name) for name in others}
    blanks = ["" for _ in differences]
    columns = {
        f"{risk_of(comparison[first])}, by {by}": [*map(str, comparison), *differences],
        "Subjects": [f"{each.n:,}" for each in comparison.values()] + blanks,
        "Events": [f"{each.n_events:,}" for each in comparison.values()] + blanks,
    }
    for key in _COMPARED:
        columns[measure_title(key)] = [
            with_interval(each[key]) for each in (*comparison.values(), *differences.values())
        ]
        if key == "observed_expected" and after is not None:
            columns["O/E after the update"] = [with_interval(after[name][key]) for name in comparison] + blanks
    caption = f"Estimates with {percent(comparison.level)} intervals, not adjusted for the number of comparisons."
    if comparison.what == "subgroup":
        caption += " The verdict is adjusted, so it may pass over an interval that narrowly misses the ideal."
    return grid_of(columns, caption)._replace(stacked=True)


def panel(result: object, axs: Sequence[Axes]) -> None:
    plots.panel(result, axs=axs, groups=5)  # type: ignore[arg-type]
