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
from recalibrax.host.base.terms import feature, setting
from recalibrax.host.posterior import checks, export
from recalibrax.host.posterior.convergence import Diagnostics
from recalibrax.host.posterior.data import PosteriorData
from recalibrax.host.posterior.performance import GroupPerformance, group_performance
from recalibrax.host.posterior.predict import credible_bounds, mean_probabilities
from recalibrax.host.posterior.record import GroupDraws, PosteriorRecord, estimate
from recalibrax.host.posterior.sensitivity import Sensitivity, sensitivity
from recalibrax.host.update.base import UpdateBase


@dataclass(frozen=True, eq=False, repr=False)
class Posterior(UpdateBase):
    """A Bayesian recalibration, from `posterior` or `load`.

    `intercept` and `slope` are posterior means, shaped as in a `Fit`, and `post["intercept"]` and `post["slope"]` add
    their standard deviations and credible intervals. With groups they describe the average group; `by_group`, `spread`
    and `new_group` give the rest. Before relying on it, read `notes`, `predictive_check` and `prior_sensitivity`.

    Example:
        >>> import recalibrax as rx
        >>> risk = [0.1] * 100 + [0.3] * 100
        >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
        >>> post = rx.posterior(risk, died, method="laplace")
        >>> post.draws["slope"].shape
        (4, 1000)
        >>> lower, upper = post.predict_interval([0.3])
        >>> print(lower[0] < post.predict([0.3])[0] < upper[0])
        True
    """

    kind = "posterior"
    made_by = "posterior"

    record: PosteriorRecord
    data: PosteriorData | None = None

    @property
    def coefficients(self) -> np.ndarray:
        """The posterior means (P,) of the free `parameters`; with groups, those of the average group."""
        return self.record.values.mean((0, 1))

    @property
    def draws(self) -> dict[str, np.ndarray]:
        """The draws of "intercept" and "slope", with the chain and the draw as their first two axes."""
        layout = self.record.layout
        return {name: layout.arrange(name, self.record.values) for name in layout.parts}

    @property
    def groups(self) -> tuple[Label, ...] | None:
        return None if self.record.groups is None else self.record.groups.labels

    @property
    def diagnostics(self) -> Diagnostics:
        """How the draws were made, and how far they can be trusted."""
        return self.record.diagnostics

    def __getitem__(self, name: str) -> Estimate:
        """ "intercept" or "slope": its posterior mean, standard deviation and equal-tailed credible interval."""
        return self._estimate(name, self.record.values, None)

    def interval(self, name: str, level: float | None = None) -> tuple[Any, Any]:
        """An equal-tailed credible interval for each entry of the intercept or the slope.

        Args:
            name: "intercept" or "slope".
            level: The interval's probability, by default that of the posterior.

        Returns:
            The lower and the upper ends, each shaped as the coefficient is.
        """
        return self._estimate(name, self.record.values, level)[2:]

    def by_group(self, name: str, level: float | None = None) -> Estimate:
        """Each group's own coefficients.

        Args:
            name: "intercept" or "slope".
            level: The intervals' probability, by default that of the posterior.

        Returns:
            An `Estimate` of arrays with the `groups` on their first axis.
        """
        return self._estimate(name, self._groups().values, level)

    def new_group(self, name: str, level: float | None = None) -> Estimate:
        """The coefficients to expect at a site not yet seen.

        Args:
            name: "intercept" or "slope".
            level: The interval's probability, by default that of the posterior.

        Returns:
            An `Estimate` whose interval includes the spread between sites, and so is wider than the average site's.
        """
        return self._estimate(name, self._groups().new, level)

    def spread(self, name: str, level: float | None = None) -> Estimate:
        """The standard deviation of a coefficient between groups.

        Args:
            name: "intercept" or "slope".
            level: The interval's probability, by default that of the posterior.

        Returns:
            An `Estimate` shaped as the coefficient is. Near 0, one update serves every site.
        """
        return estimate(self.record.layout.arrange(name, self._groups().spread, spread=True), self._level(level))

    def probability_slope_below(self, value: float = 1.0, *, group: Label | None = None) -> Any:
        """The posterior probability that the slope is below a value.

        Args:
            value: For 1, this is the probability that the predictions are too extreme.
            group: The site to ask about, by default the average one.

        Returns:
            A number for one column, else (K,) for the entries on the slope's diagonal.
        """
        if not self.record.layout.definition.has_slope:
            raise InputError(f"The form {self.form!r} holds the slope at 1. Fit another form to learn about it.")
        values = self.record.values
        if group is not None:
            check_choice("group", group, self._groups().labels)
            values = self._groups().values[:, :, self._groups().labels.index(group)]
        slope = self.record.layout.arrange("slope", values)
        own = slope if self.record.coding.single else np.einsum("cdkk->cdk", slope)
        return (own < check_between("value", value, -1e6, 1e6)).mean((0, 1))

    def predict_interval(
        self,
        predictions: Table,
        groups: Column = None,
        *,
        level: float | None = None,
        new_group: bool = False,
        categories: Sequence[Label] | None = None,
    ) -> tuple[Table, Table]:
        """Equal-tailed credible intervals for the updated probabilities of new subjects.

        Args:
            predictions: The model's risks, as in `predict`.
            groups: Each row's site (n,), or one for all, if the posterior has sites.
            level: The intervals' probability, by default that of the posterior.
            new_group: Whether rows of an unknown site, or all rows without `groups`, are from a site not yet seen.
            categories: The labels of a matrix's columns, if they differ from those of the fit.

        Returns:
            The lower and the upper ends, each as `predict` would return it.
        """
        read = self._read(predictions, groups, new_group, categories)
        (lower, upper), log_ratios = credible_bounds(self.record, *read, self._level(level))
        self.record.cohort.warn_if_outside(log_ratios)
        write = self.record.coding.write
        return write(predictions, lower, categories), write(predictions, upper, categories)

    def performance(self, folds: int = 5, *, seed: int = 0) -> GroupPerformance:
        """Held-out scores within the fitted sites, and at a site left out. It refits for each fold and each site.

        Args:
            folds: The number of folds inside every site.
            seed: It fixes the folds and the draws.

        Returns:
            A `GroupPerformance`, whose `verdict` says where to use the update. See there for an example.
        """
        self._groups()
        return group_performance(self.record, self.require_data("Performance by site"), folds, seed)

    def predictive_check(
        self, kind: checks.CheckKind = "posterior", *, bins: int = 5, seed: int = 0
    ) -> checks.PredictiveCheck:
        """Compare the observed proportions, in bins of predicted risk, with those that the model would give.

        Args:
            kind: Whether to simulate outcomes from the "posterior" or the "prior".
            bins: The number of bins, cut at quantiles of each category's predicted risk.
            seed: It fixes the simulated outcomes.

        Returns:
            A `PredictiveCheck`. See there for how to read it, and an example.
        """
        return checks.predictive_check(self.record, self.require_data("A predictive check"), kind, bins, seed)

    def prior_sensitivity(self) -> Sensitivity:
        """How much each parameter moves when the prior is made stronger or weaker. It refits twice.

        Returns:
            A `Sensitivity`. See there for how to read it, and an example.
        """
        return sensitivity(self.record, self.require_data("Prior sensitivity"))

    @cached_property
    def idata(self) -> Any:
        """The draws and the sampler's statistics for ArviZ: a DataTree, or InferenceData under ArviZ 0."""
        return self.to_arviz()

    def to_arviz(self, *, predictive: bool = False, log_likelihood: bool = False, seed: int = 0) -> Any:
        """The posterior for ArviZ, with more than `idata` holds if that is asked for.

        Args:
            predictive: Whether to add draws from the prior, and both predictive checks.
            log_likelihood: Whether to add each subject's log-likelihood. The data must have no weights or clusters.
            seed: It fixes the predictive checks.

        Returns:
            A DataTree, or InferenceData under ArviZ 0.
        """
        data = self.require_data("That export") if predictive or log_likelihood else self.data
        return export.to_arviz(self.record, data, predictive=predictive, log_likelihood=log_likelihood, seed=seed)

    def to_netcdf(self, path: str | os.PathLike[str], **options: Any) -> None:
        """Write the result of `to_arviz` as NetCDF, which needs the extra `netcdf`.

        Args:
            path: The file to write.
            **options: Those of `to_arviz`.
        """
        export.write_netcdf(self.to_arviz(**options), path)

    def loo(self, **options: Any) -> Any:
        """ArviZ's leave-one-out cross-validation, for data without weights or clusters.

        Args:
            **options: Those of `arviz_stats.loo`.

        Returns:
            ArviZ's result. A higher expected log predictive density means better predictions of new subjects.

        References:
            Vehtari, Gelman and Gabry (2017). Practical Bayesian model evaluation using leave-one-out cross-validation
                and WAIC. Statistics and Computing 27, 1413-1432.
        """
        import arviz_stats

        return arviz_stats.loo(self.to_arviz(log_likelihood=True), **options)

    def apply(self, probabilities: np.ndarray, sites: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        return mean_probabilities(self.record, probabilities, sites)

    def _groups(self) -> GroupDraws:
        if self.record.groups is None:
            raise InputError(
                "This posterior was fitted without groups. "
                f"Pass each row's site to {feature('posterior')} as {setting('groups')}."
            )
        return self.record.groups

    def _level(self, level: float | None) -> float:
        return self.level if level is None else check_level(level)

    def _estimate(self, name: str, values: np.ndarray, level: float | None) -> Estimate:
        return estimate(self.record.layout.arrange(name, values), self._level(level))
