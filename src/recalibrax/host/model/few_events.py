"""When events are too few for the jackknife, and the floor that then lies under every interval."""

from typing import Any

import numpy as np

from recalibrax.host.base.errors import Note

EVENTS_PER_PARAMETER = 10
_FEWEST_EVENTS = 20
_FLAT = 1e-14  # an eigenvalue of a correlation matrix


def too_few(events: Any, parameters: float) -> Any:
    """Whether the `events` of the rarest category are too few for the `parameters` of one destination."""
    return events < max(_FEWEST_EVENTS, EVENTS_PER_PARAMETER * parameters)


def at_least(covariance: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """The covariance (..., P, P), widened in each direction in which the floor's is larger."""
    if not (np.isfinite(covariance).all() and np.isfinite(floor).all()):
        return covariance
    root, whiten = square_roots(floor + covariance)
    # In these coordinates the two sum to the identity, so they share their axes even if one is singular.
    shares, axes = np.linalg.eigh(whiten @ covariance @ whiten.mT)
    directions = root @ axes
    return directions * np.maximum(shares, 1 - shares)[..., None, :] @ directions.mT


def square_roots(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """R with R R' = matrix, and its inverse. A flat direction gets a variance that is lost in rounding."""
    spread = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1).clip(np.finfo(float).tiny))[..., None]
    variances, axes = np.linalg.eigh(matrix / spread / spread.mT)
    deviations = np.sqrt(variances.clip(_FLAT))[..., None, :]
    return spread * axes * deviations, (axes / spread / deviations).mT


def widened_note(events: int) -> Note:
    return Note(
        "widened_intervals",
        f"With only {events} in the rarest category a standard error can be too small, so intervals are widened where "
        "the fitted model expects more. Report the intervals, not the standard errors.",
    )
