"""Applying coefficients to predictions: one set, a set for each site, or many draws."""

from collections.abc import Callable
from functools import partial

import jax
import numpy as np
from jax import Array

from recalibrax.core import forms
from recalibrax.core.forms import Form, Settings
from recalibrax.host.base.runtime import in_float64, padded_size, put
from recalibrax.host.model.layout import Layout

_FEWEST_IN_A_SITE = 1024
_CELLS_AT_ONCE = 2**23


@in_float64()
def update(
    layout: Layout, matrices: np.ndarray, probabilities: np.ndarray, size: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (draws, K + 1, n) under each of the `matrices` (draws, K, F), and the log-ratios (K, n)."""
    categories, n = probabilities.shape
    padded = put(probabilities, size or padded_size(n), 1 / categories)
    form = forms.widest(layout.definition)
    updated, ratios = _update(matrices, padded, layout.settings, form, layout.coding.structural_codes)
    return np.array(np.asarray(updated)[..., :n]), np.asarray(ratios)[:, :n]


@partial(jax.jit, static_argnames=("form", "structural"))
def _update(
    matrices: Array, probabilities: Array, settings: Settings | None, form: Form, structural: tuple[int, ...]
) -> tuple[Array, Array]:
    ratios = forms.log_ratios(probabilities, structural)
    terms = ratios.with_bends(form, settings)
    return jax.vmap(lambda matrix: forms.recalibrated(matrix[:, 0], matrix[:, 1:], terms))(matrices), ratios.values


@in_float64()
def update_by_site(
    layout: Layout, values: np.ndarray, probabilities: np.ndarray, sites: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities (K + 1, n) under the row of `values` (G, P) that each subject's site picks, and the log-ratios."""
    updated = np.empty_like(probabilities)
    log_ratios = np.empty_like(probabilities[1:])
    sites = np.zeros(probabilities.shape[1], int) if sites is None else sites
    order = np.argsort(sites, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(sites[order])) + 1):
        matrix = layout.matrices(values[sites[rows[0]]])
        size = max(_FEWEST_IN_A_SITE, 1 << (len(rows) - 1).bit_length())  # few sizes, so few compilations
        [updated[:, rows]], log_ratios[:, rows] = update(layout, matrix[None], probabilities[:, rows], size)
    return updated, log_ratios


def summarise_draws(
    layout: Layout, matrices: np.ndarray, probabilities: np.ndarray, summarise: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `summarise` to (draws, K + 1, subjects) in blocks, to bound the memory. Also gives the log-ratios."""
    categories, n = probabilities.shape
    room = max(_CELLS_AT_ONCE // (len(matrices) * categories), 1)
    block = min(padded_size(n), 1 << (room.bit_length() - 1))
    summaries = []
    log_ratios = []
    for first in range(0, n, block):
        updated, ratios = update(layout, matrices, probabilities[:, first : first + block], block)
        summaries.append(summarise(updated))
        log_ratios.append(ratios)
    return np.concatenate(summaries, axis=-1), np.concatenate(log_ratios, axis=-1)


def predictive_quantiles(
    layout: Layout, matrices: np.ndarray, probabilities: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Equal-tailed intervals (2, K + 1, n), and the log-ratios."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    return summarise_draws(layout, matrices, probabilities, lambda draws: np.quantile(draws, tails, axis=0))
