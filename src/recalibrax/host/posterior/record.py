"""The numbers that make up a posterior, and their summary in words."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recalibrax.core.forms import FORMS
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Label
from recalibrax.host.base.display import note_lines, number, paragraph, percent, span, text_table
from recalibrax.host.base.errors import Note, plural
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.data.cohort_summary import CohortSummary
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.design import Layout
from recalibrax.host.posterior.convergence import Diagnostics
from recalibrax.host.update.points import Rule

_MOST_GROUPS_SHOWN = 30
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
class PosteriorRecord:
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

    def __post_init__(self) -> None:
        check_choice("form", self.form, FORMS)
        check_level(self.level)
        self.cohort.require_categories(len(self.coding.categories))
        lead, count = self.values.shape[:2], len(self.layout.ideal)
        arrays = {"values": (self.values, (*lead, count))} | {name: (part, lead) for name, part in self.scales.items()}
        if self.pull.unpenalised is not None:
            arrays["unpenalised"] = self.pull.unpenalised, (count,)
        if (groups := self.groups) is not None:
            arrays["groups.values"] = groups.values, (*lead, len(set(groups.labels)), count)
            arrays["sizes"] = np.array(groups.sizes), (len(groups.labels),)
            arrays |= {"new": (groups.new, (*lead, count)), "spread": (groups.spread, (*lead, count))}
        require_shapes(**arrays)
        if len(lead) < 2 or len(self.adjustment) != (1 if groups is None else groups.values.shape[2]):
            raise ValueError("the draws, groups and adjustments do not fit together")
        if not all(np.isfinite(array).all() for array, _ in arrays.values()):
            raise ValueError("a draw is missing")
        for array, _ in arrays.values():
            array.flags.writeable = False

    @cached_property
    def layout(self) -> Layout:
        return Layout(self.form, self.coding)

    def summary(self) -> str:
        reference, *destinations = self.coding.categories
        title = (
            f"Bayesian recalibration of the risk of {destinations[0]}"
            if self.coding.single
            else f"Bayesian joint recalibration against the reference {reference!r}"
        )
        title += f" ({self.form} form)" if not self.coding.single or self.form == "intercept" else ""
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
        mean, sd, lower, upper = estimate(self.values, self.level)
        columns = {
            "" if self.groups is None else "average group": self.layout.names,
            "mean": [*map(number, mean)],
            "ideal": [f"{value:g}" for value in self.layout.ideal],
            "sd": [*map(number, sd)],
            f"{percent(self.level)} credible interval": [*map(span, lower, upper)],
        }
        if self.pull.unpenalised is not None:
            columns["without the prior"] = [*map(number, self.pull.unpenalised)]
        if self.groups is not None:
            columns["sd between groups"] = [*map(number, self.groups.spread.mean((0, 1)))]
        lines = [text_table(list(columns), zip(*columns.values(), strict=True))]
        if len(self.layout.positions("slope")) == 1:
            lines.append(f"Probability that the slope is below 1: {(self.values[..., -1] < 1).mean():.3f}")
        return lines

    def _groups(self) -> list[str]:
        """The intercepts and the diagonal, where they fit across a page."""
        shown = np.union1d(self.layout.positions("intercept"), np.flatnonzero(self.layout.ideal))
        if (groups := self.groups) is None or len(shown) > 6:
            return []
        means = groups.values.mean((0, 1))[:_MOST_GROUPS_SHOWN, shown]
        rows = [
            [str(label), f"{size:,}", *map(number, row)]
            for label, size, row in zip(groups.labels, groups.sizes, means, strict=False)
            if size
        ]
        more = [f"  and {len(groups.labels) - len(rows):,} more"] if len(groups.labels) > len(rows) else []
        return ["", text_table(["group", "subjects", *(self.layout.names[index] for index in shown)], rows), *more]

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
