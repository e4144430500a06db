"""Plots of a posterior."""

from typing import NamedTuple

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


class _ForestRows(NamedTuple):
    labels: list[str]
    draws: np.ndarray  # (chains, draws, rows)
    title: str
    ideal: float = 0.0
    pooled: int = 0  # the last so many rows are not sites


def forest(
    posterior: Posterior, parameter: str | None = None, *, level: float | None = None, ax: Axes | None = None
) -> Axes:
    """Posterior means and credible intervals, against a dashed line at the ideal.

    With groups, it shows one parameter at each site, for the average site and for a new one. Without groups, it
    shows each parameter's departure from its ideal.

    Args:
        posterior: The result of `posterior`.
        parameter: One of `posterior.parameters`. By default, the first slope with groups, and all of them without.
        level: The level of the intervals. By default, the posterior's.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> posterior = rx.posterior(cohort["p_death"], outcome, event="death", method="laplace")
        >>> rx.plots.forest(posterior).get_xlabel()
        'Departure from ideal, with 95% credible intervals'
    """
    if not isinstance(posterior, Posterior):
        raise InputError(f"A forest plot needs the result of {feature('posterior')}, not {type(posterior).__name__}.")
    level = posterior.level if level is None else check_level(level)
    if parameter is not None:
        check_choice("parameter", parameter, posterior.parameters)
    shown = _by_site(posterior, parameter) if posterior.groups else _by_parameter(posterior, parameter)
    mean, _, lower, upper = estimate(shown.draws, level)
    count = len(shown.labels)
    is_pooled = np.arange(count) >= count - shown.pooled
    heights = np.arange(count) + 0.5 * is_pooled

    ax = axes(ax, (5.5, 1.2 + 0.27 * count))
    ax.axvline(shown.ideal, color=GUIDE, linestyle="--", linewidth=1)
    for rows, colour, marker in ((~is_pooled, COLOURS[0], "o"), (is_pooled, COLOURS[1], "D")):
        ax.hlines(heights[rows], lower[rows], upper[rows], color=colour)
        ax.plot(mean[rows], heights[rows], marker, color=colour, markersize=5)
    ax.set_yticks(heights, shown.labels)
    ax.set(xlabel=f"{shown.title}, with {percent(level)} credible intervals", ylim=(heights[-1] + 0.7, -0.7))
    return ax


def predictive_check(check: PredictiveCheck, category: Label | None = None, *, ax: Axes | None = None) -> Axes:
    """Observed proportions (points) against the range of the model's replicates (bars), in groups of predicted risk.

    A point far outside its bar is something that the model cannot reproduce (Gelman, Meng and Stern 1996).

    Args:
        check: The result of `Posterior.predictive_check`.
        category: The one category to show. By default, all of them.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> posterior = rx.posterior(cohort["p_death"], outcome, event="death", method="laplace")
        >>> rx.plots.predictive_check(posterior.predictive_check()).get_ylabel()
        'Observed proportion'
    """
    if not isinstance(check, PredictiveCheck):
        raise InputError(f"This plot needs the result of `posterior.predictive_check()`, not {type(check).__name__}.")
    if category is not None:
        check_choice("category", category, check.categories)
    ax = axes(ax)
    bounds = check.bounds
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


def _by_parameter(posterior: Posterior, parameter: str | None) -> _ForestRows:
    record = posterior.record
    names = posterior.parameters
    shown = range(len(names)) if parameter is None else [names.index(parameter)]
    departures = (record.values - record.layout.ideal)[..., shown]
    return _ForestRows([literal(names[index]) for index in shown], departures, "Departure from ideal")


def _by_site(posterior: Posterior, parameter: str | None) -> _ForestRows:
    record = posterior.record
    sites = record.groups
    assert sites is not None
    if len(sites.labels) > _MOST_GROUPS:
        raise InputError(f"A forest plot is limited to {_MOST_GROUPS} groups. Use `by_group` for the numbers.")
    names = posterior.parameters
    first_slope = int(record.layout.ideal.argmax())
    index = first_slope if parameter is None else names.index(parameter)
    own = np.flatnonzero(sites.sizes)
    labels = [f"{literal(sites.labels[code])} (n = {sites.sizes[code]:,})" for code in own]
    draws = np.concatenate([sites.values[:, :, own], record.values[:, :, None], sites.new[:, :, None]], axis=2)
    title = literal(names[index][0].upper() + names[index][1:])
    return _ForestRows([*labels, "Average site", "A new site"], draws[..., index], title, record.layout.ideal[index], 2)
