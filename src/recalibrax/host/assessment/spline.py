"""The restricted cubic spline of the calibration curve, and the three nested fits that are made with it."""

from dataclasses import dataclass

import numpy as np

from recalibrax.core.likelihood import Model
from recalibrax.core.pseudo import Link
from recalibrax.core.statistics import ReportedScale
from recalibrax.host.assessment.links import from_link, to_link, uncertain
from recalibrax.host.assessment.quantiles import weighted_quantiles
from recalibrax.host.base.runtime import put
from recalibrax.host.data.outcome import Outcome

KNOT_QUANTILES = np.array([0.05, 0.35, 0.65, 0.95])

# The coefficients are an intercept, a slope and two spline terms. These give the diagonal.
IDEAL = np.array([0.0, 1.0, 0.0, 0.0])
COEFFICIENTS = len(IDEAL)
_LINEAR = 2  # how many come before the spline terms

# Each fit frees the first few coefficients, and holds the others at their ideal.
FREE = {
    "large": np.array([1.0, 0.0, 0.0, 0.0]),
    "line": np.array([1.0, 1.0, 0.0, 0.0]),
    "curve": np.array([1.0, 1.0, 1.0, 1.0]),
}

_ALIASED = 1e-7  # a spline term this nearly linear in the others is only rounding


def completed(free: np.ndarray) -> np.ndarray:
    """All the coefficients, from those that a fit frees."""
    return np.concatenate([free, IDEAL[len(free) :]])


def departure(free: np.ndarray) -> np.ndarray:
    """Of a fit's free coefficients from their ideal."""
    return free - IDEAL[: len(free)]


@dataclass(frozen=True, eq=False)
class Spline:
    """Features of x, the prediction on the link scale: 1, x - centre, and two spline terms.

    The spline terms are made orthonormal to the others, which keeps the fit well conditioned.
    """

    centre: float
    knots: np.ndarray
    whitening: np.ndarray  # (2, 4); 0 when there is no spline
    problem: str | None  # why there is no spline

    @classmethod
    def for_cohort(cls, ascending: np.ndarray, sampling: np.ndarray, weights: np.ndarray) -> "Spline":
        """Knots from the `sampling` weights of the whole cohort; rank from the `weights` of those in the fit."""
        centre = ascending @ sampling / sampling.sum()
        knots = weighted_quantiles(ascending, sampling, KNOT_QUANTILES)
        no_terms = np.zeros((COEFFICIENTS - _LINEAR, COEFFICIENTS))
        if (np.diff(knots) <= 0).any():
            return cls(centre, knots, no_terms, "the predictions are too heavily tied for four distinct knots")

        shares = weights / (weights.sum() or 1)
        weighted = _raw_features(ascending - centre, knots - centre) * np.sqrt(shares)
        triangle = np.asarray(np.linalg.qr(weighted.T, mode="r"))
        if not _has_full_rank(triangle):
            return cls(centre, knots, no_terms, "the predictions take too few distinct values for a spline")
        return cls(centre, knots, np.linalg.inv(triangle).T[_LINEAR:], None)

    def features(self, centred: np.ndarray) -> np.ndarray:
        """(4, m), from x - centre."""
        if self.problem:
            zeros = np.zeros_like(centred)
            return np.stack([np.ones_like(centred), centred, zeros, zeros])
        features = _raw_features(centred, self.knots - self.centre)
        features[_LINEAR:] = self.whitening @ features
        return features

    def design(self, x: np.ndarray) -> np.ndarray:
        """(m, 4): what multiplies the reported coefficients, whose slope is that of x itself."""
        design = self.features(x - self.centre).T
        design[:, 1] = x
        return design

    def design_at(self, risks: np.ndarray, link: Link) -> np.ndarray:
        """The `design` at predicted risks. The row of a 0 or a 1 means nothing, and `heights` ignores it."""
        return self.design(to_link(np.where(uncertain(risks), risks, 0.5), link))

    def model(self, x: np.ndarray, outcome: Outcome, masked: bool) -> tuple[Model, ReportedScale]:
        """The model on the cohort's x. If `masked`, x may be infinite, where structural zeros leave no doubt."""
        possible = np.isfinite(x)
        centred = np.where(possible, x - self.centre, 0)
        model = Model(
            features=put(self.features(centred) * possible, outcome.size),
            possible=put(possible[None], outcome.size, fill=True) if masked else None,
            offset=put(np.array([[self.centre, 1, 0, 0]])),
            basis=put(np.eye(COEFFICIENTS)[None]),
        )
        # The fit's intercept is the height at the centre, and the reported one that at x = 0.
        uncentre = np.eye(COEFFICIENTS)
        uncentre[0, 1] = -self.centre
        return model, ReportedScale(put(IDEAL), put(uncentre))


def heights(risks: np.ndarray, linear: np.ndarray, link: Link) -> np.ndarray:
    """A curve's observed risks, from its `linear` predictor at `risks`. A prediction of 0 or 1 stays as it is."""
    return np.where(uncertain(risks), from_link(linear, link), risks)


def _has_full_rank(triangle: np.ndarray) -> bool:
    """For the R of a QR factorisation, whose diagonal is what each column adds to those before it."""
    if len(triangle) < COEFFICIENTS:
        return False
    return not (np.abs(np.diag(triangle)) <= _ALIASED * np.linalg.norm(triangle, axis=0)).any()


def _raw_features(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """1, x, and two sums of truncated cubes that are linear beyond the outer knots."""
    first, second, third, last = knots
    inside = np.minimum(x, last)
    beyond = x - inside

    def cube(knot: float) -> np.ndarray:
        # Beyond the last knot the cubes cancel. Continuing along the tangent there avoids losing digits to that.
        above = np.maximum(inside - knot, 0)
        return above * above * (above + 3 * beyond)

    restriction = cube(third) / (last - third)
    terms = [cube(knot) - restriction * (last - knot) for knot in (first, second)]
    return np.stack([np.ones_like(x), x, *terms])
