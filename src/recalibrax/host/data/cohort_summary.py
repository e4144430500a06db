"""A description of the cohort that an update was fitted on. It holds no subject's data, so it can be saved."""

import warnings
from dataclasses import dataclass

import numpy as np

from recalibrax.host.base.display import number, paragraph, text_table
from recalibrax.host.base.errors import ExtrapolationWarning, plural
from recalibrax.host.base.file_format import require_shapes
from recalibrax.host.base.target import Target
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.predictions import Coding, Predictions

UNIT_WEIGHT = 1e-9  # a weight this near 1 is no weight
_SAME_MEAN = 1e-9


@dataclass(frozen=True, eq=False)
class CohortSummary:
    """Arrays run over the categories, the reference first; `log_ratio_range` runs over the destinations."""

    target: Target
    n: int
    n_unknown: int
    n_clusters: int | None
    counts: tuple[int, ...]
    observed: np.ndarray  # weighted proportions
    mean_predicted: np.ndarray
    predicted_range: np.ndarray  # (2, K + 1)
    log_ratio_range: np.ndarray  # (2, K)
    censoring: str
    assumption: str
    max_weight: float
    effective_n: float

    def require_categories(self, count: int) -> None:
        require_shapes(
            counts=(np.array(self.counts), (count,)),
            observed=(self.observed, (count,)),
            mean_predicted=(self.mean_predicted, (count,)),
            predicted_range=(self.predicted_range, (2, count)),
            log_ratio_range=(self.log_ratio_range, (2, count - 1)),
        )

    def describes(self, predictions: Predictions, outcome: Outcome) -> bool:
        """Whether these are the very same subjects, to judge by their number and their mean predictions."""
        mean = predictions.probabilities @ outcome.subjects.sampling / outcome.subjects.sampling.sum()
        counts = np.bincount(predictions.category[outcome.total_weights > 0], minlength=len(mean))
        return tuple(counts) == self.counts and np.allclose(mean, self.mean_predicted, rtol=_SAME_MEAN, atol=0)

    def lines(self, coding: Coding) -> list[str]:
        size = f"Cohort: {plural(self.n, 'subject')}"
        size += "" if self.n_clusters is None else f" in {self.n_clusters:,} clusters"
        size += f", of whom {self.n_unknown:,} were censored before the horizon" if self.n_unknown else ""
        columns = zip(
            coding.categories, self.counts, self.observed, self.mean_predicted, *self.predicted_range, strict=True
        )
        rows = [
            [str(label), f"{count:,}", number(seen), number(mean), f"{low:.3g} to {high:.3g}"]
            for label, count, seen, mean, low, high in columns
        ]
        censoring = f"Censoring: {self.censoring}. {self.assumption}".strip()
        if abs(self.max_weight - 1) > UNIT_WEIGHT:
            censoring += f" Largest weight {self.max_weight:.2f}; effective sample size {self.effective_n:,.0f}."
        table = text_table(["category", "subjects", "observed", "mean predicted", "range predicted"], rows)
        return [f"Target: {self.target}", size, table, paragraph(censoring, "  ")]

    def warn_if_outside(self, log_ratios: np.ndarray) -> None:
        """Warn of log-ratios (K, n) beyond the fitted range by a quarter of its width, and by at least 0.5."""
        low, high = self.log_ratio_range[:, :, None]
        margin = np.maximum((high - low) / 4, 0.5)
        outside = ((log_ratios < low - margin) | (log_ratios > high + margin)).any(0)
        if outside.any():
            warnings.warn(ExtrapolationWarning.about(np.flatnonzero(outside).tolist()), stacklevel=3)


def describe_cohort(predictions: Predictions, log_ratios: np.ndarray, outcome: Outcome) -> CohortSummary:
    count = len(predictions.probabilities)
    weights = outcome.total_weights
    sampling = outcome.subjects.sampling
    return CohortSummary(
        target=outcome.target,
        n=int(outcome.kept.sum()),
        n_unknown=outcome.n_unknown,
        n_clusters=None if outcome.clusters is None else len(outcome.clusters.levels),
        counts=tuple(np.bincount(predictions.category[weights > 0], minlength=count).tolist()),
        observed=np.bincount(predictions.category, weights, count) / weights.sum(),
        mean_predicted=predictions.probabilities @ sampling / sampling.sum(),
        predicted_range=_rounded_range(predictions.probabilities, outcome.kept),
        log_ratio_range=_rounded_range(log_ratios, weights > 0),
        censoring=outcome.subjects.censoring.method,
        assumption=outcome.subjects.censoring.assumption,
        max_weight=outcome.max_weight,
        effective_n=outcome.effective_n,
    )


def _rounded_range(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """To three digits, so that no subject's own prediction is stored."""
    ends = values.min(1, where=rows, initial=np.inf), values.max(1, where=rows, initial=-np.inf)
    return np.array([[float(f"{value:.3g}") for value in end] for end in ends])
