"""The uncertainty of differences between two sets of estimates from the same subjects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recalibrax.host.assessment.measured import Measured
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.model.inference import Jackknife, Uncertainty


def first_less_second(count: int) -> np.ndarray:
    """The contrasts for two sets of `count` estimates, one after the other."""
    return np.hstack([np.eye(count), -np.eye(count)])


def paired_jackknife(pair: Sequence[Measured], names: Sequence[str]) -> Jackknife:
    both = Jackknife.stacked([each.jackknife_of(names) for each in pair])
    return both.combined(first_less_second(len(names)))


def paired_uncertainty(pair: Sequence[Measured], names: Sequence[str], outcome: Outcome) -> Uncertainty:
    """With few events, a paired difference is widened as much as either of its estimates."""
    factors = np.ones(len(names))
    for each in pair:
        plain = each.jackknife_of(names).uncertainty(outcome).interval_covariance
        wide = each.uncertainty_of(names).interval_covariance
        factors = np.fmax(factors, widening(np.diag(plain), np.diag(wide)))
    paired = paired_jackknife(pair, names).uncertainty(outcome)
    return replace(paired, interval_covariance=paired.interval_covariance * np.outer(factors, factors))


def widening(plain: np.ndarray, wide: np.ndarray) -> np.ndarray:
    """The factors on standard errors that take the `plain` variances to the `wide` ones."""
    return np.sqrt(np.divide(wide, plain, out=np.ones(len(plain)), where=plain > 0))
