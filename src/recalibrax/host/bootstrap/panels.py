"""Choosing the panels of `core.nodes` for a cohort, and laying its rows out in them."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from recalibrax.core import nodes
from recalibrax.core.likelihood import Model
from recalibrax.core.quasi_newton import TOLERANCE
from recalibrax.core.statistics import Parameters
from recalibrax.host.base.runtime import device_memory, padded_part, put, round_up
from recalibrax.host.data.outcome import Outcome

_PANEL_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_GROUP_ROWS = 4096
_PROBE_DISTANCE = 4.0  # standard errors

Features = Callable[[np.ndarray], np.ndarray]  # from the centred logit (m,) to a binary model's features (F, m)


class Probe(NamedTuple):
    """Plausible replicates of one fit, with which to foresee the error bound that each replicate will check."""

    coefficients: np.ndarray  # (probes, F)
    amplification: np.ndarray  # (P, F): from an error in the score to one in the reported parameters

    @classmethod
    def of(cls, parameters: Parameters, information: np.ndarray, covariance: np.ndarray) -> "Probe":
        """From the information about theta, and the covariance of the reported parameters."""
        theta, report = np.asarray(parameters.theta), np.asarray(parameters.report.matrix)
        basis, (variances, axes) = np.asarray(parameters.model.basis)[0], np.linalg.eigh(covariance)
        moves = _PROBE_DISTANCE * np.linalg.solve(report, axes * np.sqrt(variances.clip(0))).T
        coefficients = np.asarray(parameters.model.offset) + np.concatenate([theta + moves, theta - moves]) @ basis.T
        return cls(coefficients, np.abs(report @ np.linalg.pinv(information)) @ np.abs(basis.T))

    def error(self, features: np.ndarray) -> float:
        """For a unit of weight in the panel whose nodes have these features."""
        terms = special.expit(self.coefficients @ features)[:, None] * features
        return float((np.abs(terms @ nodes.TO_CHEBYSHEV[-2:].T).sum(2) @ self.amplification.T).max())


class PanelPlan(NamedTuple):
    rows: np.ndarray  # panel by panel
    lengths: np.ndarray  # (panels,)
    low: np.ndarray
    high: np.ndarray
    x: np.ndarray  # of `rows`
    events: np.ndarray
    features: Features


def plan_panels(
    model: Model,
    category: jax.Array,
    outcome: Outcome,
    features: Features,
    probes: Sequence[Probe],
    breaks: Sequence[float] = (),
) -> PanelPlan:
    """Cut the worst panel until the errors together are small. The `features` must be smooth between the `breaks`."""
    rows, logit = np.flatnonzero(outcome.total_weights > 0), np.asarray(model.features)[1]
    if model.possible is not None:
        rows = rows[np.asarray(model.possible)[0, rows]]
    rows = rows[np.argsort(logit[rows])]
    x, cumulative = logit[rows], np.concatenate([[0], np.cumsum(outcome.total_weights[rows])])

    def measured(*edges: int) -> dict[tuple[int, int], float]:
        errors = {}
        for first, end in pairwise(sorted(set(edges))):
            at_nodes = features(_nodes(x[first], x[end - 1]))
            errors[first, end] = max((probe.error(at_nodes) for probe in probes), default=0) * (
                cumulative[end] - cumulative[first]
            )
        return errors

    panels = measured(0, *np.searchsorted(x, breaks), len(x))
    while sum(panels.values()) > TOLERANCE / 2 and len(panels) < _PANEL_COUNTS[-1]:
        first, end = max(panels, key=panels.__getitem__)
        if x[first] == x[end - 1]:
            break
        del panels[first, end]
        panels |= measured(
            first, np.searchsorted(x, (x[first] + x[end - 1]) / 2, side="right").clip(first + 1, end - 1), end
        )
    starts, ends = np.array(sorted(panels), int).reshape(-1, 2).T
    # Within a panel the order is free, and ascending rows read the weights in sequence.
    rows = np.concatenate([np.sort(panel) for panel in np.split(rows, starts[1:])]).astype(np.int32)
    return PanelPlan(
        rows, ends - starts, x[starts], x[ends - 1], logit[rows], np.asarray(category)[rows] == 1, features
    )


def lay_out(plans: Sequence[PanelPlan], size: int) -> list[tuple[nodes.Panels, jax.Array]]:
    """Each plan's panels and the features at its nodes, all padded to one shape."""
    block = int(np.clip(1 << (size // 64).bit_length(), 32, 1024))
    rows = round_up(padded_part(max(int(round_up(plan.lengths, block).sum()) for plan in plans), size), block)
    groups = 1 if device_memory() or rows <= 4 * _GROUP_ROWS else -(-rows // _GROUP_ROWS)
    panels = next(count for count in _PANEL_COUNTS if count >= max(len(plan.lengths) for plan in plans))
    return [_lay_out(plan, (groups, -(-rows // block // groups), block), panels) for plan in plans]


def _lay_out(plan: PanelPlan, shape: tuple[int, int, int], panels: int) -> tuple[nodes.Panels, jax.Array]:
    padded = round_up(plan.lengths, shape[2])
    panel = np.repeat(np.arange(len(padded), dtype=np.int32), plan.lengths)
    place = np.arange(len(panel)) + (np.cumsum(padded - plan.lengths) - (padded - plan.lengths))[panel]

    def placed(values: np.ndarray) -> np.ndarray:
        grid = np.zeros((*values.shape[:-1], np.prod(shape)), values.dtype)
        grid[..., place] = values
        return grid.reshape(*values.shape[:-1], *shape)

    width = np.where(plan.high > plan.low, plan.high - plan.low, np.inf)
    position = (2 * plan.x - (plan.low + plan.high)[panel]) / width[panel]
    # T_0 is 1 on the filled places only, so that the recurrence leaves the padding 0.
    extra, position = placed(plan.features(plan.x) * plan.events), placed(position)
    columns = np.empty((*shape[:2], nodes.NODES + len(extra), shape[2]))
    columns[:, :, 0], columns[:, :, 1] = placed(np.ones(len(panel))), position
    for degree in range(2, nodes.NODES):
        columns[:, :, degree] = 2 * position * columns[:, :, degree - 1] - columns[:, :, degree - 2]
    columns[:, :, nodes.NODES :] = np.moveaxis(extra, 0, 2)
    points = np.pad(_nodes(plan.low[:, None], plan.high[:, None]), ((0, panels - len(padded)), (0, 0)))
    laid_out = nodes.Panels(put(placed(plan.rows)), put(columns), put(placed(panel)[..., 0].copy()), put(points))
    return laid_out, put(plan.features(points.ravel()))


def _nodes(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return (low + high) / 2 + (high - low) / 2 * nodes.POSITIONS
