"""Preparing the shortcuts of `core.nodes` and `core.anchor` for one fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from recalibrax.core import anchor, likelihood, nodes
from recalibrax.core.quasi_newton import TOLERANCE
from recalibrax.core.refit import FromAnchor, OnNodes, Parameters, Shortcut
from recalibrax.host.outcome import Outcome
from recalibrax.host.runtime import device_memory, padded_part, put, round_up

_PANEL_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128)
_GROUP_ROWS = 4096
_PROBE_DISTANCE = 4.0  # standard errors
_MOST_CURVATURE_COLUMNS = 320
_MOST_CURVATURE_BYTES = 2**27

_build_anchor = jax.jit(anchor.build, static_argnames="curved")
_information = jax.jit(likelihood.information)
_polynomial_columns = jax.jit(nodes.polynomial_columns)

Features = Callable[[np.ndarray], np.ndarray]


def shortcut_for(parameters: Parameters, outcome: Outcome, covariance: np.ndarray) -> Shortcut | None:
    """None under a penalty, whose interpolation error has no cheap bound."""
    model = parameters.model
    if parameters.penalty is not None:
        return None
    if len(model.offset) == 1:
        return on_nodes(
            parameters, outcome, covariance, np.asarray(model.features)[1], lambda x: np.stack([np.ones_like(x), x])
        )
    rows = np.flatnonzero(outcome.total_weights > 0).astype(np.int32)
    size, (destinations, features) = padded_part(len(rows), outcome.size), model.offset.shape
    columns = destinations * (destinations + 1) * features * (features + 1) // 4
    curved = columns <= _MOST_CURVATURE_COLUMNS and 8 * columns * size <= _MOST_CURVATURE_BYTES
    filled = put(np.ones(len(rows), bool), size)
    built = _build_anchor(
        model, parameters.category, outcome.row_weights.known, parameters.theta, put(rows, size), filled, curved
    )
    return FromAnchor(built, parameters.report)


def on_nodes(
    parameters: Parameters,
    outcome: Outcome,
    covariance: np.ndarray,
    x: np.ndarray,
    features: Features,
    breaks: Sequence[float] = (),
) -> OnNodes:
    """For a binary model whose `features` are smooth functions of `x` between the `breaks`."""
    model = parameters.model
    rows = np.flatnonzero(outcome.total_weights > 0)
    if model.possible is not None:
        rows = rows[np.asarray(model.possible)[0, rows]]
    rows = rows[np.argsort(x[rows])]
    ordered = x[rows]
    error = _PanelError.of(parameters, outcome, covariance, features)
    edges = _split(ordered, np.concatenate([[0], np.cumsum(outcome.total_weights[rows])]), error, breaks)
    ends = ordered[edges[:-1]], ordered[edges[1:] - 1]
    # Within a panel the order is free, and ascending rows read the weights in sequence.
    rows = np.concatenate([np.sort(panel) for panel in np.split(rows, edges[1:-1])])
    events = np.asarray(parameters.category)[rows] == 1
    panels = _lay_out(rows, x[rows], edges, *ends, features(x[rows]) * events, outcome.size)
    at_nodes = model._replace(features=put(features(np.asarray(panels.nodes).ravel())), possible=None)
    return OnNodes(panels, at_nodes, parameters.theta, parameters.report)


class _PanelError(NamedTuple):
    """The bound that each replicate will check, for the least favourable of some plausible replicates."""

    features: Features
    probes: np.ndarray  # (probes, F) coefficients
    amplification: np.ndarray  # (P, F): from an error in the score to one in the reported parameters

    @classmethod
    def of(cls, parameters: Parameters, outcome: Outcome, covariance: np.ndarray, features: Features) -> "_PanelError":
        model, theta, report = parameters.model, np.asarray(parameters.theta), np.asarray(parameters.report.matrix)
        basis, (variances, axes) = np.asarray(model.basis)[0], np.linalg.eigh(covariance)
        moves = _PROBE_DISTANCE * np.linalg.solve(report, axes * np.sqrt(variances.clip(0))).T
        probes = np.asarray(model.offset) + np.concatenate([theta + moves, theta - moves]) @ basis.T
        inverse = np.linalg.inv(_information(model, outcome.row_weights.known, parameters.theta))
        return cls(features, probes, np.abs(report @ inverse) @ np.abs(basis.T))

    def per_unit_weight(self, low: float, high: float) -> float:
        features = self.features(_nodes(low, high))
        terms = special.expit(self.probes @ features)[:, None] * features
        return float((np.abs(terms @ nodes.TO_CHEBYSHEV[-2:].T).sum(2) @ self.amplification.T).max())


def _split(x: np.ndarray, cumulative: np.ndarray, error: _PanelError, breaks: Sequence[float]) -> np.ndarray:
    """The first row of each panel, and the end: the worst panel is cut until the errors together are small."""

    def measured(edges: np.ndarray) -> dict[tuple[int, int], float]:
        edges = np.unique(edges).tolist()
        return {
            (i, j): error.per_unit_weight(x[i], x[j - 1]) * (cumulative[j] - cumulative[i])
            for i, j in zip(edges, edges[1:], strict=False)
        }

    panels = measured(np.array([0, *np.searchsorted(x, breaks), len(x)]))
    while sum(panels.values()) > TOLERANCE / 2 and len(panels) < _PANEL_COUNTS[-1]:
        first, end = max(panels, key=panels.__getitem__)
        if x[first] == x[end - 1]:
            break
        del panels[first, end]
        middle = np.searchsorted(x, (x[first] + x[end - 1]) / 2, side="right").clip(first + 1, end - 1)
        panels |= measured(np.array([first, middle, end]))
    return np.array([*sorted(first for first, _ in panels), len(x)])


def _lay_out(rows: np.ndarray, x: np.ndarray, edges: np.ndarray, low: np.ndarray, high: np.ndarray, extra: np.ndarray, size: int) -> nodes.Panels:
    lengths = np.diff(edges)
    block = int(np.clip(1 << (size // 64).bit_length(), 32, 1024))
    blocks = -(-lengths // block)
    count = round_up(padded_part(int(blocks.sum()) * block, size), block) // block
    groups = 1 if device_memory() or count * block <= 4 * _GROUP_ROWS else -(-count * block // _GROUP_ROWS)
    count = round_up(count, groups)
    panel = np.repeat(np.arange(len(lengths)), lengths)
    place = np.arange(len(x)) + ((np.cumsum(blocks) - blocks) * block - edges[:-1])[panel]

    def placed(values: np.ndarray) -> jax.Array:
        grid = np.zeros((*values.shape[:-1], count * block), values.dtype)
        grid[..., place] = values
        return put(grid.reshape(*values.shape[:-1], groups, -1, block))

    position = (2 * x - (low + high)[panel]) / np.where(high > low, high - low, np.inf)[panel]
    columns = _polynomial_columns(placed(position), placed(np.ones(len(x), bool)), placed(extra))
    points = _nodes(low[:, None], high[:, None])
    spare = next(allowed for allowed in _PANEL_COUNTS if allowed >= len(points)) - len(points)
    membership = put(
        np.pad(np.repeat(np.arange(len(lengths), dtype=np.int32), blocks), (0, count - blocks.sum())).reshape(
            groups, -1
        )
    )
    return nodes.Panels(placed(rows.astype(np.int32)), columns, membership, put(np.pad(points, ((0, spare), (0, 0)))))


def _nodes(low: np.ndarray | float, high: np.ndarray | float) -> np.ndarray:
    return (low + high) / 2 + (high - low) / 2 * nodes.POSITIONS
