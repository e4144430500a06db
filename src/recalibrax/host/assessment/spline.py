"""The restricted cubic spline of the calibration curve, and the scale that it lives on."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from recalibrax.core.likelihood import Model
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.base.runtime import put
from recalibrax.host.data.outcome import Outcome

KNOT_QUANTILES = (0.05, 0.35, 0.65, 0.95)
IDEAL = np.array([0.0, 1.0, 0.0, 0.0])
# Which of the four parameters each fit frees.
FREE = {"large": np.array([1.0, 0, 0, 0]), "line": np.array([1.0, 1, 0, 0]), "curve": np.ones(4)}

_ALIASED = 1e-7  # a spline term this nearly linear in the others is only rounding


def to_link(risk: np.ndarray, link: str, rest: np.ndarray | None = None) -> np.ndarray:
    """`rest` is 1 - risk, where that is known to more digits."""
    with np.errstate(divide="ignore"):
        log_rest = np.log1p(-risk) if rest is None else np.where(risk < 0.5, np.log1p(-risk), np.log(rest))
        return np.log(risk) - log_rest if link == "logit" else np.log(-log_rest)


def from_link(linear: np.ndarray, link: str) -> np.ndarray:
    return special.expit(linear) if link == "logit" else -np.expm1(-np.exp(np.minimum(linear, 700)))


def weighted_quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Of ascending `values`, by the rule of `core.measures.gaps`: linear interpolation when every weight is 1."""
    reached = np.cumsum(weights)
    quantiles = []
    for start in max(reached[-1] - 1, 0) * np.asarray(shares):
        window = slice(np.searchsorted(reached, start, "right"), np.searchsorted(reached, start + 1) + 1)
        overlap = np.diff((reached[window] - start).clip(0, 1), prepend=0)
        # Measured from the first value, so that tied values give exactly their own value.
        quantiles.append(values[window][0] + overlap @ (values[window] - values[window][0]) / overlap.sum())
    return np.array(quantiles)


@dataclass(frozen=True, eq=False)
class Spline:
    """Features of x: 1, x - centre, and two spline terms made orthonormal to those, which keeps the fit well
    conditioned.
    """

    centre: float
    knots: np.ndarray
    whitening: np.ndarray  # (2, 4); 0 when there is no spline
    problem: str | None  # why there is no spline

    @classmethod
    def for_cohort(cls, ascending: np.ndarray, sampling: np.ndarray, weights: np.ndarray) -> "Spline":
        """Knots from the `sampling` weights of the whole cohort; rank from the `weights` of those in the fit."""
        centre, knots = (
            ascending @ sampling / sampling.sum(),
            weighted_quantiles(ascending, sampling, np.array(KNOT_QUANTILES)),
        )
        if (np.diff(knots) <= 0).any():
            return cls(centre, knots, np.zeros((2, 4)), "the predictions are too heavily tied for four distinct knots")
        raw = _raw_features(ascending - centre, knots - centre) * np.sqrt(weights / (weights.sum() or 1))
        triangle = np.linalg.qr(raw.T, mode="r")
        if len(triangle) < 4 or (np.abs(np.diag(triangle)) <= _ALIASED * np.linalg.norm(triangle, axis=0)).any():
            return cls(centre, knots, np.zeros((2, 4)), "the predictions take too few distinct values for a spline")
        return cls(centre, knots, np.linalg.inv(triangle).T[2:], None)

    def features(self, centred: np.ndarray) -> np.ndarray:
        """(4, m), from x - centre."""
        if self.problem:
            return np.stack([np.ones_like(centred), centred, 0 * centred, 0 * centred])
        raw = _raw_features(centred, self.knots - self.centre)
        raw[2:] = self.whitening @ raw
        return raw

    def design(self, x: np.ndarray) -> np.ndarray:
        """(m, 4): what multiplies the reported parameters."""
        design = self.features(x - self.centre).T
        design[:, 1] = x
        return design

    def model(self, x: np.ndarray, outcome: Outcome, masked: bool) -> tuple[Model, ReportedScale]:
        """The model on the cohort's x. If `masked`, x may be infinite, where structural zeros leave no doubt."""
        possible = np.isfinite(x)
        features = put(self.features(np.where(possible, x - self.centre, 0)) * possible, outcome.size)
        offset, report = np.array([[self.centre, 1, 0, 0]]), np.eye(4)
        report[0, 1] = -self.centre
        model = Model(
            features, put(possible[None], outcome.size, True) if masked else None, put(offset), put(np.eye(4)[None])
        )
        return model, ReportedScale(put(IDEAL), put(report))


def _raw_features(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    # Beyond the last knot the cubes cancel. Continuing along the tangent there avoids losing digits to that.
    inside = np.minimum(x, knots[3])
    above = (np.maximum(inside - knot, 0) for knot in knots[:3])
    first, second, third = (part * part * (part + 3 * (x - inside)) for part in above)
    last = third / (knots[3] - knots[2])
    return np.stack([np.ones_like(x), x, first - last * (knots[3] - knots[0]), second - last * (knots[3] - knots[1])])
