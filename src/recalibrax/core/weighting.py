"""From case weights to row weights: the product of case, sampling and censoring weights."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core.cox import CoxModel
from recalibrax.core.kaplan_meier import KaplanMeierModel


class Weights(NamedTuple):
    """Both have shape (n,) or (n, lanes)."""

    cohort: Array  # case times sampling weight; includes those of unknown status
    known: Array  # times the censoring weight


class Weighting(NamedTuple):
    """Everything needed to refit the censoring weights under any case weights."""

    sampling: Array  # (n,); 0 for padding
    fixed: Array  # (n,); 0 where the status is unknown, else 1 or the user's own censoring weight
    censoring: KaplanMeierModel | CoxModel | None

    def near(self, case: Array) -> Weights:
        """For case weights (n,) that are all 1: the cohort's own weights, differentiable in `case`."""
        cohort = (case * self.sampling)[:, None]
        weights = self._combine(cohort, None if self.censoring is None else self.censoring.near(cohort))
        return Weights(weights.cohort[:, 0], weights.known[:, 0])

    def refit(self, case: Array, *, exact: bool) -> tuple[Weights, Array]:
        """Weights for each lane of `case` (n, lanes), and whether the censoring model was solved there.

        Without `exact` it is solved from the cohort's fit, quickly, and may give up on a lane that has a solution.
        """
        cohort = case * self.sampling[:, None]
        if self.censoring is None:
            return self._combine(cohort, None), jnp.ones(case.shape[1], bool)
        inverse_survival, solved = (self.censoring.exact if exact else self.censoring.quick)(cohort)
        return self._combine(cohort, inverse_survival), solved

    def _combine(self, cohort: Array, inverse_survival: Array | None) -> Weights:
        known = cohort * self.fixed[:, None]
        return Weights(cohort, known if inverse_survival is None else known * inverse_survival)
