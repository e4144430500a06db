"""The subject-level side of a posterior, which is never saved."""

from dataclasses import dataclass

import numpy as np

from recalibrax.core.bayes.hierarchy import Hierarchy
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.base.columns import Factor
from recalibrax.host.base.runtime import HoldsDeviceArrays
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.update.priors import Prior


@dataclass(frozen=True, eq=False)
class PosteriorData(HoldsDeviceArrays):
    coded: Predictions
    outcome: Outcome  # with the censoring model within the groups
    groups: Factor | None
    prior: Prior
    hierarchy: Hierarchy | None  # None for a NumPyro prior
    report: ReportedScale  # on the host
    statistics: dict[str, np.ndarray]  # the sampler's
    log_prior: np.ndarray  # (chains, draws), of the prior's top level
    log_likelihood: np.ndarray  # (chains, draws), adjusted
