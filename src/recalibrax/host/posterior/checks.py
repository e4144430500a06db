"""Predictive checks: what was observed, beside what the posterior or the prior would give."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import Readable, note_lines, number, percent, span, text_table
from recalibrax.host.base.errors import Note, listing
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.base.runtime import in_float64
from recalibrax.host.base.terms import feature
from recalibrax.host.model.apply import update
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.host.update import scales
from recalibrax.host.update.priors import NumPyro

CheckKind = Literal["posterior", "prior"]

REPLICATES = 500
_SURPRISING = 0.05  # for the smallest tail probability times the number of cells
_ROWS_AT_ONCE = 1024
_TIED = 1e-12  # proportions this close differ only by rounding


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Readable):
    """Observed proportions beside simulated ones, from `Posterior.predictive_check`.

    The proportions are weighted, and in bins of each category's predicted risk; an empty bin is NaN. One far outside
    its `bounds` means that the form cannot fit the data or, in a check of the prior, that the prior is too narrow.

    Attributes:
        kind: "posterior" or "prior", whichever the outcomes were simulated from.
        categories: The labels along the axis of categories.
        predicted: The mean of the original predictions (categories, bins).
        observed: The observed proportions (categories, bins).
        replicated: The simulated ones (replicates, categories, bins).
        level: The share of the replicates that lie within the `bounds`.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, method="laplace")
        >>> check = post.predictive_check(bins=2)
        >>> check.observed.round(2).tolist()
        [[0.08, 0.2]]
        >>> check.notes
        ()
    """

    kind: str
    categories: tuple[Label, ...]
    predicted: np.ndarray
    observed: np.ndarray
    replicated: np.ndarray
    level: float

    @property
    def bounds(self) -> np.ndarray:
        """(2, categories, bins): the central range of the replicates."""
        return np.quantile(self.replicated, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0)

    @property
    def tail_probability(self) -> np.ndarray:
        """Two-sided: how often a replicate is at least as extreme as what was observed."""
        gaps = self.replicated - self.observed
        tails = np.minimum((gaps >= -_TIED).mean(0), (gaps <= _TIED).mean(0))
        return np.where(np.isnan(self.observed), np.nan, np.minimum(2 * tails, 1))

    @property
    def notes(self) -> tuple[Note, ...]:
        """A note if a `tail_probability` is below 0.05 divided by the number of them."""
        tails = self.tail_probability
        misfit = (tails < _SURPRISING / np.isfinite(tails).sum()).any(1)
        remedy = f"Try a richer form, and look at the curve from {feature('assess')}."
        if self.kind == "prior":
            remedy = "Widen the prior."
        labels = listing(np.array(self.categories, object)[misfit])
        message = f"The {self.kind} rarely gives what was observed for {labels}. {remedy}"
        return (Note("predictive_misfit", message),) if misfit.any() else ()

    def summary(self) -> str:
        """A row for each category and bin, as the text that printing shows."""
        bounds = self.bounds
        tails = self.tail_probability
        rows = [
            [
                str(self.categories[row]),
                number(self.predicted[row, column]),
                number(self.observed[row, column]),
                span(*bounds[:, row, column]),
                number(tails[row, column]),
            ]
            for row, column in np.argwhere(np.isfinite(self.observed))
        ]
        header = ["category", "predicted", "observed", f"{percent(self.level)} of replicates", "tail probability"]
        title = f"{self.kind.capitalize()} predictive check, in bins of predicted risk"
        return "\n".join([title, text_table(header, rows), *note_lines(self.notes)])


@in_float64()
def prior_draws(record: PosteriorRecord, data: PosteriorData, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The reported parameters: overall (REPLICATES, P), and for each group (REPLICATES, G, P)."""
    if isinstance(data.prior, NumPyro):
        from recalibrax.host.posterior.custom import draw_prior  # NumPyro is slow to import

        values = draw_prior(data.prior, record.layout, REPLICATES, seed)
        return values, values[:, None]
    assert data.hierarchy is not None
    overall, by_group = scales.draw_prior(
        data.hierarchy, REPLICATES, len(record.adjustment), np.random.default_rng(seed)
    )
    return data.report(overall), data.report(by_group)


def predictive_check(
    record: PosteriorRecord, data: PosteriorData, kind: CheckKind, bins: int, seed: int
) -> PredictiveCheck:
    """Replicates redraw the outcome of each subject of known status, independently, and keep the weights."""
    check_choice("kind", kind, get_args(CheckKind))
    bins = check_count("bins", bins, 1, 100)
    seed = check_count("seed", seed, 0, MAX_SEED)
    rng = np.random.default_rng([seed, 1])
    known = data.outcome.total_weights > 0
    if kind == "prior":
        values = prior_draws(record, data, seed)[1]
    else:
        values = record.values[:, :, None] if record.groups is None else record.groups.values
        values = rng.choice(values.reshape(-1, *values.shape[2:]), REPLICATES)
    probabilities = data.coded.probabilities[:, known]
    weights = data.outcome.total_weights[known]
    groups = np.zeros(len(weights), int) if data.groups is None else data.groups.codes[known]
    cell = np.array([np.searchsorted(np.quantile(row, np.arange(1, bins) / bins), row) for row in probabilities])
    count = len(probabilities)
    sums = np.zeros((count, 3 + REPLICATES, bins))  # of the weights, the predictions, the outcomes, and each replicate
    for group in np.unique(groups):
        members = np.flatnonzero(groups == group)
        matrices = record.layout.matrices(values[:, group])
        for rows in np.split(members, range(_ROWS_AT_ONCE, len(members), _ROWS_AT_ONCE)):
            updated, _ = update(record.layout, matrices, probabilities[:, rows])
            cumulative = updated.cumsum(1)[:, :-1]
            drawn = (rng.random((REPLICATES, 1, len(rows))) >= cumulative).sum(1)
            categories = np.vstack([data.coded.category[known][rows], drawn])
            for code in range(count):
                terms = np.vstack([np.ones(len(rows)), probabilities[code, rows], categories == code])
                sums[code] += terms @ (np.eye(bins)[cell[code, rows]] * weights[rows, None])
    shown = slice(int(record.coding.single), None)
    means = (sums / np.where(sums[:, :1] > 0, sums[:, :1], np.nan))[shown].swapaxes(0, 1)
    return PredictiveCheck(kind, record.coding.categories[shown], means[1], means[2], means[3:], record.level)
