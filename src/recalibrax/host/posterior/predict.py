"""Applying a posterior's draws to predictions, each row under the update of its own group."""

from collections.abc import Callable
from functools import partial

import numpy as np

from recalibrax.host.data.sites import NEW
from recalibrax.host.model.apply import predictive_quantiles
from recalibrax.host.posterior.mean import mean_over_draws
from recalibrax.host.posterior.record import PosteriorRecord

Summariser = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def mean_probabilities(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean (K + 1, n), and the log-ratios."""
    return by_group(record, probabilities, codes, partial(mean_over_draws, record.layout))


def credible_bounds(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None, level: float
) -> tuple[np.ndarray, np.ndarray]:
    """Equal-tailed intervals (2, K + 1, n), and the log-ratios."""
    return by_group(
        record, probabilities, codes, lambda matrices, part: predictive_quantiles(record.layout, matrices, part, level)
    )


def by_group(
    record: PosteriorRecord, probabilities: np.ndarray, codes: np.ndarray | None, summarise: Summariser
) -> tuple[np.ndarray, np.ndarray]:
    """`summarise` takes one group's coefficient matrices and probabilities to arrays with its subjects last."""

    def matrices(values: np.ndarray) -> np.ndarray:
        return record.layout.matrices(values.reshape(-1, values.shape[-1]))

    if codes is None or record.groups is None:
        return summarise(matrices(record.values), probabilities)
    draws = record.groups
    parts = [
        summarise(matrices(draws.new if code == NEW else draws.values[:, :, code]), probabilities[:, codes == code])
        for code in np.unique(codes)
    ]
    back = np.argsort(np.argsort(codes, kind="stable"))
    summaries, log_ratios = (np.concatenate(part, -1)[..., back] for part in zip(*parts, strict=True))
    return summaries, log_ratios
