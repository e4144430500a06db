"""The posterior mode of an update, with the scales of its prior learned from the Laplace evidence."""

from typing import NamedTuple

import jax
import numpy as np

from recalibrax.core.bayes.grouped import GroupedLikelihood
from recalibrax.core.bayes.hierarchy import Hierarchy, Mode, Quadratic, log_posterior_of_scales
from recalibrax.host.base.columns import Factor
from recalibrax.host.base.runtime import compiled, in_float64
from recalibrax.host.data.outcome import Outcome
from recalibrax.host.data.sites import members_of
from recalibrax.host.model.design import Design
from recalibrax.host.update.adjustment import adjust_by_score
from recalibrax.host.update.mode import find_mode
from recalibrax.host.update.points import likelihoods
from recalibrax.host.update.priors import Adaptive, hierarchy_of
from recalibrax.host.update.scales import named

# Tighter than the posterior's, which must keep its intervals' level: this one has only to predict.
PRIOR = Adaptive(intercept=0.3, slope=0.15, shape=2.0)
# Of the overall latent scales: a model that is far off in one way is seldom right in the others.
CORRELATION = 0.8

_WIDE_START = 1.5  # of the latent scales; a search from narrow ones can miss a large fault
_LATENT_RANGE = -8.0, 8.0
_SETTLED = 1e-6
_EVIDENCE_ROUNDING = 1e-15  # relative; so small that the gradient decides when to stop
_MOST_ROUNDS = 30

_evidence = compiled(jax.value_and_grad(log_posterior_of_scales, has_aux=True))


class Shrunk(NamedTuple):
    """The parameters as they are reported."""

    overall: np.ndarray  # (P,)
    by_site: np.ndarray  # (G, P)
    scales: dict[str, float]
    adjusted: bool  # for weights or clusters


@in_float64()
def shrink(design: Design, outcome: Outcome, sites: Factor | None) -> Shrunk:
    layout = design.layout
    report = design.report.on_host()
    members = members_of(sites, outcome.n)
    adjustments = adjust_by_score(design, outcome, members)
    prior = hierarchy_of(PRIOR, layout, report.matrix, sites=sites is not None)
    for summed in likelihoods(design, outcome, members, adjustments):
        mode, latent = _alternate(summed.likelihood, prior)
        if summed.is_exact(np.asarray(mode.theta)):
            break
    return Shrunk(
        overall=report(np.asarray(mode.overall)),
        by_site=report(np.asarray(mode.theta)),
        scales={name: scale.item() for name, scale in named(prior, layout, latent).items()},
        adjusted=any(adjustment.rule != "none" for adjustment in adjustments),
    )


def _alternate(likelihood: GroupedLikelihood, prior: Hierarchy) -> tuple[Mode, np.ndarray]:
    """The mode given the scales, then the scales given the likelihood's expansion there, until neither moves."""
    groups, count = likelihood.shift.shape
    quadratic = Quadratic(np.zeros((groups, count)), np.zeros((groups, count, count)))  # type: ignore[arg-type]
    precision = _latent_precision(prior)
    latent = np.full(prior.size, _WIDE_START)
    mode = None
    for _ in range(_MOST_ROUNDS):
        (_, roots), _ = _evidence(latent, precision, prior, quadratic)
        earlier = mode
        mode = find_mode(likelihood, roots, earlier)
        if earlier is not None and np.abs(np.asarray(mode.theta) - np.asarray(earlier.theta)).max() < _SETTLED:
            break
        quadratic = jax.device_get(mode.quadratic)
        latent = _best_scales(latent, precision, prior, quadratic)
    assert mode is not None
    return mode, latent


def _latent_precision(prior: Hierarchy) -> np.ndarray:
    """The overall scales are correlated, and those between sites independent."""
    correlations = np.eye(prior.size)
    correlations[: prior.overall.size, : prior.overall.size] = CORRELATION
    np.fill_diagonal(correlations, 1)
    return np.linalg.inv(correlations)


def _best_scales(start: np.ndarray, precision: np.ndarray, prior: Hierarchy, quadratic: Quadratic) -> np.ndarray:
    from scipy.optimize import minimize

    def loss(latent: np.ndarray) -> tuple[float, np.ndarray]:
        (value, _), gradient = _evidence(latent, precision, prior, quadratic)
        return -float(value), -np.asarray(gradient)

    options = {"ftol": _EVIDENCE_ROUNDING, "gtol": _SETTLED}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=[_LATENT_RANGE] * len(start), options=options).x
