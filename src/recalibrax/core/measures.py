"""The table of every measure of one transition, and the functions of those that need no fit of their own.

To add a measure, write a function of `Scored` and list it in `TABLE`, in the part "scores". Its standard error,
interval, bootstrap and comparisons follow from that. Weights have rows in order of risk, then lanes.
"""

from collections.abc import Callable
from math import inf
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core.arrays import ascending_order, ratio, running, take, total_by
from recalibrax.core.weighting import Weights


class Measure(NamedTuple):
    """What the rest of the library knows of a measure.

    A part is computed, and fails, as one. "line" and "large" are fits, whose measures are their parameters.
    "scores" are functions of `Scored`, and "gaps" of `Distances`.
    """

    name: str
    part: Literal["line", "large", "scores", "gaps"]
    function: Callable[[Any], Array] | None = None  # gives (lanes,); NaN where the measure does not exist
    scale: Literal["plain", "log", "logit"] = "plain"  # on which its Wald interval is symmetric
    bounds: tuple[float, float] = (-inf, inf)


class Ranked(NamedTuple):
    """The rows in ascending order of predicted risk."""

    order: Array
    risk: Array
    event: Array  # 0 or 1, as integers
    rank: Array  # tied risks share one

    def arrange(self, weights: Weights) -> Weights:
        """One lane of weights (n,), in this order."""
        return Weights(*(take(values, self.order)[:, None] for values in weights))


class Scored(NamedTuple):
    """The rows, and the weighted sums (lanes,) that several scores share.

    A score that may not exist must divide with `ratio`, since one NaN would spread to the others' derivatives.
    """

    ranked: Ranked
    weights: Weights
    cases: Array
    controls: Array
    squared_error: Array
    cohort: Array  # this and `expected` include the subjects of unknown status
    expected: Array

    @classmethod
    def of(cls, ranked: Ranked, weights: Weights) -> "Scored":
        event = ranked.event.astype(ranked.risk.dtype)
        cases, controls, squared_error = jnp.stack([event, 1 - event, (event - ranked.risk) ** 2]) @ weights.known
        cohort, expected = jnp.stack([jnp.ones_like(ranked.risk), ranked.risk]) @ weights.cohort
        return cls(ranked, weights, cases, controls, squared_error, cohort, expected)

    @property
    def known(self) -> Array:
        return self.cases + self.controls

    def per_pair(self, total: Array) -> Array:
        """A total over the number of pairs of a case and a control; NaN if there are none."""
        pairs = self.cases * self.controls
        return ratio(total, pairs, pairs > 0, jnp.nan)


def _observed_expected(scored: Scored) -> Array:
    return scored.cases / scored.known * scored.cohort / scored.expected


def _brier(scored: Scored) -> Array:
    return scored.squared_error / scored.known


def _ipa(scored: Scored) -> Array:
    return 1 - scored.per_pair(scored.squared_error * scored.known)


def _auc(scored: Scored) -> Array:
    ranked = scored.ranked
    size = len(ranked.risk)
    by_rank = total_by(scored.weights.known, ranked.rank + size * ranked.event, 2 * size)
    tied_controls, tied_cases = jnp.split(by_rank, 2)
    controls_below = _cumulative(tied_controls) - tied_controls / 2
    return scored.per_pair((tied_cases * controls_below).sum(0))


class Distances(NamedTuple):
    """Each row's distance between the curve and its prediction. All have shape (n, lanes)."""

    distance: Array
    weights: Array
    ascending: Array
    ascending_weights: Array
    reached: Array  # the running sum of `ascending_weights`

    @classmethod
    def of(cls, distance: Array, weights: Array) -> "Distances":
        # The bits of non-negative floats sort as the floats do.
        order = ascending_order(lax.bitcast_convert_type(lax.stop_gradient(distance), jnp.int64), axis=0)
        ascending = jnp.take_along_axis(distance, order, 0, mode="promise_in_bounds")
        ascending_weights = jnp.take_along_axis(weights, order, 0, mode="promise_in_bounds")
        return cls(distance, weights, ascending, ascending_weights, _cumulative(ascending_weights))

    def mean(self) -> Array:
        return (self.weights * self.distance).sum(0) / self.weights.sum(0)

    def quantile(self, share: float) -> Array:
        """The average of the sorted distances over one unit of weight.

        With whole-number weights that is the usual linear interpolation between repeated rows, and it is continuous
        in the weights.
        """
        start = (jnp.maximum(self.weights.sum(0) - 1, 0) * share)[None, :]
        before = self.reached - self.ascending_weights
        overlap = jnp.clip(self.reached - start, 0, 1) - jnp.clip(before - start, 0, 1)
        return (overlap * self.ascending).sum(0) / overlap.sum(0)

    def largest(self) -> Array:
        return jnp.where(self.weights > 0, self.distance, 0).max(0)


# In the order in which they are reported.
TABLE = (
    Measure("intercept", "line"),
    Measure("slope", "line"),
    Measure("calibration_in_the_large", "large"),
    Measure("observed_expected", "scores", _observed_expected, scale="log", bounds=(0, inf)),
    Measure("brier", "scores", _brier, scale="logit", bounds=(0, 1)),
    Measure("ipa", "scores", _ipa, bounds=(-inf, 1)),
    Measure("auc", "scores", _auc, scale="logit", bounds=(0, 1)),
    Measure("ici", "gaps", lambda distances: distances.mean()),
    Measure("e50", "gaps", lambda distances: distances.quantile(0.5)),
    Measure("e90", "gaps", lambda distances: distances.quantile(0.9)),
    Measure("emax", "gaps", lambda distances: distances.largest()),
)


def names_in(*parts: str) -> tuple[str, ...]:
    return tuple(measure.name for measure in TABLE if measure.part in parts)


def functions_of(part: str) -> list[Callable[[Any], Array]]:
    return [measure.function for measure in TABLE if measure.part == part and measure.function]


def scores(ranked: Ranked, weights: Weights) -> Array:
    """The part "scores" (measures, lanes)."""
    scored = Scored.of(ranked, weights)
    return jnp.stack([function(scored) for function in functions_of("scores")])


def gaps(ranked: Ranked, curve: Array, cohort: Array) -> Array:
    """The part "gaps" (measures, lanes), from the `curve` at each row's prediction."""
    distances = Distances.of(jnp.abs(curve - ranked.risk[:, None]), cohort)
    return jnp.stack([function(distances) for function in functions_of("gaps")])


def _cumulative(values: Array) -> Array:
    return running(jnp.add, values, jnp.zeros(len(values), bool))
