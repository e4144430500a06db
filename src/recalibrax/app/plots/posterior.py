"""Plots of a posterior."""

import numpy as np
from matplotlib.axes import Axes

from recalibrax.app.plots.style import COLOURS, GUIDE, axes, literal
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import percent
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import feature
from recalibrax.host.posterior.checks import PredictiveCheck
from recalibrax.host.posterior.record import estimate
from recalibrax.host.posterior.result import Posterior

_MOST_GROUPS = 200


def forest(
    posterior: Posterior, parameter: str | None = None, *, level: float | None = None, ax: Axes | None = None
) -> Axes:
    """Posterior means and credible intervals, against the ideal.

    With groups: one of `posterior.parameters` (by default the first slope) at each site, for the average site and
    for a new one. Without groups: every parameter's departure from its ideal, or just `parameter`'s.
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"A forest plot needs the result of {feature('posterior')}, not {type(posterior).__name__}.")
    record, level = posterior.record, posterior.level if level is None else check_level(level)
    names, ideal, groups = record.layout.names, record.layout.ideal, record.groups
    if parameter is not None:
        check_choice("parameter", parameter, names)
    index = int(ideal.argmax()) if parameter is None else names.index(parameter)
    if groups is None:
        shown = range(len(names)) if parameter is None else [index]
        labels, draws = [literal(names[i]) for i in shown], (record.values - ideal)[..., shown]
        title, guide, pooled = "Departure from ideal", 0.0, 0
    else:
        if len(groups.labels) > _MOST_GROUPS:
            raise InputError(f"A forest plot is limited to {_MOST_GROUPS} groups. Use `by_group` for the numbers.")
        own = np.flatnonzero(groups.sizes)
        labels = [f"{literal(groups.labels[code])} (n = {groups.sizes[code]:,})" for code in own]
        labels += ["Average site", "A new site"]
        draws = np.concatenate([groups.values[:, :, own], record.values[:, :, None], groups.new[:, :, None]], 2)[
            ..., index
        ]
        title, guide, pooled = literal(names[index][0].upper() + names[index][1:]), ideal[index], 2
    mean, _, lower, upper = estimate(draws, level)
    ax, is_pooled = axes(ax, (5.5, 1.2 + 0.27 * len(labels))), np.arange(len(labels)) >= len(labels) - pooled
    heights = np.arange(len(labels)) + 0.5 * is_pooled
    ax.axvline(guide, color=GUIDE, linestyle="--", linewidth=1)
    for rows, colour, marker in ((~is_pooled, COLOURS[0], "o"), (is_pooled, COLOURS[1], "D")):
        ax.hlines(heights[rows], lower[rows], upper[rows], color=colour)
        ax.plot(mean[rows], heights[rows], marker, color=colour, markersize=5)
    ax.set_yticks(heights, labels)
    ax.set(xlabel=f"{title}, with {percent(level)} credible intervals", ylim=(heights[-1] + 0.7, -0.7))
    return ax


def predictive_check(check: PredictiveCheck, category: Label | None = None, *, ax: Axes | None = None) -> Axes:
    """Observed proportions (points) against the range of the replicates (bars), from `Posterior.predictive_check`."""
    if not isinstance(check, PredictiveCheck):
        raise InputError(f"This plot needs the result of `posterior.predictive_check()`, not {type(check).__name__}.")
    if category is not None:
        check_choice("category", category, check.categories)
    ax, bounds = axes(ax), check.bounds
    ax.axline((0, 0), slope=1, color=GUIDE, linestyle="--", linewidth=1)
    for row, label in enumerate(check.categories):
        if category is None or label == category:
            colour = COLOURS[row % len(COLOURS)]
            ax.vlines(check.predicted[row], *bounds[:, row], color=colour, linewidth=5, alpha=0.35)
            ax.plot(check.predicted[row], check.observed[row], "os^Dv"[row % 5], color=colour, label=literal(label))
    ax.set(xlabel="Predicted risk, before the update", ylabel="Observed proportion")
    ax.set_title(f"Bars: {percent(check.level)} of {check.kind} replicates", fontsize="medium")
    ax.legend(loc="upper left", title="Observed")
    return ax
