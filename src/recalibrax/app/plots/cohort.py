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
    """The multinomial calibration scatter: each subject's recalibrated probability against the prediction, for every
    category.

    Vertical spread at one prediction means that its calibration depends on the other categories' predictions. A large
    cohort is thinned to 3,000 subjects.
    """
    ax, coding = axes(ax), fit.record.coding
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
    """The distribution of the censoring weights of those whose status is known, on a logarithmic count axis.

    The default weights depend on the predictions, so give an assessment to see those that it used.
    """
    outcome = outcome.outcome if isinstance(outcome, Assessment) else outcome
    ax, known = axes(ax, (5.5, 3.5)), outcome.weights[outcome.weights > 0]
    ax.hist(known, bins=40, range=(known.min(), max(known.max(), known.min() + 0.1)), color=COLOURS[0], log=True)
    ax.set(xlabel="Censoring weight", ylabel="Subjects", ylim=(0.6, None))
    ax.set_title(f"Largest {known.max():.2f}; effective sample size {outcome.effective_n:,.0f}", fontsize="medium")
    return ax
