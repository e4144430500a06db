"""From case weights to row weights: the product of case, sampling and censoring weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from recalibrax.core.arrays import take
from recalibrax.core.cox import CoxModel
from recalibrax.core.kaplan_meier import KaplanMeierModel


class Weights(NamedTuple):
    """Both have shape (n,) or (n, lanes)."""

    cohort: Array  # case times sampling weight; includes those of unknown status
    known: Array  # times the censoring weight


class Refitted(NamedTuple):
    """The factors of each lane's weights. They are multiplied only for the rows asked for, a few at a time."""

    case: Array  # (n, lanes), of any numeric dtype
    sampling: Array
    known: Array  # the sampling weights times `Weighting.fixed`
    inverse_survival: Array | None

    def weights(self, rows: Array | None = None) -> Weights:
        chosen = self if rows is None else jax.tree.map(lambda factor: take(factor, rows), self)
        case = chosen.case.astype(chosen.sampling.dtype)
        known = case * chosen.known[..., None]
        if chosen.inverse_survival is not None:
            known *= chosen.inverse_survival
        return Weights(case * chosen.sampling[..., None], known)


class Weighting(NamedTuple):
    """Everything needed to refit the censoring weights under any case weights."""

    sampling: Array  # (n,); 0 for padding
    fixed: Array  # (n,); 0 where the status is unknown, else 1 or the user's own censoring weight
    censoring: KaplanMeierModel | CoxModel | None
    domain: Array | None = None  # (n,); for a subgroup, 0 outside it. The censoring model still sees everyone

    def linearised(self, case: Array) -> Weights:
        """For case weights (n,) that are all 1: the cohort's own weights, with their first derivative in `case`."""
        inverse_survival = None
        if self.censoring is not None:
            inverse_survival = self.censoring.linearised((case * self.sampling)[:, None])
        one_lane = self._factors(case[:, None], inverse_survival).weights()
        return Weights(one_lane.cohort[:, 0], one_lane.known[:, 0])

    def refit(self, case: Array, *, exact: bool) -> tuple[Refitted, Array]:
        """Weights for each lane of `case` (n, lanes), and whether the censoring model was solved there.

        Without `exact` it is solved from the cohort's fit, quickly, and may give up on a lane that has a solution.
        """
        if self.censoring is None:
            return self._factors(case, None), jnp.ones(case.shape[1], bool)
        everyone = case.astype(self.sampling.dtype) * self.sampling[:, None]
        solve = self.censoring.exact if exact else self.censoring.quick
        inverse_survival, solved = solve(everyone)
        return self._factors(case, inverse_survival), solved

    def _factors(self, case: Array, inverse_survival: Array | None) -> Refitted:
        sampling = self.sampling if self.domain is None else self.sampling * self.domain
        return Refitted(case, sampling, sampling * self.fixed, inverse_survival)
