"""The mode of a likelihood under a prior with known scales."""

from typing import Any

import jax
import numpy as np

from recalibrax.core.bayes import hierarchy
from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.bayes.hierarchy import Mode, Roots

_FLAT = 1e4  # a standard deviation that stands for no prior


_find_mode = jax.jit(hierarchy.find_mode)


def unpenalised(likelihood: GroupedLikelihood) -> tuple[np.ndarray, np.ndarray]:
    """Each group's maximum (G, P) without a prior, and the information there: singular where no maximum exists."""
    groups, count = likelihood.shift.shape
    unit: Any = np.eye(count)
    mode = find_mode(likelihood, Roots(_FLAT * unit, None) if groups == 1 else Roots(unit, _FLAT * unit))
    return np.asarray(mode.theta), np.asarray(mode.quadratic.precision)


def has_maximum(information: np.ndarray) -> bool:
    return bool(np.isfinite(information).all() and np.linalg.eigvalsh(information).min() > 1 / _FLAT)


def find_mode(likelihood: GroupedLikelihood, roots: Roots, near: Mode | None = None) -> Mode:
    zeros = np.zeros(likelihood.shift.shape)
    start = (zeros[0], zeros) if near is None else near[:2]
    return _find_mode(likelihood, *jax.device_get((roots, *start)))
