"""The weighted points that the posterior's likelihood sums over: the rows, or for one transition a few nodes."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np

from recalibrax.core import nodes
from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.likelihood import Tally
from recalibrax.host.base.runtime import padded_part, padded_size, round_up
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.design import Design
from recalibrax.host.model.interpolation import chebyshev, in_blocks, nodes_between, places

TOLERANCE = 1e-4  # for the error of the whole log-likelihood
_NODE_BUDGETS = (256, 1024, 4096)
_GROUP_BLOCK = 64
_NARROWEST = 1e-6  # of a range of log odds, so that tied predictions divide by nothing smaller


Rule = Literal["none", "curvature", "effective_size"]


class Adjustment(NamedTuple):
    """One group's likelihood, with its weights times `power`, is read at `shift + stretch @ theta`."""

    rule: Rule
    power: float
    shift: np.ndarray
    stretch: np.ndarray


class Points(NamedTuple):
    """One group's. Nodes have a `half_width`, that of their panels."""

    features: np.ndarray
    possible: np.ndarray
    weights: np.ndarray
    totals: np.ndarray
    half_width: float = 0.0


class SummedLikelihood(NamedTuple):
    likelihood: GroupedLikelihood
    half_widths: np.ndarray  # (G,); 0 on rows
    masses: np.ndarray  # (G,)

    def is_exact(self, theta: np.ndarray) -> bool:
        """Whether the nodes stand in for the rows at all of theta (..., G, P)."""
        if not self.half_widths.any():
            return True
        model, _, _, shift, stretch = jax.device_get(self.likelihood)
        slopes = 1 + (shift + np.einsum("gpq,...gq->...gp", stretch, theta)) @ model.basis[0, 1]
        steepest = np.abs(slopes).reshape(-1, len(shift)).max(0)
        return bool(self.masses @ interpolation_error(steepest * self.half_widths) <= TOLERANCE)


def interpolation_error(reach: np.ndarray) -> np.ndarray:
    """A bound for interpolating log(1 + exp(a + reach * t)) at the nodes in -1 <= t <= 1, whatever a is.

    The function is analytic within pi of the real axis, so take the Bernstein ellipse that reaches 3. There it
    differs from its central value by at most the ellipse's length plus 3 along the axis, and by under 4 across it.
    """
    reach = np.maximum(reach, _NARROWEST)
    length = np.hypot(reach, 3)
    rho = (3 + length) / reach
    return 4 * (length + 7) * rho ** (1.0 - nodes.NODES) / (rho - 1)


def likelihoods(
    design: Design, outcome: Outcome, members: Sequence[np.ndarray], adjustments: Sequence[Adjustment]
) -> Iterator[SummedLikelihood]:
    """The same likelihood on ever more nodes, and last on the rows. Use the first that `is_exact`.

    `members` holds each group's rows. `interpolation_error` bounds a line in one log-ratio, so any other model
    goes straight to the rows.
    """
    model, category = jax.device_get((design.model, design.category))
    count = len(model.offset)
    possible = np.ones((count, outcome.size), bool) if model.possible is None else model.possible

    informative = (outcome.total_weights > 0) & possible[:, : outcome.n].any(0)  # else only the reference is possible

    def rows_of(members: np.ndarray, power: float) -> Points:
        rows = members[informative[members]]
        features = model.features[:, rows]
        weights = power * outcome.total_weights[rows]
        totals = np.array([np.bincount(category[rows], weights * row, count + 1)[1:] for row in features]).T
        return Points(features, possible[:, rows], weights, totals.astype(np.float64))

    by_group = [rows_of(rows, adjustment.power) for rows, adjustment in zip(members, adjustments, strict=True)]
    largest = max(len(points.weights) for points in by_group)
    is_line = count == 1 and design.layout.definition.is_linear
    budgets = [budget for budget in _NODE_BUDGETS if is_line and budget < largest]
    for budget in (*budgets, None):
        chosen = [_on_nodes(rows, budget) if budget and budget < len(rows.weights) else rows for rows in by_group]
        if len(chosen) > 1:
            size = _GROUP_BLOCK
        elif is_line:
            size = budget or padded_size(largest)
        else:
            known = int(np.count_nonzero(np.asarray(outcome.weighting.fixed)))  # every fold then has one shape
            size = padded_part(known, outcome.size)
        features, allowed, weights, totals, membership = _in_blocks(chosen, size)
        likelihood = GroupedLikelihood(
            model._replace(features=features, possible=None if model.possible is None else allowed),
            Tally(weights, totals),
            membership,
            np.stack([adjustment.shift for adjustment in adjustments]),  # type: ignore[arg-type]
            np.stack([adjustment.stretch for adjustment in adjustments]),  # type: ignore[arg-type]
        )
        half_widths, masses = np.array([(points.half_width, points.weights.sum()) for points in chosen]).T
        yield SummedLikelihood(jax.device_put(likelihood), half_widths, masses)


def _on_nodes(rows: Points, budget: int) -> Points:
    x = rows.features[1]
    panels = budget // nodes.NODES
    half_width = max(np.ptp(x), _NARROWEST) / (2 * panels)
    along = (x - x.min()) / (2 * half_width)
    panel = np.minimum(along.astype(np.intp), panels - 1)
    sums = [np.bincount(panel, term, panels) for term in chebyshev(2 * (along - panel) - 1, rows.weights)]
    weights = (np.transpose(sums) @ nodes.TO_CHEBYSHEV).ravel()
    edges = x.min() + 2 * half_width * np.arange(panels + 1)[:, None]
    at = nodes_between(edges[:-1], edges[1:]).ravel()
    return Points(np.stack([np.ones_like(at), at]), np.ones((1, len(at)), bool), weights, rows.totals, half_width)


def _in_blocks(by_group: Sequence[Points], size: int) -> tuple[Any, ...]:
    """Padding has weight 0, and a group's first block carries its totals."""
    lengths = np.array([len(points.weights) for points in by_group])
    blocks = np.maximum(-(-lengths // size), 1)
    total = int(blocks.sum())
    total = round_up(total, max(8, 1 << (total // 8).bit_length())) if total > 1 else 1
    place = places(lengths, blocks * size)

    def laid_out(parts: list[np.ndarray]) -> np.ndarray:
        return np.moveaxis(in_blocks(np.concatenate(parts, -1), place, (total, size)), -2, 0)

    totals = np.zeros((total, *by_group[0].totals.shape))
    totals[np.cumsum(blocks) - blocks] = [points.totals for points in by_group]
    membership = np.pad(np.repeat(np.arange(len(blocks), dtype=np.int32), blocks), (0, total - blocks.sum()))
    return (
        laid_out([points.features for points in by_group]),
        laid_out([points.possible for points in by_group]),
        laid_out([points.weights for points in by_group]),
        totals,
        membership,
    )
