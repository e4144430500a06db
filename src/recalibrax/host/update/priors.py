"""The priors that users choose from, and their covariances over a model's parameters."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from recalibrax.core.bayes.hierarchy import Fixed, Hierarchy, Learned
from recalibrax.host.base.checks import check_between
from recalibrax.host.base.errors import InputError
from recalibrax.host.base.terms import argument
from recalibrax.host.model.layout import Layout

_RANGE = 1e-10, 1e5
_OPEN_SHAPE = 2.0  # leaves the order of magnitude to the data


@dataclass(frozen=True)
class _Scales:
    def __post_init__(self) -> None:
        for field in fields(self):
            object.__setattr__(self, field.name, check_between(field.name, getattr(self, field.name), *_RANGE))

    def scaled(self, factor: float) -> Self:
        """With every scale multiplied by `factor`."""
        low, high = 2 * _RANGE[0], _RANGE[1] / 2
        scales = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "shape"}
        return replace(self, **{name: min(max(factor * scale, low), high) for name, scale in scales.items()})


@dataclass(frozen=True)
class Normal(_Scales):
    """Independent normals around ideal calibration, with fixed standard deviations.

    The intercept is the one reported, at a log-ratio of 0, so this prior depends on the reference category.

    Attributes:
        intercept: The standard deviation of each intercept around 0.
        slope: That of each entry on the slope's diagonal, around 1.
        cross: That of the slope's other entries, and of any bends, around 0.

    Example:
        >>> print(Normal(slope=0.2))
        normal around the ideal, with standard deviations 1 (intercept), 0.2 (slope) and 0.25 (cross terms)
    """

    intercept: float = 1.0
    slope: float = 0.5
    cross: float = 0.25

    def __str__(self) -> str:
        return (
            f"normal around the ideal, with standard deviations {self.intercept:g} (intercept), "
            f"{self.slope:g} (slope) and {self.cross:g} (cross terms)"
        )

    def covariance(self, layout: Layout, report: np.ndarray) -> Fixed:
        """The prior's covariance over the sampled parameters, which `report` takes to those of the `layout`."""
        deviations = np.where(layout.ideal == 1, self.slope, self.cross)
        deviations[layout.positions("intercept")] = self.intercept
        upper: Any = np.linalg.qr(np.linalg.solve(report, np.diag(deviations)).T, mode="r")
        return Fixed(upper.T)


@dataclass(frozen=True)
class Adaptive(_Scales):
    """The default prior, which learns from the data how far each kind of miscalibration goes.

    The update sums a shift of each category at the cohort's mean log-ratios, one slope for all, a slope for each
    category, and cross terms. Each part is normal around no change, with its own unknown scale. Every category, the
    reference included, is treated alike. The level and the common slope, which real validations often find far from
    ideal, get the wider medians.

    Attributes:
        intercept: The prior median of the scale of the shifts.
        slope: That of the common slope's departure from 1.
        category: That of each category's own slope.
        cross: That of the cross terms.
        shape: How uncertain the first two scales are. With 1, 95% of the prior lies within a factor of 6 of the
            median. With 2, which the other scales have, the factor is 17.
        site_intercept: The prior median of how far sites differ in their shifts.
        site_slope: That of how far they differ in the common slope.

    Example:
        >>> print(Adaptive())
        adaptive, centred on ideal calibration, with scales learned from the data
        >>> Adaptive().scaled(2).slope
        1.0
    """

    intercept: float = 0.5
    slope: float = 0.5
    category: float = 0.05
    cross: float = 0.04
    shape: float = 1.0
    site_intercept: float = 0.15
    site_slope: float = 0.1

    def __str__(self) -> str:
        medians = "" if self == Adaptive() else f" ({self!r})"
        return f"adaptive, centred on ideal calibration, with scales learned from the data{medians}"

    def covariance(self, layout: Layout, report: np.ndarray) -> Learned:
        """Each part's covariance over the parameters of the `layout`, with the prior of its scale."""
        sized_by = [part.median for part in layout.definition.prior_parts(layout.destinations).values()]
        medians = [getattr(self, name) for name in sized_by]
        shapes = [self.shape if name in ("intercept", "slope") else _OPEN_SHAPE for name in sized_by]
        covariances = np.stack(list(components(layout).values()))
        return Learned(covariances, np.array(medians), np.array(shapes))  # type: ignore[arg-type]

    def between_sites(self) -> "Adaptive":
        """The prior of each site's departure from the average site."""
        return replace(self, intercept=self.site_intercept, slope=self.site_slope, shape=_OPEN_SHAPE)


@dataclass(frozen=True)
class NumPyro:
    """One's own prior, as a NumPyro model. It cannot be combined with groups.

    Attributes:
        model: A function `model(intercept, slope)` that gets the ideal values of the free parameters, and returns a
            draw of both in the same shapes, from continuous distributions. The intercept is a scalar for one column,
            else (K,). The slope is a scalar for one column and for the form "common", (K,) for "diagonal", (K, K) for
            "full", and None for "intercept". A form with bends passes them as a third argument, a vector, and expects
            it back.

    Example:
        >>> import numpyro
        >>> from numpyro.distributions import Gamma, Normal
        >>> def positive_slope(intercept, slope):
        ...     return numpyro.sample("a", Normal(intercept, 1)), numpyro.sample("b", Gamma(4, 4 / slope))
        >>> print(NumPyro(positive_slope))
        the NumPyro model positive_slope
    """

    model: Callable[..., tuple[Any, ...]]

    def __post_init__(self) -> None:
        if not callable(self.model) or isinstance(self.model, type) or hasattr(self.model, "log_prob"):
            raise InputError(
                f"{argument('prior')} must be None, rx.priors.Normal(...), rx.priors.Adaptive(...), or a NumPyro model "
                f"that takes the ideal intercept and slope and returns a draw of both, not {self.model!r:.60}."
            )

    def __str__(self) -> str:
        return f"the NumPyro model {getattr(self.model, '__name__', type(self.model).__name__)}"


Prior = Normal | Adaptive | NumPyro


def as_prior(prior: Any) -> Prior:
    if prior is None:
        return Adaptive()
    return prior if isinstance(prior, Prior) else NumPyro(prior)


def hierarchy_of(prior: Normal | Adaptive, layout: Layout, report: np.ndarray, *, sites: bool) -> Hierarchy:
    between = (prior if isinstance(prior, Adaptive) else Adaptive()).between_sites()
    return Hierarchy(prior.covariance(layout, report), between.covariance(layout, report) if sites else None)


def components(layout: Layout) -> dict[str, np.ndarray]:
    """The covariance (P, P) of theta from each part of the adaptive prior, scaled so that its largest variance is 1."""
    covariances = {}
    for name, part in layout.definition.prior_parts(layout.destinations).items():
        features = part.directions.shape[2]
        directions = np.tensordot(part.directions, layout.basis[:, :features], 2)
        covariances[name] = directions.T @ directions / (directions**2).sum(0).max()
    return covariances
