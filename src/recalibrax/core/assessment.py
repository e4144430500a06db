"""The measures of one transition as statistics, and their replicates for several transitions at once.

Calibration-in-the-large, the line and the spline are one model with one, two or all four of its parameters free, so
one compiled solver serves them all.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from recalibrax.core import estimate, measures, nodes
from recalibrax.core.arrays import take
from recalibrax.core.likelihood import Model, Tally
from recalibrax.core.measures import Ranked
from recalibrax.core.statistics import ReportedScale
from recalibrax.core.weighting import Refitted, Weights


class TransitionArrays(NamedTuple):
    """The features are 1, the centred logit, and two spline terms."""

    model: Model
    category: Array
    report: ReportedScale
    ranked: Ranked

    def gaps(self, theta: Array, cohort: Array) -> Array:
        """For the spline's parameters (lanes, 4), and ranked cohort weights (n, lanes)."""
        model = self.model.take(self.ranked.order)
        curve = jax.nn.sigmoid(jax.vmap(model.log_odds, out_axes=2)(theta)[0])
        if model.possible is not None:
            curve = jnp.where(model.possible.T, curve, self.ranked.risk[:, None])
        return measures.gaps(self.ranked, curve, cohort)


class Scores(NamedTuple):
    """The part "scores" of `measures.TABLE` as a statistic."""

    ranked: Ranked

    def linearised(self, weights: Weights) -> Array:
        return measures.scores(self.ranked, self.ranked.arrange(weights))[:, 0]

    def one_step(self, weights: Weights) -> Array:
        return self.linearised(weights)


class Gaps(NamedTuple):
    """The part "gaps" of `measures.TABLE` as a statistic."""

    transition: TransitionArrays
    theta: Array

    def linearised(self, weights: Weights) -> Array:
        transition = self.transition
        theta = estimate.differentiable(transition.model, transition.category, weights.known, None, self.theta)
        return self._at(theta, weights)

    def one_step(self, weights: Weights) -> Array:
        transition = self.transition
        theta = estimate.one_step(transition.model, transition.category, weights.known, None, self.theta)
        return self._at(theta, weights)

    def _at(self, theta: Array, weights: Weights) -> Array:
        cohort = take(weights.cohort, self.transition.ranked.order)
        return self.transition.gaps(theta[None], cohort[:, None])[:, 0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Replicated:
    """Transitions stacked on a first axis, each with the same number of fits; for the gaps, the last is the spline.

    A transition's values are four for each fit, then the scores and the gaps if they are wanted. Each fit has a status.
    """

    transitions: TransitionArrays
    free: Array  # (transitions, fits, 4)
    theta: Array  # (transitions, fits, 4)
    scores: bool = field(metadata={"static": True})
    gaps: bool = field(metadata={"static": True})

    def exact(self, weights: Weights) -> tuple[Array, Array]:
        def of_transition(stacked: tuple[TransitionArrays, Array]) -> tuple[Array, Array]:
            transition, free = stacked

            def fit(free: Array) -> estimate.Solution:
                model, pinned = estimate.hold(transition.model, free)
                return estimate.solve(model, transition.category, weights.known, pinned)

            theta, status = lax.map(fit, free)
            return self.values(transition, theta[None], transition.ranked.arrange(weights))[0], status

        values, status = lax.map(of_transition, (self.transitions, self.free))
        return values.ravel(), status.ravel()

    def values(self, transition: TransitionArrays, theta: Array, ranked: Weights) -> Array:
        """(lanes, values) from the fits (lanes, fits, 4)."""
        parts = [transition.report(theta).reshape(len(theta), -1)]
        if self.scores:
            parts.append(measures.scores(transition.ranked, ranked).T)
        if self.gaps:
            parts.append(transition.gaps(theta[:, -1], ranked.cohort).T)
        return jnp.concatenate(parts, axis=1)


class ReplicatedOnNodes(NamedTuple):
    """The shortcut: each transition's fits share one reduction of the rows to nodes."""

    replicated: Replicated
    panels: nodes.Panels  # stacked
    features: Array  # (transitions, 4, nodes)

    def quick(self, weights: Refitted) -> tuple[Array, Array]:
        def of_transition(stacked: tuple[TransitionArrays, Array, Array, nodes.Panels, Array]) -> tuple[Array, Array]:
            transition, free, starts, panels, features = stacked
            at_nodes, totals = panels.reduce(lambda rows: weights.weights(rows).known)
            on_nodes = transition.model._replace(features=features, possible=None)
            tally = Tally(at_nodes, totals[:, None])

            def fit(one: tuple[Array, Array]) -> tuple[Array, Array]:
                free, start = one
                model, pinned = estimate.hold(on_nodes, free)
                return nodes.refit(model, tally, start, transition.report.matrix, pinned)

            theta, status = lax.map(fit, (free, starts))
            ranked = weights.weights(transition.ranked.order)
            return self.replicated.values(transition, theta.swapaxes(0, 1), ranked), status.T

        stack = self.replicated
        results = lax.map(of_transition, (stack.transitions, stack.free, stack.theta, self.panels, self.features))
        values, status = (part.swapaxes(0, 1).reshape(part.shape[1], -1) for part in results)
        return values, status
