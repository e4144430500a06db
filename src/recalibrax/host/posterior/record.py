"""The numbers that make up a posterior, and their summary in words."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from msgspec import UNSET

from recalibrax.host.base.checks import check_level
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import note_lines, number, paragraph, percent, text_table
from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.posterior.convergence import Diagnostics
from recalibrax.host.update.points import Rule
from recalibrax.host.update.record import (
    MOST_COLUMNS_SHOWN,
    MOST_SITES_SHOWN,
    CoefficientTable,
    Record,
    SavedSettings,
    require_complete,
)

_RULES = {
    "none": "not adjusted, as it has no weights or clusters",
    "curvature": "rescaled to the curvature of the jackknife covariance",
    "effective_size": "scaled by the variance of its score, as the data are too few for the jackknife",
}


@dataclass(frozen=True, eq=False)
class GroupDraws:
    labels: tuple[Label, ...]
    sizes: tuple[int, ...]  # 0 for a site with no figures of its own, whose draws are those of a new one
    values: np.ndarray  # (chains, draws, G, P)
    new: np.ndarray  # (chains, draws, P), for a group not yet seen
    spread: np.ndarray  # (chains, draws, P), each parameter's standard deviation between groups


@dataclass(frozen=True, eq=False)
class PriorPull:
    """How far the prior moved the answer. Distances are measured by the likelihood's information."""

    effective_parameters: float  # the trace of the information times the posterior covariance
    share: float | None  # of the distance from maximum likelihood to no update; None without a maximum
    unpenalised: np.ndarray | None  # (P,), the maximum-likelihood parameters; None with groups too


@dataclass(frozen=True, eq=False)
class PosteriorRecord(Record):
    """Everything about a posterior but its subjects. These fields are the saved format: see docs/posterior.md."""

    form: str
    coding: Coding
    level: float
    prior: str
    adjustment: tuple[Rule, ...]  # for each group
    pull: PriorPull
    diagnostics: Diagnostics
    cohort: CohortSummary
    notes: tuple[Note, ...]
    values: np.ndarray  # (chains, draws, P), the free parameters; with groups, those of the average group
    scales: dict[str, np.ndarray]  # (chains, draws) each
    groups: GroupDraws | None
    settings: SavedSettings = UNSET

    def __post_init__(self) -> None:
        self._check_model()
        check_level(self.level)
        lead = self.values.shape[:2]
        count = len(self.layout.ideal)
        arrays = {"values": (self.values, (*lead, count))} | {name: (part, lead) for name, part in self.scales.items()}
        if self.pull.unpenalised is not None:
            arrays["unpenalised"] = self.pull.unpenalised, (count,)
        if (groups := self.groups) is not None:
            arrays["groups.values"] = groups.values, (*lead, len(set(groups.labels)), count)
            arrays["sizes"] = np.array(groups.sizes), (len(groups.labels),)
            arrays |= {"new": (groups.new, (*lead, count)), "spread": (groups.spread, (*lead, count))}
        require_complete(arrays, "a draw")
        if len(lead) < 2 or len(self.adjustment) != (1 if groups is None else groups.values.shape[2]):
            raise ValueError("the draws, groups and adjustments do not fit together")
        for array, _ in arrays.values():
            array.flags.writeable = False

    def coefficient_table(self) -> CoefficientTable:
        found = estimate(self.values, self.level)
        return CoefficientTable(self.layout.names, found.value, self.layout.ideal, found)

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        title = (
            f"Bayesian recalibration of the risk of {destinations[0]}"
            if self.coding.single
            else f"Bayesian joint recalibration against the reference {reference!r}"
        )
        if not self.layout.is_usual:
            title += f" ({self.form} form)"
        chains, draws, _ = self.values.shape
        rules = Counter(self.adjustment)
        adjusted = (
            _RULES[rule] + ("" if self.groups is None else f" ({plural(count, 'group')})")
            for rule, count in rules.items()
        )
        sentences = [
            f"Prior: {self.prior}. {self._pull()}",
            f"Likelihood: {'; '.join(adjusted)}.",
            f"Inference: {chains * draws:,} draws by {self.diagnostics}.",
        ]
        lines = [title, *self.cohort.lines(self.coding), "", *self._parameters(), *self._groups(), ""]
        return "\n".join([*lines, *(paragraph(text, "  ") for text in sentences), *note_lines(self.notes)])

    def _parameters(self) -> list[str]:
        whose = "" if self.groups is None else "average group"
        interval = f"{percent(self.level)} credible interval"
        columns = self.coefficient_table().columns(whose, "mean", "ideal", "sd", interval)
        if self.pull.unpenalised is not None:
            columns["without the prior"] = [*map(number, self.pull.unpenalised)]
        if self.groups is not None:
            columns["sd between groups"] = [*map(number, self.groups.spread.mean((0, 1)))]
        lines = [text_table(list(columns), zip(*columns.values(), strict=True))]
        if (slope := self.layout.sole_slope) is not None:
            lines.append(f"Probability that the slope is below 1: {(self.values[..., slope] < 1).mean():.3f}")
        return lines

    def _groups(self) -> list[str]:
        """The intercepts and the diagonal, where they fit across a page."""
        shown = self.layout.main_positions
        if (groups := self.groups) is None or len(shown) > MOST_COLUMNS_SHOWN:
            return []
        first = slice(MOST_SITES_SHOWN)
        means = groups.values.mean((0, 1))
        header, rows = self._site_table(groups.labels[first], groups.sizes[first], means[first], shown)
        lines = ["", text_table(header, rows)]
        if len(groups.labels) > len(rows):
            lines.append(f"  and {len(groups.labels) - len(rows):,} more")
        return lines

    def _pull(self) -> str:
        count = len(self.layout.ideal) * len(self.adjustment)
        learned = f"the data determine about {self.pull.effective_parameters:.1f} of the {plural(count, 'parameter')}"
        if self.pull.share is None:
            moved = f"Maximum likelihood has no estimate{'' if self.groups is None else ' in some group'}"
        else:
            moved = f"It pulled the update {self.pull.share:.0%} of the way from maximum likelihood to no change"
        return f"{moved}; {learned}. Shrinkage flatters a model: to judge its calibration, use rx.assess."


def estimate(draws: np.ndarray, level: float) -> Estimate:
    """The mean, standard deviation and equal-tailed interval over the first two axes."""
    lower, upper = np.quantile(draws, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
    return Estimate(draws.mean((0, 1)), draws.std((0, 1)), lower, upper)
