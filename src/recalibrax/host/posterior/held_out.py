"""Each subject's posterior mean from a fit that has not seen it."""

from functools import partial

import numpy as np

from recalibrax.host.base.columns import Factor
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.posterior.inference import infer
from recalibrax.host.posterior.predict import mean_probabilities
from recalibrax.host.posterior.sampling import Sampler
from recalibrax.host.update.folds import Apply, predict_held_out
from recalibrax.host.update.priors import Prior

_DRAWS = 256  # in each chain; only their mean is used


def fold_predictions(
    coded: Predictions, outcome: Outcome, sites: Factor | None, fold: np.ndarray, form: str, prior: Prior, seed: int
) -> np.ndarray:
    """Each subject's posterior mean probabilities (K + 1, n), from the fit without its fold."""

    def fit(training: Outcome) -> Apply:
        record, _ = infer(coded, training, sites, form, prior, Sampler("laplace", _DRAWS, seed=seed))
        return partial(mean_probabilities, record)

    return predict_held_out(coded, outcome, sites, fold, fit)
