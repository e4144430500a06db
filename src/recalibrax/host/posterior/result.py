"""A posterior: its draws, and what can be done with them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recalibrax.host.base.checks import check_between, check_choice, check_level
from recalibrax.host.base.columns import Column, Label, Table
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.posterior import checks, export
from recalibrax.host.posterior.convergence import Diagnostics
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.performance import GroupPerformance, group_performance
from recalibrax.host.posterior.predict import credible_bounds, mean_probabilities
from recalibrax.host.posterior.record import GroupDraws, PosteriorRecord, estimate
from recalibrax.host.posterior.sensitivity import Sensitivity, sensitivity
from recalibrax.host.update.base import UpdateBase
from recalibrax.host.update.evaluate import Evaluation


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(UpdateBase):
    """A Bayesian recalibration, from `posterior` or `load`.

    `intercept` and `slope` are posterior means, shaped as in a `Fit`. With groups they describe the average group;
    `by_group`, `spread` and `new_group` give the rest.
    """

    kind = "posterior"
    made_by = "rx.posterior"

    record: PosteriorRecord
    data: PosteriorData | None = None

    @property
    def coefficients(self) -> np.ndarray:
        return self.record.values.mean((0, 1))

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """ "intercept" and "slope", with the chain and the draw first."""
        layout = self.record.layout
        return {name: layout.arrange(name, self.record.values) for name in layout.parts}

    @property
    def groups(self) -> tuple[Label, ...] | None:
        return None if self.record.groups is None else self.record.groups.labels

    @property
    def diagnostics(self) -> Diagnostics:
        return self.record.diagnostics

    def __getitem__(self, name: str) -> Estimate:
        """ "intercept" or "slope": its posterior mean, standard deviation and equal-tailed credible interval."""
        return self._estimate(name, self.record.values, None)

    def interval(self, name: str, level: float | None = None) -> tuple[Any, Any]:
        return self._estimate(name, self.record.values, level)[2:]

    def by_group(self, name: str, level: float | None = None) -> Estimate:
        """Each group's "intercept" or "slope", with `groups` on the first axis."""
        return self._estimate(name, self._groups().values, level)

    def new_group(self, name: str, level: float | None = None) -> Estimate:
        """The "intercept" or "slope" to expect at a site not yet seen."""
        return self._estimate(name, self._groups().new, level)

    def spread(self, name: str, level: float | None = None) -> Estimate:
        """The standard deviation of "intercept" or "slope" between groups."""
        return estimate(self.record.layout.arrange(name, self._groups().spread, spread=True), self._level(level))

    def probability_slope_below(self, value: float = 1.0, *, group: Label | None = None) -> Any:
        """For 1, the probability that the predictions are too extreme; in a joint fit, for each diagonal entry."""
        if not self.record.layout.definition.has_slope:
            raise InputError(f"The form {self.form!r} holds the slope at 1. Fit another form to learn about it.")
        values = self.record.values
        if group is not None:
            check_choice("group", group, self._groups().labels)
            values = self._groups().values[:, :, self._groups().labels.index(group)]
        slope = self.record.layout.arrange("slope", values)
        own = slope if self.record.coding.single else np.einsum("cdkk->cdk", slope)
        return (own < check_between("value", value, -1e6, 1e6)).mean((0, 1))

    def predict(
        self,
        predictions: Table,
        groups: Column = None,
        *,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
    ) -> Table:
        """Posterior mean probabilities, in the kind of container given.

        A posterior with groups needs each row's. With `new_group`, rows of an unknown group, or all rows if `groups`
        is left out, are predicted for a site not yet seen.
        """
        return super().predict(predictions, groups=groups, new_group=new_group, categories=categories)

    def predict_interval(
        self,
        predictions: Table,
        groups: Column = None,
        *,
        level: float | None = None,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
    ) -> tuple[Table, Table]:
        """The lower and upper ends of each subject's credible intervals, each as `predict` would return it."""
        read = self._read(predictions, groups, new_group, categories)
        (lower, upper), log_ratios = credible_bounds(self.record, *read, self._level(level))
        self.record.cohort.warn_if_outside(log_ratios)
        write = self.record.coding.write
        return write(predictions, lower, categories), write(predictions, upper, categories)

    def evaluate(
        self,
        predictions: Table,
        outcome: Outcome | Column,
        groups: Column = None,
        *,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
        level: float | None = None,
    ) -> Evaluation:
        """Score the posterior mean on independent data, before and after. Censoring is refitted within `groups`."""
        return super().evaluate(
            predictions, outcome, groups=groups, new_group=new_group, categories=categories, level=level
        )

    def performance(self, folds: int = 5, *, seed: int = 0) -> GroupPerformance:
        """Held-out log loss within the fitted sites, and separately at a site left out of the fit."""
        self._groups()
        return group_performance(self.record, self.require_data("Performance by site"), folds, seed)

    def predictive_check(
        self, kind: checks.CheckKind = "posterior", *, bins: int = 5, seed: int = 0
    ) -> checks.PredictiveCheck:
        """Observed proportions in bins of predicted risk, against those simulated from the "posterior" or "prior"."""
        return checks.predictive_check(self.record, self.require_data("A predictive check"), kind, bins, seed)

    def prior_sensitivity(self) -> Sensitivity:
        """How much each parameter moves when the prior is made stronger or weaker."""
        return sensitivity(self.record, self.require_data("Prior sensitivity"))

    @cached_property
    def idata(self) -> Any:
        """The draws and the sampler's statistics for ArviZ: a DataTree, or InferenceData under ArviZ 0."""
        return self.to_arviz()

    def to_arviz(self, *, predictive: bool = False, log_likelihood: bool = False, seed: int = 0) -> Any:
        """`idata`, and on request the predictive checks and each subject's log-likelihood (unweighted data only)."""
        data = self.require_data("That export") if predictive or log_likelihood else self.data
        return export.to_arviz(self.record, data, predictive=predictive, log_likelihood=log_likelihood, seed=seed)

    def to_netcdf(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write `to_arviz(**options)` as NetCDF."""
        export.write_netcdf(self.to_arviz(**options), path)

    def loo(self, **options: Any) -> Any:
        """ArviZ's leave-one-out cross-validation, for data without weights or clusters."""
        import arviz_stats

        return arviz_stats.loo(self.to_arviz(log_likelihood=True), **options)

    def apply(self, probabilities: np.ndarray, sites: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return mean_probabilities(self.record, probabilities, sites)

    def _groups(self) -> GroupDraws:
        if self.record.groups is None:
            raise InputError(
                "This posterior was fitted without groups. Pass each row's site to rx.posterior as `groups=`."
            )
        return self.record.groups

    def _level(self, level: float | None) -> float:
        return self.level if level is None else check_level(level)

    def _estimate(self, name: str, values: np.ndarray, level: float | None) -> Estimate:
        return estimate(self.record.layout.arrange(name, values), self._level(level))
