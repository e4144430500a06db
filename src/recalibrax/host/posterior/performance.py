"""Held-out performance of a posterior with groups: within the fitted sites, and at a site left out."""

from dataclasses import dataclass

import numpy as np

from recalibrax.host.columns import Label
from recalibrax.host.display import Readable, paragraph, percent, text_table
from recalibrax.host.errors import check_count
from recalibrax.host.inference import Estimate, Uncertainty
from recalibrax.host.limits import MAX_SEED
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.record import PosteriorRecord

SETTINGS = ("no_update", "within_site", "new_site")


@dataclass(frozen=True, eq=False, repr=False)
class GroupPerformance(Readable):
    """Weighted held-out scores, lower being better. The keys are "no_update", "within_site" and "new_site"."""

    groups: tuple[Label, ...]
    log_loss: dict[str, float]
    brier: dict[str, float]
    log_loss_by_group: dict[str, np.ndarray]
    change: dict[str, Estimate]  # in log loss from no update, with the sites as the independent units
    folds: int
    level: float

    def summary(self) -> str:
        by_group = np.transpose([self.log_loss_by_group[name] for name in SETTINGS])
        rows = [
            [str(label), *(f"{value:.4f}" for value in row)] for label, row in zip(self.groups, by_group, strict=True)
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
        return "\n".join(["Held-out log loss (lower is better)", table, *changes, paragraph(method)])


def group_performance(record: PosteriorRecord, data: PosteriorData, folds: int, seed: int) -> GroupPerformance:
    from recalibrax.host.posterior.fit import fold_predictions

    assert data.groups is not None
    folds, seed = check_count("folds", folds, 2, 100), check_count("seed", seed, 0, MAX_SEED)
    (codes, labels), coded, weights = data.groups, data.coded, data.outcome.total_weights
    count, updated = len(labels), [coded.probabilities]
    for fold in (_folds_within(data, folds, seed), codes):
        training = (fold != np.unique(fold)[:, None]).astype(np.int8)
        updated.append(
            fold_predictions(
                coded, data.outcome, training, form=record.form, prior=data.prior, groups=data.groups, seed=seed
            )
        )
    happened = np.eye(len(coded.probabilities), dtype=bool)[:, coded.category]
    losses = -np.log(np.where(happened, updated, 0).sum(1).clip(1e-300))
    squares = ((updated - happened.astype(float))[:, int(record.coding.single) :] ** 2).sum(1)
    masses, sums = (
        np.bincount(codes, weights, count),
        np.array([np.bincount(codes, weights * row, count) for row in losses]),
    )
    changes = (sums[1:] - sums[0]).sum(1) / masses.sum()
    influence = (sums[1:] - sums[0] - changes[:, None] * masses) / masses.sum()
    covariance = influence @ influence.T * count / (count - 1)
    intervals = np.transpose(Uncertainty(covariance, covariance, count - 1).along(np.eye(2), changes, record.level))
    return GroupPerformance(
        labels,
        dict(zip(SETTINGS, sums.sum(1) / masses.sum(), strict=True)),
        dict(zip(SETTINGS, squares @ weights / masses.sum(), strict=True)),
        dict(zip(SETTINGS, sums / np.where(masses > 0, masses, np.nan), strict=True)),
        {name: Estimate(*row) for name, row in zip(SETTINGS[1:], intervals, strict=True)},
        folds,
        record.level,
    )


def _folds_within(data: PosteriorData, folds: int, seed: int) -> np.ndarray:
    """Deal subjects, or whole clusters, to the folds site by site. A cluster that is a whole site is split."""
    assert data.groups is not None
    codes, unit = data.groups.codes, np.arange(data.outcome.n)
    if (cluster := data.outcome.subjects.cluster) is not None:
        pairs = np.unique(np.stack([codes, cluster.codes]), axis=1)
        several = np.bincount(pairs[0]) > 1
        unit = np.where(several[codes], cluster.codes, len(cluster.levels) + unit)
    _, first, unit = np.unique(unit, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(first)), codes[first]))
    return (np.argsort(order) % folds)[unit]
