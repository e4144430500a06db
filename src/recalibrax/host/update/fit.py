"""A fitted update: its estimates, and what can be done with it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from recalibrax.core.statistics import Parameters, Shortcut
from recalibrax.host.base.checks import check_choice, check_level
from recalibrax.host.base.columns import Column, Table
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.estimates import Estimate, Test
from recalibrax.host.base.runtime import HoldsDeviceArrays
from recalibrax.host.base.terms import setting
from recalibrax.host.bootstrap.run import Job, Request, run_bootstrap
from recalibrax.host.bootstrap.schemes import SchemeName
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.inference import Jackknife
from recalibrax.host.model.layout import Layout
from recalibrax.host.update.base import UpdateBase
from recalibrax.host.update.fit_bootstrap import FitBootstrap
from recalibrax.host.update.fit_record import FitRecord
from recalibrax.host.update.profile import profile_bounds
from recalibrax.host.update.shortcuts import shortcut_for, uses_nodes

IntervalMethod = Literal["wald", "profile"]


@dataclass(frozen=True, eq=False)
class FitData(HoldsDeviceArrays):
    """The subject-level side of a fit, which is never saved."""

    layout: Layout
    outcome: Outcome
    parameters: Parameters
    jackknife: Jackknife
    information: np.ndarray  # about theta
    model_covariance: np.ndarray

    @cached_property
    def shortcut(self) -> Shortcut | None:
        covariance = self.jackknife.uncertainty(self.outcome).covariance
        return shortcut_for(self.layout, self.parameters, self.outcome, self.information, covariance)


@dataclass(frozen=True, eq=False, repr=False)
class Fit(UpdateBase):
    """A recalibration model fitted by maximum likelihood, from `recalibrate` or `load`.

    For one column, `intercept` and `slope` are scalars. Otherwise they have shapes (K,) and (K, K) over
    `destinations`, and `slope[j, l]` multiplies log-ratio l in the log odds of destination j. `fit["intercept"]` and
    `fit["slope"]` add their errors and intervals. An interval that excludes the ideal value, 0 or the identity, is
    evidence of miscalibration; a wide one that includes it is no evidence of good calibration.

    Example:
        >>> import recalibrax as rx
        >>> cohort = rx.datasets.mgus2()
        >>> outcome = rx.first_transition(cohort["time"], cohort["event"], horizon=120, censored="censored")
        >>> fit = rx.recalibrate(cohort["p_death"], outcome, event="death")
        >>> fit["slope"]
        0.958 (0.777 to 1.139)

        With a column for each competing event, the risks are updated together.

        >>> risks = {"progression": cohort["p_progression"], "death": cohort["p_death"]}
        >>> joint = rx.recalibrate(risks, outcome)
        >>> joint.destinations, joint.slope.shape
        (('progression', 'death'), (2, 2))


        (('progression', 'death'), (2, 2))
    """

    kind = "fit"
    made_by = "recalibrate"

    record: FitRecord
    data: FitData | None = None

    @property
    def intercept_se(self) -> Any:
        """The standard errors of `intercept`, in its shape."""
        return self["intercept"].se

    @property
    def slope_se(self) -> Any:
        """The standard errors of `slope`, in its shape. An entry that the form fixes has 0."""
        return self["slope"].se

    @property
    def covariance(self) -> np.ndarray:
        """That of the free `parameters` (P, P), by the infinitesimal jackknife through the censoring model."""
        return self.record.uncertainty.covariance.copy()

    @property
    def hessian(self) -> np.ndarray:
        """The exact second derivatives of the weighted log-likelihood, so negative definite."""
        return self.record.hessian.copy()

    @property
    def model_se(self) -> np.ndarray | None:
        """Inverse-Hessian errors of the free parameters; None under weights or clusters, where they are wrong."""
        return None if self.lr_test is None else np.sqrt(np.diag(np.linalg.inv(-self.hessian)))

    @property
    def loglik(self) -> np.float64:
        """The weighted log-likelihood at the estimate."""
        return np.float64(self.record.loglik)

    @property
    def wald_test(self) -> Test | None:
        """The joint test of ideal calibration; None when too few clusters or events leave it undefined."""
        return self.record.wald_test

    @property
    def lr_test(self) -> Test | None:
        """The likelihood-ratio test of ideal calibration; None under weights or clusters."""
        return self.record.lr_test

    def __getitem__(self, name: str) -> Estimate:
        """ "intercept" or "slope", with its standard error and interval."""
        layout = self.record.layout
        se = layout.arrange(name, self.record.uncertainty.se, spread=True)
        return Estimate(layout.arrange(name, self.record.values), se, *self.interval(name))

    def interval(self, name: str, level: float | None = None, method: IntervalMethod | None = None) -> tuple[Any, Any]:
        """A confidence interval for each entry of the intercept or the slope.

        Args:
            name: "intercept" or "slope".
            level: The confidence level, by default that of the fit.
            method: "wald", or for data without weights or clusters "profile", which follows a skewed likelihood.
                The default is "profile" for Firth's fit to such data, and else "wald".

        Returns:
            The lower and the upper ends, each shaped as the coefficient is.

        Example:
            >>> import recalibrax as rx
            >>> risk = [0.1] * 100 + [0.3] * 100
            >>> died = [1] * 8 + [0] * 92 + [1] * 20 + [0] * 80
            >>> lower, upper = rx.recalibrate(risk, died).interval("slope", level=0.9)
            >>> print(f"{lower:.2f} to {upper:.2f}")
            0.24 to 1.32
        """
        record = self.record
        level = record.level if level is None else check_level(level)
        chosen = method or record.interval_method
        check_choice("method", chosen, get_args(IntervalMethod))
        if (level, chosen) == (record.level, record.interval_method):
            bounds = record.bounds.copy()
        elif chosen == "wald":
            bounds = record.values + np.outer([-1, 1], record.uncertainty.margin(level))
        elif self.lr_test is None:
            raise InputError(
                "Profile intervals hold only without weights and clusters. "
                f"Use {setting('method', 'wald')}, or the bootstrap."
            )
        else:
            data = self.require_data("A profile interval")
            bounds = profile_bounds(
                data.parameters, data.outcome, data.model_covariance, record.layout.positions(name), level
            )
        return record.layout.arrange(name, bounds[0]), record.layout.arrange(name, bounds[1])

    def bootstrap(
        self,
        replicates: int | None = None,
        *,
        seed: int = 0,
        scheme: SchemeName = "multinomial",
        strata: Table = None,
        counts: Column = None,
        progress: bool | None = None,
    ) -> FitBootstrap:
        """Refit, censoring model included, on resamples of the subjects, or of the clusters if there are any.

        Args:
            replicates: The number of resamples, 2,000 by default.
            seed: Replicate r depends only on the data, the seed and r.
            scheme: "multinomial" draws with replacement; "poisson" and "bayesian" give each unit a random weight.
            strata: A column (n,) or several, to resample within the strata of a design.
            counts: Case weights (replicates, n) of your own, in place of random ones.
            progress: Whether to show a progress bar. None leaves that to the length of the run and the terminal.

        Returns:
            A `FitBootstrap`, with intervals for the coefficients and for updated risks. See there for an example.
        """
        data = self.require_data("The bootstrap")
        destinations, features, count = self.record.layout.basis.shape
        job = Job(
            data.outcome,
            data.parameters,
            lambda: data.shortcut,
            estimates=self.record.values,
            quick_width=0 if uses_nodes(self.record.layout) else features,
            exact_width=(destinations + 1) * features * (count if self.record.firth else 1),
        )
        return FitBootstrap(
            run_bootstrap(job, Request(replicates, seed, scheme, strata, counts, progress)), self.record, data.jackknife
        )

    def verdict(self) -> str:
        """What the fit says of the predictions, in plain words."""
        return self.record.verdict()
