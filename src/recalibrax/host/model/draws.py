"""Updated probabilities under many draws of the coefficients, in blocks of subjects so that memory stays bounded."""

from collections.abc import Callable

import numpy as np

from recalibrax.host.base.runtime import padded_size
from recalibrax.host.data.predictions import Coding
from recalibrax.host.model.design import update

_CELLS_AT_ONCE = 2**23


def summarise_draws(
    coding: Coding, matrices: np.ndarray, probabilities: np.ndarray, summarise: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Apply `summarise` to (draws, K + 1, subjects) block by block. Also gives the log-ratios (K, n)."""
    n = probabilities.shape[1]
    block = min(padded_size(n), 1 << (max(_CELLS_AT_ONCE // (len(matrices) * len(probabilities)), 1).bit_length() - 1))
    blocks = (update(coding, matrices, probabilities[:, first : first + block], block) for first in range(0, n, block))
    summaries, log_ratios = zip(*((summarise(updated), ratios) for updated, ratios in blocks), strict=True)
    return np.concatenate(summaries, axis=-1), np.concatenate(log_ratios, axis=-1)


def predictive_quantiles(
    coding: Coding, matrices: np.ndarray, probabilities: np.ndarray, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Equal-tailed intervals (2, K + 1, n), and the log-ratios."""
    tails = [(1 - level) / 2, (1 + level) / 2]
    return summarise_draws(coding, matrices, probabilities, lambda draws: np.quantile(draws, tails, axis=0))
