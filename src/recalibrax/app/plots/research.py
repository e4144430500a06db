"""Plots of influence, and of sensitivity to informative censoring."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from recalibrax.app.plots.style import COLOURS, DASHES, GUIDE, axes, literal
from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.columns import as_labels
from recalibrax.host.base.display import percent
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import argument, setting
from recalibrax.host.tools.influence import Influence
from recalibrax.host.tools.sensitivity import CensoringSensitivity

_MARKERS = "osD^vPX"
_MOST_UNITS = 100


def influence(
    result: Influence, count: int = 10, *, parameters: Sequence[str] | str | None = None, ax: Axes | None = None
) -> Axes:
    """How far each estimate would move, in standard errors, without each of the most influential subjects or clusters.

    Args:
        result: The result of `influence`.
        count: The number of units to show, up to 100.
        parameters: Up to seven of `result.parameters`; by default, all. With one, the units are ranked by their
            effect on it.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes, with the most influential unit at the top.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> len(rx.plots.influence(rx.influence(fit), count=5).get_yticks())
        5
    """
    _require(result, Influence, "rx.influence")
    shown = _shown(result.parameters, parameters)
    rows = result.most(check_count("count", count, 1, _MOST_UNITS), shown[0] if len(shown) == 1 else None)
    ax = axes(ax, (6.5, 1.2 + 0.3 * len(rows)))
    changes = -result.standardised[rows]
    heights = np.arange(len(rows))
    ax.axvline(0, color=GUIDE, linewidth=1)
    for place, name in enumerate(shown):
        change = changes[:, result.parameters.index(name)]
        colour = COLOURS[place]
        at = heights + 0.6 * ((place + 0.5) / len(shown) - 0.5)
        ax.hlines(at, 0, change, color=colour, linewidth=1)
        ax.plot(change, at, _MARKERS[place], color=colour, markersize=4.5, label=literal(name))
    ax.set_yticks(heights, [literal(label) for label in result.ids[rows]])
    ax.set(xlabel="Change if left out (standard errors)", ylabel=result.unit.capitalize(), ylim=(len(rows) - 0.4, -0.6))
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def censoring_sensitivity(
    result: CensoringSensitivity, *, parameters: Sequence[str] | str | None = None, ax: Axes | None = None
) -> Axes:
    """Each estimate and its interval, as the censored are assumed to be at lower or higher risk than those who stayed.

    The factor 1 is the analysis as it was made. The further from 1 the tipping points (circles) lie, the less its
    conclusions depend on the assumption that censoring is uninformative.

    Args:
        result: The result of `censoring_sensitivity`.
        parameters: Up to seven of `result.parameters`; by default, all.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> rx.plots.censoring_sensitivity(rx.censoring_sensitivity(fit)).get_xscale()
        'log'
    """
    _require(result, CensoringSensitivity, "rx.censoring_sensitivity")
    shown = _shown(result.parameters, parameters)
    value, _, lower, upper = result.estimates
    ax = axes(ax, (7, 4.2))
    ax.axvline(1, color=GUIDE, linewidth=1)
    for place, name in enumerate(shown):
        column = result.parameters.index(name)
        colour = COLOURS[place]
        ax.fill_between(result.factors, lower[:, column], upper[:, column], color=colour, alpha=0.18, linewidth=0)
        ax.plot(result.factors, value[:, column], color=colour, linestyle=DASHES[place % 3], label=literal(name))
    ideals = dict(zip(result.parameters, result.layout.ideal, strict=True))
    for place, ideal in enumerate(sorted({ideals[name] for name in shown})):
        ax.axhline(ideal, color=GUIDE, linewidth=1, linestyle=":", label=None if place else "ideal")
    points = [point for point in result.tipping_points if point.parameter in shown]
    for place, point in enumerate(points):
        at = (point.factor, ideals[point.parameter])
        colour = COLOURS[shown.index(point.parameter)]
        ax.plot(*at, "o", color=colour, markerfacecolor="white", label=None if place else "tipping point")
        ax.annotate(f"{point.factor:.2f}", at, (0, 7), textcoords="offset points", ha="center", fontsize="small")
    ax.set_xscale("log")
    ax.xaxis.set(
        major_locator=LogLocator(2), minor_locator=NullLocator(), major_formatter=FuncFormatter(lambda x, _: f"{x:g}")
    )
    ax.set_xlabel(
        f"{result.scale.capitalize()} ratio for event {literal(result.event)}: the censored against those who stayed"
    )
    ax.set_ylabel(f"Estimate, with {percent(result.level)} interval")
    ax.legend(frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def _require(result: object, kind: type, source: str) -> None:
    if not isinstance(result, kind):
        raise InputError(f"{argument('result')} must come from {source}, not be a {type(result).__name__}.")


def _shown(names: Sequence[str], wanted: Sequence[str] | str | None) -> list[str]:
    shown = list(names) if wanted is None else [str(name) for name in as_labels(wanted)]
    for name in shown:
        check_choice("parameters", name, names)
    if not 0 < len(shown) <= len(COLOURS):
        raise InputError(
            f"One plot shows from 1 to {len(COLOURS)} parameters, not {len(shown)}. Choose some with "
            f"{setting('parameters')}, such as {list(names[:2])}."
        )
    return shown
