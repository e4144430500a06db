"""Plots with a mark for each subject: the update, and the censoring weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from recalibrax.app.plots.style import COLOURS, GUIDE, axes, literal
from recalibrax.host.assessment.result import Assessment
from recalibrax.host.base.columns import ColumnReader, Label, Table
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.sites import NEW
from recalibrax.host.update.fit import Fit
from recalibrax.host.update.shrunk import Update

_MARKERS = "o^sDvP"
_MOST_POINTS = 3000


def scatter(
    fit: Fit | Update, predictions: Table, *, ax: Axes | None = None, categories: Sequence[Label] | None = None
) -> Axes:
    """Each subject's recalibrated probability against the prediction, for every category (Van Hoorde et al. 2014).

    Vertical spread at one prediction means that its calibration depends on the other categories' predictions. The
    plot shows what an update does, and not how well it performs. A large cohort is thinned to 3,000 subjects.

    Args:
        fit: The result of `recalibrate` or `update`. With sites, the update of a new site is shown.
        predictions: One column (n,), a mapping or frame of category to column, or a matrix (n, K + 1).
        ax: The axes to draw on. By default, those of a new figure.
        categories: The labels of a matrix's columns, if they are not those of the fit.

    Returns:
        The axes.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> rx.plots.scatter(fit, cohort["p_death"]).get_ylabel()
        'Recalibrated probability'
    """
    ax = axes(ax)
    coding = fit.record.coding
    before = coding.read(predictions, ColumnReader(), categories)
    before = before[:, np.sort(np.random.default_rng(0).permutation(before.shape[1])[:_MOST_POINTS])]
    after = fit.apply(before, np.full(before.shape[1], NEW))[0]
    shown = range(int(coding.single), len(before))
    for code in shown:
        style: dict[str, Any] = {"color": COLOURS[code % len(COLOURS)], "marker": _MARKERS[code % len(_MARKERS)]}
        ax.scatter(
            before[code],
            after[code],
            s=7,
            alpha=0.45,
            lw=0,
            rasterized=True,
            label=literal(coding.categories[code]),
            **style,
        )
    top = min(1.0, 1.05 * max(before[shown].max(), after[shown].max()))
    ax.plot([0, top], [0, top], ":", color=GUIDE, lw=1)
    ax.set(
        xlim=(0, top), ylim=(0, top), aspect="equal", xlabel="Predicted probability", ylabel="Recalibrated probability"
    )
    for handle in ax.legend(frameon=False, fontsize="small", loc="upper left", markerscale=2.2).legend_handles:
        if handle is not None:
            handle.set_alpha(1)
    return ax


def weights(outcome: Outcome | Assessment, *, ax: Axes | None = None) -> Axes:
    """A histogram of the censoring weights of those whose status is known, with a logarithmic axis of counts.

    A long right tail means that a few subjects count for much. A shorter horizon or a simpler model shortens it.

    Args:
        outcome: An outcome, or an assessment. The default weights depend on the predictions, so give an assessment to
            see those that it used.
        ax: The axes to draw on. By default, those of a new figure.

    Returns:
        The axes, whose title gives the largest weight and the effective sample size.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120)
        >>> rx.plots.weights(outcome).get_xlabel()
        'Censoring weight'
    """
    outcome = outcome.outcome if isinstance(outcome, Assessment) else outcome
    ax = axes(ax, (5.5, 3.5))
    known = outcome.weights[outcome.weights > 0]
    ax.hist(known, bins=40, range=(known.min(), max(known.max(), known.min() + 0.1)), color=COLOURS[0], log=True)
    ax.set(xlabel="Censoring weight", ylabel="Subjects", ylim=(0.6, None))
    ax.set_title(f"Largest {known.max():.2f}; effective sample size {outcome.effective_n:,.0f}", fontsize="medium")
    return ax
