"""Ratios of the weight in bins of predicted risk, of which groups of risk and net benefit are made."""

import numpy as np

from recalibrax.core.means import BinnedRatios
from recalibrax.host.assessment.transition import PreparedTransition
from recalibrax.host.base.runtime import in_float64, put, round_up
from recalibrax.host.model.inference import Uncertainty, estimate_with_jackknife

MAX_BINS = 200
_WIDTH_STEP = 32  # similar numbers of bins share a compilation


@in_float64()
def binned_ratios(
    prepared: PreparedTransition, bin_of_row: np.ndarray, numerators: np.ndarray, denominators: np.ndarray
) -> tuple[np.ndarray, Uncertainty]:
    """Both arrays have shape (ratios, bins, 2): what multiplies the weight of each bin's non-events and events."""
    outcome = prepared.outcome
    count, bins, _ = numerators.shape
    width = round_up(2 * bins, _WIDTH_STEP)
    cells = (2 * bin_of_row + prepared.predictions.category).astype(np.int32)
    ratios = BinnedRatios(
        put(cells, outcome.size), put(numerators.reshape(count, -1), width), put(denominators.reshape(count, -1), width)
    )
    values, jackknife = estimate_with_jackknife(ratios, outcome)
    return values, jackknife.uncertainty(outcome)
