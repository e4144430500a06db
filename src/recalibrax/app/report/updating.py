"""The sections about the update: its equation, its posterior, and its performance on subjects that it has not seen."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from recalibrax import plots
from recalibrax.app.analysis import CROSS_VALIDATION, FIT, UPDATE, Analysis
from recalibrax.app.naming import category
from recalibrax.app.report.blocks import Block, EquationBlock, Grid, Items, ReportSection, grid_of
from recalibrax.app.report.pictures import Picture
from recalibrax.app.report.validation import flow, panel
from recalibrax.app.report.words import (
    LOSSES,
    candidate,
    capital,
    change,
    in_a_series,
    measure_title,
    with_interval,
)
from recalibrax.host.base.display import number, percent, span
from recalibrax.host.model.equation import equation_caption, equation_lines
from recalibrax.host.model.layout import Layout
from recalibrax.host.posterior.performance import GroupPerformance
from recalibrax.host.posterior.result import Posterior
from recalibrax.host.tools.cross_validate_result import NO_UPDATE, POSTERIOR, SHRUNK, CrossValidation
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.shrunk import Update

_HELD_OUT = ("calibration_in_the_large", "slope")
_MOST_SITES = 60
_RULES = {
    "none": "unadjusted",
    "curvature": "matched to the jackknife covariance",
    "effective_size": "scaled by the variance of its score",
}


def sections(analysis: Analysis) -> Iterator[ReportSection]:
    fit = analysis.fit
    validation = analysis.cross_validation
    if analysis.shrunk:
        yield ReportSection(UPDATE, list(_shrunk(analysis, analysis.shrunk)))
    if fit or FIT in analysis.failures:
        yield ReportSection(FIT, list(_fit(analysis, fit)) if fit else [analysis.failures[FIT]])
    if validation:
        yield ReportSection(CROSS_VALIDATION, list(_cross_validation(analysis, validation)))
    if analysis.posterior:
        yield ReportSection("Posterior", list(_posterior(analysis, analysis.posterior)))
    if analysis.evaluation:
        yield ReportSection("Holdout", list(_holdout(analysis)))


def equation(layout: Layout, values: np.ndarray) -> EquationBlock:
    return EquationBlock(equation_lines(layout, values), equation_caption(layout))


def _shrunk(analysis: Analysis, update: Update) -> Iterator[Block]:
    yield (
        "This is the update that is saved. Its coefficients are shrunk toward no change, by amounts learned from the "
        "data, so that it does not repeat this cohort's noise."
    )
    lines, caption = equation(update.record.layout, update.coefficients)
    if update.groups:
        caption += " This is the update of the average site, and of a new one."
    yield EquationBlock(lines, caption)
    if update.groups and len(update.groups) <= _MOST_SITES:
        yield Grid(*update.record.site_table(), "Each site's update, partially pooled.")
    if not update.groups:
        yield from _effect(analysis, update)


def _effect(analysis: Analysis, model: Fit | Update) -> Iterator[Block]:
    if len(model.destinations) > 1:
        kept = {label: risks[analysis.sample.outcome.kept] for label, risks in analysis.sample.risks.items()}
        caption = "What the update does to each prediction. This shows its effect, and not its performance."
        yield Picture(lambda axs: plots.scatter(model, kept, ax=axs[0]), caption, (3.9, 3.9))


def _fit(analysis: Analysis, fit: Fit) -> Iterator[Block]:
    record = fit.record
    layout = record.layout
    bootstrap = analysis.fit_bootstrap
    how = "Firth's penalised likelihood" if record.firth else "maximum likelihood"
    yield f"{capital(layout.title)}, fitted by {how}."
    if analysis.saved_part == FIT:
        yield equation(layout, fit.coefficients)
    else:
        yield "These unshrunken coefficients are for inference. They are not the update that is saved."
    interval = f"{percent(fit.level)} interval"
    columns = fit.coefficient_table().columns("Coefficient", "Estimate", "Ideal", "Standard error", interval)
    if bootstrap:
        rows = bootstrap.rows(analysis.config.bootstrap.interval)
        columns["Bootstrap"] = [span(row["lower"], row["upper"]) for row in rows]
    test = fit.lr_test or fit.wald_test
    yield grid_of(columns, f"Test of ideal calibration: {test}." if test else "")
    if analysis.saved_part == FIT:
        yield from _effect(analysis, fit)


def _cross_validation(analysis: Analysis, validation: CrossValidation) -> Iterator[Block]:
    count = len(analysis.coded.coding.categories) - 1
    level = percent(analysis.config.level)
    names = list(validation.held_out)
    yield (
        f"Each update was fitted to all but one of {validation.fold.max() + 1} folds and scored on that one. Lower is "
        f"better. The {level} intervals are approximate."
    )
    rows = [[capital(candidate(name, count))] for name in names]
    for name, row in zip(names, rows, strict=True):
        for loss in LOSSES:
            row += [
                f"{validation.losses.of(name, loss).value:.4f}",
                "" if name == NO_UPDATE else change(validation.difference(name, loss=loss)),
            ]
    caption = (
        "The recommendation is marked: the better of no update and the shrunken one, unless a form is clearly better."
    )
    if validation.separate_sums:
        caption += f" Before renormalising, the separate fits summed to {span(*validation.separate_sums[:2])}."
    yield Grid(
        ["Update", "Log loss", "Change", "Brier score", "Change"], rows, caption, names.index(validation.recommended)
    )
    configured = Layout(analysis.config.update.form, analysis.coded.coding).canonical.name
    shown = dict.fromkeys([NO_UPDATE, SHRUNK, validation.recommended, configured, POSTERIOR])
    rows = [
        [
            f"{category(label)}: {candidate(name, count)}",
            *(with_interval(validation.calibration[name][label][key]) for key in _HELD_OUT),
        ]
        for label in analysis.transitions
        for name in shown
        if name in names
    ]
    caption = (
        "Pooled over the folds. An update's held-out predictions are nearly right on average by construction; only "
        "independent data can test that."
    )
    yield Grid(["Held-out calibration", *map(measure_title, _HELD_OUT)], rows, caption)


def _posterior(analysis: Analysis, drawn: Posterior) -> Iterator[Block]:
    record = drawn.record
    layout = record.layout
    share = record.pull.share
    rules = in_a_series([_RULES[rule] for rule in sorted(set(record.adjustment))])
    if len(set(record.adjustment)) > 1:
        rules += ", depending on the site"
    pull = "" if share is None else f" It shrank the update by {share:.0%}."
    yield Items(
        [
            ("Prior", f"{capital(record.prior)}.{pull} Shrinkage flatters a model, so judge it by Calibration, above."),
            ("Likelihood", f"{capital(rules)}."),
            ("Inference", f"{capital(str(drawn.diagnostics))}."),
        ]
    )
    lines, caption = equation(layout, drawn.coefficients)
    which = "These are the average site's" if drawn.groups else "These are"
    yield EquationBlock(
        lines, f"{caption} {which} posterior means; the saved update averages q over the draws instead."
    )
    interval = f"{percent(drawn.level)} credible interval"
    columns = drawn.coefficient_table().columns("Coefficient", "Mean", "Ideal", "SD", interval)
    columns["Chance below ideal"] = [f"{chance:.3f}" for chance in (record.values < layout.ideal).mean((0, 1))]
    if record.groups is not None:
        columns["SD between sites"] = [*map(number, record.groups.spread.mean((0, 1)))]
    yield grid_of(columns)
    if drawn.groups and len(drawn.groups) <= _MOST_SITES:
        for own, row in enumerate(layout.basis):
            names = [drawn.parameters[entry.argmax()] for entry in row[[0, own + 1]] if entry.any()]
            size = (4.7, 1.1 + 0.21 * (len(drawn.groups) + 2))
            yield Picture(partial(_forests, drawn, names), "Each site's update, partially pooled.", size, len(names))
    if analysis.by_site:
        yield _by_site(analysis.by_site)


def _forests(drawn: Posterior, names: list[str], axs: Sequence[Axes]) -> None:
    for name, ax in zip(names, axs, strict=True):
        plots.forest(drawn, name, ax=ax).locator_params("x", nbins=5)


def _by_site(scores: GroupPerformance) -> Grid:
    titles = {"no_update": "No update", "within_site": "Updated, within a site", "new_site": "Updated, at a new site"}
    rows = [
        [
            title,
            f"{scores.log_loss[key]:.4f}",
            change(scores.change[key]) if key in scores.change else "",
            f"{scores.brier[key]:.4f}",
        ]
        for key, title in titles.items()
    ]
    caption = (
        f"Within a site: {scores.folds} folds in each. At a new site: each was left out in turn. "
        f"The {percent(scores.level)} intervals are approximate."
    )
    return Grid(["Held-out performance", "Log loss", "Change", "Brier score"], rows, caption)


def _holdout(analysis: Analysis) -> Iterator[Block]:
    evaluation = analysis.evaluation
    holdout = analysis.holdout
    assert evaluation is not None
    assert holdout is not None
    yield f"The saved update, on subjects that it was not fitted to. {evaluation.verdict()}"
    yield flow(holdout)
    losses = {title: getattr(evaluation, loss) for loss, title in LOSSES.items()}
    rows = [
        [title, with_interval(each["before"]), with_interval(each["after"]), change(each["change"])]
        for title, each in losses.items()
    ]
    rows += [
        [
            f"{measure_title(key)}: {category(label)}",
            *(with_interval(stage[label][key]) for stage in (evaluation.before, evaluation.after)),
            "",
        ]
        for label in analysis.transitions
        for key in ("slope", "observed_expected", "ici")
    ]
    yield Grid(["", "Before", "After", "Change"], rows, f"Estimates with {percent(analysis.config.level)} intervals.")
    yield Picture(partial(panel, evaluation), "Calibration in the holdout.", (3.5, 3.9), len(evaluation.before))
