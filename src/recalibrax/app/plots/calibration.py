"""Plots of assessments: the curve, a panel of curves, and the decision curve."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import pyplot
from matplotlib.axes import Axes

from recalibrax.app.naming import category
from recalibrax.app.plots.style import COLOURS, DASHES, GUIDE, axes, literal
from recalibrax.host.assessment.bootstrap import AssessmentBootstrap
from recalibrax.host.assessment.result import Assessment, Assessments
from recalibrax.host.base.columns import Column
from recalibrax.host.base.display import percent
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import argument
from recalibrax.host.update.evaluate import Evaluation

_STRIP = 0.12  # the height of the histogram under the curve, as a share of the axis


def calibration(
    assessment: Assessment,
    *,
    ax: Axes | None = None,
    groups: int = 10,
    simultaneous: bool = False,
    bootstrap: AssessmentBootstrap | None = None,
) -> Axes:
    """Observed against predicted risk: the smooth curve with its band, groups of risk, and a histogram of the risks.

    Where the curve lies above the diagonal, the predictions are too low. A curve that is flatter than the diagonal
    means that they are too extreme (Van Calster et al. 2019).

    Args:
        assessment: The result of `assess` for one category.
        ax: The axes to draw on. By default, those of a new figure.
        groups: The number of groups of predicted risk to show as points with intervals; 0 for none.
        simultaneous: Whether the band covers the whole curve at once, and not each point alone.
        bootstrap: A bootstrap of the assessment that includes the curve, to take the band from.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> assessment = rx.assess(cohort["p_death"], outcome, event="death")
        >>> rx.plots.calibration(assessment).get_xlabel()
        'Predicted risk of death'
    """
    if not isinstance(assessment, Assessment):
        raise InputError("`calibration` draws one assessment. For every category at once, use rx.plots.panel.")
    ax = axes(ax)
    _frame(ax, [assessment], groups)
    band = f"{percent(assessment.level)} {'simultaneous' if simultaneous else 'pointwise'} band"
    _curve(ax, assessment, 0, "Smooth curve", band, simultaneous, bootstrap)
    if groups:
        found = assessment.groups(groups)
        value, _, lower, upper = found.observed
        errors = np.clip([value - lower, upper - value], 0, None)
        ax.errorbar(
            found.predicted, value, errors, fmt="o", color="black", ms=3.5, lw=0.8, label="Groups of predicted risk"
        )
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return ax


def panel(
    result: Mapping[Any, Assessment] | Evaluation, *, axs: Sequence[Axes] | None = None, groups: int = 10
) -> np.ndarray:
    """A calibration plot for each category, model, subgroup or horizon.

    Args:
        result: The result of `assess` or `compare`. For that of `evaluate`, each plot has the curves before and after
            the update.
        axs: Axes to draw on, at least one for each plot. By default, those of a new figure.
        groups: The number of groups of predicted risk in each plot; 0 for none.

    Returns:
        The axes, as a flat array.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> assessment = rx.assess(cohort["p_death"], outcome, event="death")
        >>> [ax.get_title() for ax in rx.plots.panel({"Ten years": assessment})]
        ['Ten years']
    """
    assessments = result.before if isinstance(result, Evaluation) else result
    if isinstance(assessments, Assessment):
        assessments = {assessments.event: assessments}
    grid = _grid(len(assessments)) if axs is None else np.ravel(np.array(axs, object))
    if len(grid) < len(assessments):
        raise InputError(f"{argument('axs')} holds {len(grid)} axes, and {len(assessments)} are needed.")
    by_category = isinstance(result, Evaluation | Assessment | Assessments)
    for index, (ax, (label, assessment)) in enumerate(zip(grid, assessments.items(), strict=False)):
        if isinstance(result, Evaluation):
            _before_and_after(axes(ax), assessment, result.after[label], result.apparent)
        else:
            calibration(assessment, ax=ax, groups=groups)
        ax.set_title(literal(category(label) if by_category else label))
        if index:
            ax.get_legend().remove()
    return grid


def decision_curve(
    result: Assessment | Mapping[Any, Assessment], *, ax: Axes | None = None, thresholds: Column = None
) -> Axes:
    """The net benefit of treating those whose predicted risk reaches a threshold (Vickers and Elkin 2006).

    A model is of use at the thresholds where its curve lies above both "Treat all" and "Treat none".

    Args:
        result: One assessment, or a comparison of models.
        ax: The axes to draw on. By default, those of a new figure.
        thresholds: Risks (m,) from 0 up to 1. By default, those of `Assessment.net_benefit`.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> assessment = rx.assess(cohort["p_death"], outcome, event="death")
        >>> rx.plots.decision_curve(assessment).get_ylabel()
        'Net benefit'
    """
    ax = axes(ax, (5.5, 4))
    models = {"Model": result} if isinstance(result, Assessment) else result
    for index, (label, assessment) in enumerate(models.items()):
        benefit = assessment.net_benefit(thresholds)
        thresholds = benefit.thresholds
        order = np.argsort(benefit.thresholds)
        colour = COLOURS[index % len(COLOURS)]
        name = f"{literal(label)}, with {percent(benefit.level)} band"
        ax.plot(thresholds[order], benefit.model.value[order], DASHES[index % len(DASHES)], color=colour, label=name)
        ax.fill_between(
            thresholds[order], benefit.model.lower[order], benefit.model.upper[order], color=colour, alpha=0.18, lw=0
        )
    ax.plot(thresholds[order], benefit.treat_all.value[order], "--", color=GUIDE, label="Treat all")
    ax.axhline(0, color="black", lw=0.8, label="Treat none")
    top = max(benefit.model.upper.max(), benefit.treat_all.value.max(), 0.01)
    ax.set(
        xlabel=f"Threshold for the risk of {literal(category(assessment.event))}",
        ylabel="Net benefit",
        xlim=(0, thresholds.max()),
        ylim=(-0.2 * top, 1.1 * top),
    )
    ax.legend(frameon=False, fontsize="small", loc="upper right")
    return ax


def _grid(count: int) -> np.ndarray:
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    _, grid = pyplot.subplots(rows, columns, figsize=(3.8 * columns, 4.1 * rows), layout="constrained", squeeze=False)
    for spare in grid.ravel()[count:]:
        spare.remove()
    return grid.ravel()[:count]


def _before_and_after(ax: Axes, before: Assessment, after: Assessment, apparent: bool) -> None:
    _frame(ax, [before, after], 0)
    band = f", with {percent(before.level)} band"
    _curve(ax, before, 1, f"Before{band}")
    _curve(ax, after, 0, "After (fitting data: not performance)" if apparent else f"After{band}")
    ax.legend(frameon=False, fontsize="small", loc="upper left")


def _frame(ax: Axes, assessments: Sequence[Assessment], groups: int) -> None:
    """Equal axes, the diagonal, and a histogram of the first assessment's risks below zero."""
    first = assessments[0]
    reach = [each.typical_risks for each in assessments]
    heights = [
        np.nan_to_num(each.curve(risks[1:-2]).value).max() for each, risks in zip(assessments, reach, strict=True)
    ]
    top = max(
        *(risks[-1] for risks in reach), *heights, np.nanmax(first.groups(groups).observed.upper) if groups else 0
    )
    top = min(1.0, 1.05 * top)
    ax.plot([0, top], [0, top], ":", color=GUIDE, lw=1, label="Ideal")
    counts, edges = np.histogram(first.risks, 50, (0, top), weights=first.sampling_weights)
    ax.stairs(
        (0.85 * counts / counts.max() - 1) * _STRIP * top,
        edges,
        baseline=-_STRIP * top,
        fill=True,
        color=GUIDE,
        alpha=0.6,
    )
    ax.set(xlim=(0, top), ylim=(-_STRIP * top, top), aspect="equal")
    ax.set(xlabel=f"Predicted risk of {literal(category(first.event))}", ylabel="Observed risk")
    ax.set_yticks([tick for tick in ax.get_xticks() if 0 <= tick <= top])
    ax.spines["left"].set_bounds(0, top)


def _curve(
    ax: Axes,
    assessment: Assessment,
    style: int,
    label: str,
    band: str | None = None,
    simultaneous: bool = False,
    bootstrap: AssessmentBootstrap | None = None,
) -> None:
    if not assessment.has_curve:
        ax.plot([], [], " ", label=f"{label}: none for these data")
        return
    typical = assessment.typical_risks
    risks = np.unique([*np.linspace(typical[0], typical[-1], 150), *typical[typical > 0]])
    value, _, *ends = assessment.curve(risks, simultaneous=simultaneous)
    lower, upper = ends if bootstrap is None else bootstrap.band(risks, simultaneous=simultaneous)
    ax.plot(risks, value, DASHES[style], color=COLOURS[style], label=label)
    ax.fill_between(risks, lower, upper, color=COLOURS[style], alpha=0.18, lw=0, label=band)
