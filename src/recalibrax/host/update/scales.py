"""What follows from draws of a hierarchy's latent scales (..., S)."""

from typing import Any

import numpy as np

from recalibrax.core.bayes.hierarchy import Fixed, Hierarchy, Learned
from recalibrax.host.model.layout import Layout


def named(hierarchy: Hierarchy, layout: Layout, latent: np.ndarray) -> dict[str, np.ndarray]:
    """The scales under the names of the prior's parts. Those of the groups' departures begin with "between_"."""
    own, rest = _split(hierarchy, latent)
    found = {}
    for prefix, covariance, part in (("", hierarchy.overall, own), ("between_", hierarchy.between, rest)):
        if isinstance(covariance, Learned):
            scales = _scales(covariance, part)
            for index, name in enumerate(layout.definition.prior_parts(layout.destinations)):
                found[prefix + name] = np.ascontiguousarray(scales[..., index])
    return found


def new_group(
    hierarchy: Hierarchy, latent: np.ndarray, report: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A new group's departure in theta, and the reported parameters' standard deviations between groups."""
    between = hierarchy.between
    _, rest = _split(hierarchy, latent)
    assert between is not None
    variances = np.einsum("pi,cij,pj->cp", report, between.components, report, optimize=True)
    return _draw(between, rest, rng), np.sqrt(_scales(between, rest) ** 2 @ variances)


def draw_prior(
    hierarchy: Hierarchy, count: int, groups: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The overall theta (count, P) and each group's (count, G, P)."""
    own, rest = _split(hierarchy, rng.standard_normal((count, hierarchy.size)))
    overall = _draw(hierarchy.overall, own, rng)
    if hierarchy.between is None:
        return overall, overall[:, None]
    return overall, overall[:, None] + _draw(hierarchy.between, np.repeat(rest[:, None], groups, 1), rng)


def log_prior(hierarchy: Hierarchy, latent: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """The top level of the prior, which is what a sensitivity analysis varies: the log scales, and a fixed normal."""
    shapes = np.concatenate([np.zeros(0), *(part.shapes for part in hierarchy if isinstance(part, Learned))])
    total = (np.log1p((latent * shapes / 2) ** 2) - latent**2).sum(-1) / 2
    if isinstance(hierarchy.overall, Fixed):
        total = total - ((overall @ np.linalg.inv(hierarchy.overall.lower).T) ** 2).sum(-1) / 2
    return total


def _split(hierarchy: Hierarchy, latent: np.ndarray) -> list[np.ndarray]:
    return np.split(latent, [hierarchy.overall.size], -1)


def _scales(covariance: Learned, latent: Any) -> np.ndarray:
    return np.asarray(covariance.scales(latent))


def _draw(covariance: Fixed | Learned, latent: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    shape = latent.shape[:-1]
    if isinstance(covariance, Fixed):
        return rng.standard_normal((*shape, len(covariance.lower))) @ np.asarray(covariance.lower).T
    parts = [
        rng.multivariate_normal(np.zeros(len(part)), part, shape, method="eigh")
        for part in np.asarray(covariance.components)
    ]
    return np.einsum("...c,c...p->...p", _scales(covariance, latent), np.array(parts))
