"""Held-out performance of a posterior with groups: within the fitted sites, and at a site left out."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.checks import check_count
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import Readable, note_lines, paragraph, percent, text_table
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.limits import MAX_SEED
from recalibrax.host.data.sites import reported_sizes
from recalibrax.host.model.uncertainty import Uncertainty
from recalibrax.host.model.verdict import held_out_effect, with_caveat
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.held_out import fold_predictions
from recalibrax.host.posterior.record import PosteriorRecord
from recalibrax.host.update.folds import assign_folds
from recalibrax.host.update.scoring import subject_losses

SETTINGS = ("no_update", "within_site", "new_site")


@dataclass(frozen=True, eq=False, repr=False)
class GroupPerformance(Readable):
    """Held-out scores of a posterior with groups, from `Posterior.performance`. Lower is better.

    The scores have the keys "no_update"; "within_site", for new subjects at the fitted sites; and "new_site", for a
    site that was left out of the fit. An update can help at the first and harm at the second.

    Attributes:
        groups: The sites' labels.
        log_loss: The weighted mean log loss.
        brier: The weighted Brier score.
        log_loss_by_group: Each site's log loss (G,); NaN for one too small to have figures of its own.
        change: The change in log loss from no update, with the sites as the independent units.
        folds: The number of folds inside every site.
        level: The confidence level of the `change`, whose intervals are approximate.
        notes: What to know about the censoring model.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, groups=["north", "south"] * 100, method="laplace")
        >>> list(post.performance(folds=2).recommended)
        ['within_site', 'new_site']
    """

    groups: tuple[Label, ...]
    log_loss: dict[str, float]
    brier: dict[str, float]
    log_loss_by_group: dict[str, np.ndarray]
    change: dict[str, Estimate]
    folds: int
    level: float
    notes: tuple[Note, ...]

    @property
    def recommended(self) -> dict[str, bool]:
        """For "within_site" and "new_site": whether the update had the lower held-out log loss, and so is advised."""
        return {setting: bool(change.value < 0) for setting, change in self.change.items()}

    def verdict(self) -> str:
        """Whether to use the update at the fitted sites, and at a new one."""
        places = {"within_site": "At the fitted sites", "new_site": "At a new site"}
        sentences = [
            f"{place}, {'use the update' if self.recommended[setting] else 'keep the predictions'}: held out, the "
            f"update {held_out_effect(self.change[setting])}."
            for setting, place in places.items()
        ]
        return with_caveat(" ".join(sentences), self.notes)

    def summary(self) -> str:
        """Each site's log loss, the changes and the verdict, as the text that printing shows."""
        by_group = np.transpose([self.log_loss_by_group[name] for name in SETTINGS])
        rows = [
            [str(label), *(f"{value:.4f}" for value in row)]
            for label, row in zip(self.groups, by_group, strict=True)
            if not np.isnan(row).any()
        ]
        for title, scores in (("all", self.log_loss), ("all, Brier score", self.brier)):
            rows.append([title, *(f"{scores[name]:.4f}" for name in SETTINGS)])
        changes = [
            f"Change in log loss {where}: {change.value:+.4f} ({change.lower:+.4f} to {change.upper:+.4f})"
            for where, change in zip(("within a site", "at a new site"), self.change.values(), strict=True)
        ]
        method = (
            f"Within a site: {self.folds}-fold cross-validation inside every site. At a new site: each site is left "
            f"out of the fit in turn. The {percent(self.level)} intervals are approximate."
        )
        table = text_table(["group", "no update", "within a site", "at a new site"], rows)
        closing = [paragraph(method), paragraph(self.verdict()), *note_lines(self.notes)]
        return "\n".join(["Held-out log loss (lower is better)", table, *changes, *closing])


def group_performance(record: PosteriorRecord, data: PosteriorData, folds: int, seed: int) -> GroupPerformance:
    assert data.groups is not None
    folds = check_count("folds", folds, 2, 100)
    seed = check_count("seed", seed, 0, MAX_SEED)
    codes, labels = data.groups
    weights = data.outcome.total_weights

    def held_out(fold: np.ndarray) -> np.ndarray:
        return fold_predictions(data.coded, data.outcome, data.groups, fold, record.form, data.prior, seed)

    def by_site(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values, len(labels))

    candidates = {
        "no_update": data.coded.probabilities,
        "within_site": held_out(assign_folds(data.outcome, folds, seed, data.groups)),
        "new_site": held_out(codes),
    }
    losses = {name: subject_losses(probabilities, data.coded) for name, probabilities in candidates.items()}
    masses = by_site(weights)
    sums = {name: by_site(weights * each["log_loss"]) for name, each in losses.items()}
    sizes, _ = reported_sizes(data.outcome, data.groups)
    reported_masses = np.where((sizes > 0) & (masses > 0), masses, np.nan)
    return GroupPerformance(
        groups=labels,
        log_loss={name: each.sum() / masses.sum() for name, each in sums.items()},
        brier={name: each["brier"] @ weights / masses.sum() for name, each in losses.items()},
        log_loss_by_group={name: each / reported_masses for name, each in sums.items()},
        change={name: _mean_over_sites(sums[name] - sums["no_update"], masses, record.level) for name in SETTINGS[1:]},
        folds=folds,
        level=record.level,
        notes=data.outcome.censoring_notes,
    )


def _mean_over_sites(sums: np.ndarray, masses: np.ndarray, level: float) -> Estimate:
    """The weighted mean from each site's sum and weight, with the sites as the independent units."""
    count = len(sums)
    mean = sums.sum() / masses.sum()
    influence = (sums - mean * masses) / masses.sum()
    variance = np.full((1, 1), influence @ influence * count / (count - 1))
    return Uncertainty(variance, variance, count - 1).along(np.ones(1), mean, level)
