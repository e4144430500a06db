"""Predictive checks, and sensitivity to the prior."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.checks import check_choice, check_count
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import Readable, note_lines, number, percent, span, text_table
from recalibrax.host.base.errors import Note, listing
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.base.runtime import in_float64
from recalibrax.host.model.design import update
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.record import PosteriorRecord, estimate
from recalibrax.host.update import scales
from recalibrax.host.update.priors import NumPyro

REPLICATES = 500
SENSITIVE = 0.05  # ArviZ's threshold for power-scaling sensitivity
_SURPRISING = 0.05  # for the smallest tail probability times the number of cells
_ROWS_AT_ONCE = 1024
_FACTOR = 3


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck(Readable):
    """Weighted proportions (categories, bins), in bins of each category's predicted risk. An empty bin is NaN."""

    kind: str
    categories: tuple[Label, ...]
    predicted: np.ndarray  # the mean of the original predictions
    observed: np.ndarray
    replicated: np.ndarray  # (replicates, categories, bins)
    level: float

    @property
    def bounds(self) -> np.ndarray:
        """(2, categories, bins): the central range of the replicates."""
        return np.quantile(self.replicated, [(1 - self.level) / 2, (1 + self.level) / 2], axis=0)

    @property
    def tail_probability(self) -> np.ndarray:
        """Two-sided: how often a replicate is at least as extreme as what was observed."""
        gaps = self.replicated - self.observed
        tails = np.minimum((gaps >= -1e-12).mean(0), (gaps <= 1e-12).mean(0))
        return np.where(np.isnan(self.observed), np.nan, np.minimum(2 * tails, 1))

    @property
    def notes(self) -> tuple[Note, ...]:
        tails = self.tail_probability
        misfit = (tails < _SURPRISING / np.isfinite(tails).sum()).any(1)
        remedy = (
            "Widen the prior." if self.kind == "prior" else "Try a richer form, and look at the curve from rx.assess."
        )
        labels = listing(np.array(self.categories, object)[misfit])
        message = f"The {self.kind} rarely gives what was observed for {labels}. {remedy}"
        return (Note("predictive_misfit", message),) if misfit.any() else ()

    def summary(self) -> str:
        bounds, tails = self.bounds, self.tail_probability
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
        from recalibrax.host.posterior.custom import draw_prior

        values = draw_prior(data.prior, record.layout, REPLICATES, seed)
        return values, values[:, None]
    assert data.hierarchy is not None
    overall, by_group = scales.draw_prior(
        data.hierarchy, REPLICATES, len(record.adjustment), np.random.default_rng(seed)
    )
    return record.layout.ideal + overall @ data.report.T, record.layout.ideal + by_group @ data.report.T


