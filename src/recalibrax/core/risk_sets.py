"""Who is at risk of censoring, and when.

Follow-up is cut into stays. Each stratum has a run of slots: an empty opening slot, then one for each censoring
time. A stay is at risk in the slots after `first`, up to and including `last`. Weights carry a last axis of
lanes (replicates), so that every gather and scatter moves a contiguous row.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from recalibrax.core.arrays import running, take, total_by

MOST_RISK_GROUPS = 64  # within one stratum


class RiskSets(NamedTuple):
    opens: Array  # (slots,); True at each stratum's opening slot
    last: Array  # (stays,)
    lost: Array  # (stays,); the stay ends in a censoring, at slot `last`
    first: Array | None = None  # (stays,); None when every stay starts at its opening slot
    subject: Array | None = None  # (stays,); None when stay i belongs to subject i

    def by_stay(self, by_subject: Array) -> Array:
        return by_subject if self.subject is None else take(by_subject, self.subject)

    def by_subject(self, by_stay: Array, subjects: int) -> Array:
        return by_stay if self.subject is None else total_by(by_stay, self.subject, subjects)

    def censored(self, weights: Array) -> Array:
        """The weight censored in each slot."""
        return total_by(jnp.where(self.lost[:, None], weights, 0), self.last, len(self.opens))

    def at_risk(self, weights: Array) -> Array:
        """The weight at risk in each slot. It has no meaning in an opening slot."""
        return self._sum_later(total_by(weights, self.last, len(self.opens)), weights)

    def at_risk_and_censored(self, weights: Array) -> tuple[Array, Array]:
        """Both sums from one pass over the stays."""
        slots = len(self.opens)
        leaving = total_by(weights, jnp.where(self.lost, self.last + slots, self.last), 2 * slots)
        return self._sum_later(leaving[:slots] + leaving[slots:], weights), leaving[slots:]

    def exposure(self, hazard: Array) -> Array:
        """The sum of `hazard` over each stay's slots."""
        cumulative = running(jnp.add, hazard, self.opens)
        reached = take(cumulative, self.last)
        return reached if self.first is None else reached - take(cumulative, self.first)

    def _sum_later(self, leaving: Array, weights: Array) -> Array:
        if self.first is not None:
            leaving -= total_by(weights, self.first, len(self.opens))
        return running(jnp.add, leaving, jnp.roll(self.opens, -1), reverse=True)


def index_risk_sets(stratum: Any, start: Any, stop: Any, lost: Any, subject: Any = None) -> tuple[RiskSets, Any]:
    """Lay out the slots of stays [start, stop), with room for the worst case; also gives the number in use.

    At a tied time transitions come first: a stay that ends at t in a transition is not at risk at t, and one that
    begins at t is. `start` is None when all begin together. Takes JAX arrays, or NumPy's, which sort faster.
    """
    xp = stop.__array_namespace__()
    stays = len(stop)
    strata, times, censorings = stratum, stop, lost
    if start is not None:
        strata = xp.tile(stratum, 2)
        times = xp.concatenate([stop, start])
        censorings = xp.concatenate([lost, xp.zeros_like(lost)])
    order = xp.lexsort((censorings, times, strata))
    strata, times, censorings = strata[order], times[order], censorings[order]

    def changes(values: Any) -> Any:
        return xp.concatenate([xp.ones(1, bool), values[1:] != values[:-1]])

    opening = changes(strata)
    new_time = (censorings & (opening | changes(times) | changes(censorings))).astype("int32")
    slot = xp.cumsum(opening.astype("int32") + new_time, dtype="int32") - 1
    slots = xp.arange(2 * stays, dtype="int32")
    # Each slot is made by the first entry that lies in it. Those that no censoring made open a stratum, or are spare.
    creator = xp.minimum(xp.searchsorted(slot, slots), len(slot) - 1)
    opens = (slot[creator] != slots) | (new_time[creator] == 0)
    of_stay = slot[xp.argsort(order)]
    first = None if start is None else of_stay[stays:]
    return RiskSets(opens, of_stay[:stays], lost, first, subject), slot[-1] + 1
