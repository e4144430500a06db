"""Log loss and Brier score of competing sets of predictions for the same subjects, with paired differences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from recalibrax.core.means import Means
from recalibrax.host.base.checks import check_choice
from recalibrax.host.base.estimates import Estimate
from recalibrax.host.base.runtime import in_float64, put
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Predictions
from recalibrax.host.model.inference import estimate_with_jackknife
from recalibrax.host.model.uncertainty import Uncertainty

LossName = Literal["log_loss", "brier"]
LOSSES: tuple[LossName, ...] = get_args(LossName)


@dataclass(frozen=True, eq=False)
class Losses:
    """Intervals include the estimation of the censoring weights, and treat the predictions as fixed."""

    names: tuple[str, ...]
    values: np.ndarray  # the `LOSSES` of each candidate in turn
    uncertainty: Uncertainty
    level: float

    def of(self, name: str, loss: str, minus: str | None = None) -> Estimate:
        """A candidate's loss, or its paired difference from another's."""
        check_choice("loss", loss, LOSSES)
        for each in (name, minus or name):
            check_choice("name", each, self.names)
        contrast = np.zeros((len(self.names), len(LOSSES)))
        contrast[self.names.index(name), LOSSES.index(loss)] = 1
        if minus is not None:
            contrast[self.names.index(minus), LOSSES.index(loss)] -= 1
        return self.uncertainty.along(contrast.ravel(), contrast.ravel() @ self.values, self.level)

    def rows(self, name: str, baseline: str) -> list[dict[str, Any]]:
        estimates: dict[str, Estimate] = {loss: self.of(name, loss) for loss in LOSSES}
        if name != baseline:
            estimates |= {f"{loss}_change": self.of(name, loss, baseline) for loss in LOSSES}
        return [{"category": None, "measure": measure, **estimate._asdict()} for measure, estimate in estimates.items()]


def subject_losses(probabilities: np.ndarray, coded: Predictions) -> dict[LossName, np.ndarray]:
    """Each subject's losses (n,) under probabilities (K + 1, n). For one column, Brier's is the event's alone."""
    happened = np.arange(len(probabilities))[:, None] == coded.category
    chance = probabilities[coded.category, np.arange(len(coded.category))]
    squares = (probabilities - happened) ** 2
    return {
        "log_loss": -np.log(np.maximum(chance, np.finfo(float).tiny)),
        "brier": squares[1] if coded.coding.single else squares.sum(0),
    }


@in_float64()
def score_candidates(
    candidates: Mapping[str, np.ndarray], coded: Predictions, outcome: Outcome, level: float
) -> Losses:
    """Each candidate holds probabilities (K + 1, n)."""
    by_candidate = (subject_losses(probabilities, coded) for probabilities in candidates.values())
    rows = [losses[loss] for losses in by_candidate for loss in LOSSES]
    values, jackknife = estimate_with_jackknife(Means(put(np.array(rows), outcome.size)), outcome)
    return Losses(tuple(candidates), values, jackknife.uncertainty(outcome), level)


def with_probabilities(coded: Predictions, updated: np.ndarray) -> Predictions:
    """Updated probabilities as predictions to assess. One that has rounded to 0 or 1 moves just inside."""
    sole = (coded.probabilities > 0).sum(0) == 1
    inside = updated.clip(np.finfo(float).tiny, np.nextafter(1, 0))
    return coded._replace(probabilities=np.where(coded.probabilities > 0, np.where(sole, 1, inside), 0), notes=[])