def predictive_check(record: PosteriorRecord, data: PosteriorData, kind: str, bins: int, seed: int) -> PredictiveCheck:
    """Replicates redraw the outcome of each subject of known status, independently, and keep the weights."""
    check_choice("kind", kind, ("posterior", "prior"))
    bins, seed = check_count("bins", bins, 1, 100), check_count("seed", seed, 0, MAX_SEED)
    rng, known = np.random.default_rng([seed, 1]), data.outcome.total_weights > 0
    if kind == "prior":
        values = prior_draws(record, data, seed)[1]
    else:
        values = record.values[:, :, None] if record.groups is None else record.groups.values
        values = rng.choice(values.reshape(-1, *values.shape[2:]), REPLICATES)
    probabilities, weights = data.coded.probabilities[:, known], data.outcome.total_weights[known]
    groups = np.zeros(len(weights), int) if data.groups is None else data.groups.codes[known]
    cell = np.array([np.searchsorted(np.quantile(row, np.arange(1, bins) / bins), row) for row in probabilities])
    count = len(probabilities)
    sums = np.zeros((count, 3 + REPLICATES, bins))  # of the weights, the predictions, the outcomes, and each replicate
    for group in np.unique(groups):
        members, matrices = np.flatnonzero(groups == group), record.layout.matrices(values[:, group])
        for rows in np.split(members, range(_ROWS_AT_ONCE, len(members), _ROWS_AT_ONCE)):
            cumulative = update(record.coding, matrices, probabilities[:, rows])[0].cumsum(1)[:, :-1]
            drawn = (rng.random((REPLICATES, 1, len(rows))) >= cumulative).sum(1)
            categories = np.vstack([data.coded.category[known][rows], drawn])
            for code in range(count):
                terms = np.vstack([np.ones(len(rows)), probabilities[code, rows], categories == code])
                sums[code] += terms @ (np.eye(bins)[cell[code, rows]] * weights[rows, None])
    shown = slice(int(record.coding.single), None)
    means = (sums / np.where(sums[:, :1] > 0, sums[:, :1], np.nan))[shown].swapaxes(0, 1)
    return PredictiveCheck(kind, record.coding.categories[shown], means[1], means[2], means[3:], record.level)


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Readable):
    """For each free parameter: ArviZ's power-scaling sensitivities, and its mean under other widths of the prior."""

    parameters: tuple[str, ...]
    prior: np.ndarray
    likelihood: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    tighter: np.ndarray  # the mean when every scale of the prior is divided by 3; NaN for a NumPyro prior
    wider: np.ndarray  # and when it is multiplied by 3

    @property
    def notes(self) -> tuple[Note, ...]:
        names, sensitive = np.array(self.parameters, object), self.prior > SENSITIVE
        conflict, weak = sensitive & (self.likelihood > SENSITIVE), sensitive & (self.likelihood <= SENSITIVE)
        moved = np.maximum(np.abs(self.tighter - self.mean), np.abs(self.wider - self.mean)) > self.sd / 2
        conflict |= moved & ~weak
        notes = [
            Note(
                "prior_matters",
                f"Both the prior and the data move {listing(names[conflict])}. Compare with a wider prior.",
            ),
            Note("weak_likelihood", f"The prior, more than the data, determines {listing(names[weak])}."),
        ]
        return tuple(note for note, flagged in zip(notes, (conflict, weak), strict=True) if flagged.any())

    def summary(self) -> str:
        columns = self.prior, self.likelihood, self.tighter, self.mean, self.wider
        rows = zip(self.parameters, *(map(number, column) for column in columns), strict=True)
        header = ["", "to prior", "to likelihood", f"prior / {_FACTOR}", "as fitted", f"prior * {_FACTOR}"]
        title = f"Power-scaling sensitivity (above {SENSITIVE} matters), and posterior means under other prior scales"
        return "\n".join([title, text_table(header, rows), *note_lines(self.notes)])


def sensitivity(record: PosteriorRecord, data: PosteriorData) -> Sensitivity:
    import arviz_base
    import arviz_stats

    tree = arviz_base.from_dict(
        {
            "posterior": {"values": record.values},
            "log_prior": {"prior": data.log_prior},
            "log_likelihood": {"outcome": data.log_likelihood},
        },
        sample_dims=["chain", "draw"],
    )
    found = (arviz_stats.psense(tree, group=group, sample_dims=["chain", "draw"]) for group in ("prior", "likelihood"))
    to_prior, to_likelihood = (part["values"].to_numpy() for part in found)
    mean, sd, *_ = estimate(record.values, record.level)
    tighter, wider = (_mean_when_scaled(record, data, factor) for factor in (1 / _FACTOR, _FACTOR))
    return Sensitivity(record.layout.names, to_prior, to_likelihood, mean, sd, tighter, wider)


def _mean_when_scaled(record: PosteriorRecord, data: PosteriorData, factor: float) -> np.ndarray:
    """Power-scaling hardly moves the adaptive prior, which is nearly flat in its log scales, so refit as well."""
    from recalibrax.host.posterior.fit import sample_coded

    if isinstance(data.prior, NumPyro):
        return np.full(len(record.layout.ideal), np.nan)
    prior = data.prior.scaled(factor)
    refit = sample_coded(
        data.coded, data.outcome, data.groups, form=record.form, prior=prior, method="laplace", seed=0, draws=512
    )
    return refit.record.values.mean((0, 1))
