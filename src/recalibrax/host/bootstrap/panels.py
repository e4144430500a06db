"""Choosing the panels of `core.nodes` for a cohort, and laying its rows out in them."""

import math
from collections.abc import Callable, Sequence
from functools import partial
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
from recalibrax.host.model.interpolation import chebyshev, in_blocks, nodes_between, places

_PANEL_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_GROUP_ROWS = 4096  # they fit in a CPU's cache
_FEWEST_GROUPS = 4  # no more rows than these hold are taken at once
_BLOCK_ROWS = 32, 1024  # the fewest and the most
_PROBE_DISTANCE = 4.0  # standard errors

Features = Callable[[np.ndarray], np.ndarray]  # from the centred logit (m,) to a binary model's features (F, m)


class Probe(NamedTuple):
    """Plausible replicates of some parameters, with which to foresee the error bound that each will check."""

    coefficients: np.ndarray  # (probes, F)
    amplification: np.ndarray  # (P, F): from an error in the score to one in the reported parameters

    @classmethod
    def of(cls, parameters: Parameters, information: np.ndarray, covariance: np.ndarray) -> "Probe":
        """From the information about theta, and the covariance of the reported parameters."""
        theta = np.asarray(parameters.theta)
        report = np.asarray(parameters.report.matrix)
        [basis] = np.asarray(parameters.model.basis)
        variances, axes = np.linalg.eigh(covariance)
        moves = _PROBE_DISTANCE * np.linalg.solve(report, axes * np.sqrt(variances.clip(0))).T
        coefficients = np.asarray(parameters.model.offset) + np.concatenate([theta + moves, theta - moves]) @ basis.T
        return cls(coefficients, np.abs(report @ np.linalg.pinv(information)) @ np.abs(basis.T))

    def error(self, features: np.ndarray) -> float:
        """For a unit of weight in the panel whose nodes have these features."""
        terms = special.expit(self.coefficients @ features)[:, None] * features
        in_score = np.abs(terms @ nodes.TO_CHEBYSHEV[-2:].T).sum(2)
        return float((in_score @ self.amplification.T).max())


class PanelPlan(NamedTuple):
    """The rows of positive weight, cut into panels by their centred logit x."""

    rows: np.ndarray  # panel by panel
    lengths: np.ndarray  # (panels,)
    low: np.ndarray  # each panel's range of x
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
    _, logit, *_ = np.asarray(model.features)
    rows = np.flatnonzero(outcome.total_weights > 0)
    if model.possible is not None:
        rows = rows[np.asarray(model.possible)[0, rows]]
    rows = rows[np.argsort(logit[rows])]
    x = logit[rows]
    cumulative = np.concatenate([[0], np.cumsum(outcome.total_weights[rows])])

    def error(first: int, end: int) -> float:
        at_nodes = features(nodes_between(x[first], x[end - 1]))
        per_weight = max((probe.error(at_nodes) for probe in probes), default=0)
        return per_weight * (cumulative[end] - cumulative[first])

    def between(*edges: int) -> dict[tuple[int, int], float]:
        return {(first, end): error(first, end) for first, end in pairwise(sorted(set(edges)))}

    errors = between(0, *np.searchsorted(x, breaks), len(x))
    while sum(errors.values()) > TOLERANCE / 2 and len(errors) < _PANEL_COUNTS[-1]:
        first, end = max(errors, key=errors.__getitem__)
        if x[first] == x[end - 1]:
            break
        middle = np.searchsorted(x, (x[first] + x[end - 1]) / 2, side="right").clip(first + 1, end - 1)
        del errors[first, end]
        errors |= between(first, middle, end)

    starts, ends = np.array(sorted(errors), int).reshape(-1, 2).T
    # Within a panel the order is free, and ascending rows read the weights in sequence.
    rows = np.concatenate([np.sort(panel) for panel in np.split(rows, starts[1:])]).astype(np.int32)
    events = np.asarray(category)[rows] == 1
    return PanelPlan(rows, ends - starts, x[starts], x[ends - 1], logit[rows], events, features)


def lay_out(plans: Sequence[PanelPlan], size: int) -> list[tuple[nodes.Panels, jax.Array]]:
    """Each plan's panels and the features at its nodes, all padded to one shape."""
    block = int(np.clip(1 << (size // 64).bit_length(), *_BLOCK_ROWS))
    most_rows = max(int(round_up(plan.lengths, block).sum()) for plan in plans)
    rows = round_up(padded_part(most_rows, size), block)
    all_at_once = device_memory() or rows <= _FEWEST_GROUPS * _GROUP_ROWS
    groups = 1 if all_at_once else math.ceil(rows / _GROUP_ROWS)
    shape = groups, math.ceil(rows // block / groups), block
    most_panels = max(len(plan.lengths) for plan in plans)
    panels = next(count for count in _PANEL_COUNTS if count >= most_panels)
    return [_lay_out(plan, shape, panels) for plan in plans]


def _lay_out(plan: PanelPlan, shape: tuple[int, int, int], panels: int) -> tuple[nodes.Panels, jax.Array]:
    """Each panel is padded to whole blocks."""
    groups, blocks, block = shape
    panel = np.repeat(np.arange(len(plan.lengths), dtype=np.int32), plan.lengths)
    placed = partial(in_blocks, place=places(plan.lengths, round_up(plan.lengths, block)), shape=shape)

    width = np.where(plan.high > plan.low, plan.high - plan.low, np.inf)
    position = placed((2 * plan.x - (plan.low + plan.high)[panel]) / width[panel])  # from -1 to 1 in each panel
    sufficient = placed(plan.features(plan.x) * plan.events)
    columns = np.empty((groups, blocks, nodes.NODES + len(sufficient), block))
    # T_0 is 1 on the filled places only, so that the recurrence leaves the padding 0.
    for degree, term in enumerate(chebyshev(position, placed(np.ones(len(panel))))):
        columns[:, :, degree] = term
    columns[:, :, nodes.NODES :] = np.moveaxis(sufficient, 0, 2)

    points = np.zeros((panels, nodes.NODES))
    points[: len(plan.lengths)] = nodes_between(plan.low[:, None], plan.high[:, None])
    membership = placed(panel)[..., 0].copy()
    laid_out = nodes.Panels(put(placed(plan.rows)), put(columns), put(membership), put(points))
    return laid_out, put(plan.features(points.ravel()))
