"""Updated probabilities averaged over a posterior's draws: row by row, or interpolated where the rows are crowded."""

from itertools import product

import jax
import numpy as np
from scipy import special

from recalibrax.core import forms, nodes
from recalibrax.core.bayes.average import average_update
from recalibrax.host.base.runtime import in_threads, put
from recalibrax.host.model.interpolation import chebyshev
from recalibrax.host.model.layout import Layout

_BLOCK = 256
_CELL_REACH = 0.5  # the steepest slope times a cell's half-width; interpolation is then exact to about 1e-13
_CELLS_AT_ONCE = 2**22
_LARGEST_LOG_RATIO = 300  # beyond it, a node's probabilities could underflow

_average_update = jax.jit(average_update, static_argnames=("form", "structural"))


def mean_over_draws(layout: Layout, matrices: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean (K + 1, n), and the log-ratios.

    A linear form's mean is as smooth in the log-ratios as its slopes are small, so a crowded cell of them needs it
    at a grid of nodes only.
    """
    destinations = layout.destinations
    n = probabilities.shape[1]
    crowd = 2 * nodes.NODES**destinations
    if layout.coding.structural or not layout.definition.is_linear or n < crowd:
        return _by_row(layout, matrices, probabilities)
    ratios = np.log(probabilities[1:]) - np.log(probabilities[:1])
    with_reference = np.pad(matrices[:, :, 1:], ((0, 0), (1, 0), (0, 0)))
    half_width = _CELL_REACH / max(np.ptp(with_reference, axis=1).max(), 1)
    middles = 2 * half_width * np.round(ratios / (2 * half_width))
    grid = half_width * np.array(list(product(nodes.POSITIONS, repeat=destinations))).T
    order = np.lexsort(middles)
    cells = np.split(order, np.flatnonzero(np.diff(middles[:, order]).any(0)) + 1)
    cells = [rows for rows in cells if len(rows) >= crowd and np.abs(middles[:, rows[0]]).max() < _LARGEST_LOG_RATIO]
    if not cells:
        return _by_row(layout, matrices, probabilities)
    at = np.hstack([middles[:, rows[:1]] + grid for rows in cells])
    at_nodes, _ = _by_row(layout, matrices, special.softmax(np.pad(at, ((1, 0), (0, 0))), 0))
    mean = np.empty_like(probabilities)
    alone = np.ones(n, bool)
    for rows, values in zip(cells, np.split(at_nodes, len(cells), 1), strict=True):
        mean[:, rows] = _interpolate(values, (ratios[:, rows] - middles[:, rows]) / half_width)
        alone[rows] = False
    mean[:, alone], _ = _by_row(layout, matrices, probabilities[:, alone])
    return mean / mean.sum(0), ratios


def _interpolate(at_nodes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """From values (K + 1, NODES^K) on the grid to `positions` (K, rows) in the cube from -1 to 1."""
    parts = []
    for block in np.array_split(positions, -(-positions.shape[1] * at_nodes.size // _CELLS_AT_ONCE), axis=1):
        polynomials = np.stack(list(chebyshev(block, np.ones_like(block))))
        first, *others = np.moveaxis(polynomials, 0, -1) @ nodes.TO_CHEBYSHEV
        values = first @ at_nodes.T.reshape(nodes.NODES, -1)
        for weights in others:
            values = np.einsum("rm,rmv->rv", weights, values.reshape(len(values), nodes.NODES, -1))
        parts.append(values)
    return np.concatenate(parts).T.clip(0)


def _by_row(layout: Layout, matrices: np.ndarray, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    count, n = probabilities.shape
    form = forms.widest(layout.definition)

    def block(first: int) -> tuple[np.ndarray, np.ndarray]:
        rows = put(probabilities[:, first : first + _BLOCK], _BLOCK, 1 / count)
        return jax.device_get(_average_update(matrices, rows, layout.settings, form, layout.coding.structural_codes))

    blocks = in_threads(block, range(0, max(n, 1), _BLOCK))
    mean, log_ratios = (np.concatenate(parts, 1)[:, :n] for parts in zip(*blocks, strict=True))
    return mean, log_ratios
