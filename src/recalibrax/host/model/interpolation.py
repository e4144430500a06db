"""What every use of `core.nodes` needs on the host: Chebyshev polynomials, and rows laid out in blocks."""

from collections.abc import Iterator

import numpy as np

from recalibrax.core import nodes


def chebyshev(position: np.ndarray, times: np.ndarray) -> Iterator[np.ndarray]:
    """`times` the polynomial of each degree below `NODES`, at a `position` from -1 to 1. One is held at a time."""
    twice = 2 * position
    lower, term = times, times * position
    yield lower
    yield term
    for _ in range(2, nodes.NODES):
        lower, term = term, twice * term - lower
        yield term


def nodes_between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The nodes of the panels with these ends, along the last axis."""
    return (low + high) / 2 + (high - low) / 2 * nodes.POSITIONS


def places(lengths: np.ndarray, padded: np.ndarray) -> np.ndarray:
    """Where each row goes when consecutive runs of `lengths` rows are each filled out to a `padded` length."""
    gaps = padded - lengths
    return np.arange(lengths.sum()) + np.repeat(np.cumsum(gaps) - gaps, lengths)


def in_blocks(values: np.ndarray, place: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """From (..., rows) to (..., *shape), with each row in its `place` and 0 elsewhere."""
    grid = np.zeros((*values.shape[:-1], np.prod(shape)), values.dtype)
    grid[..., place] = values
    return grid.reshape(*values.shape[:-1], *shape)
