"""Evidence that censoring depends on the prediction in a way that the censoring model ignores."""

import jax.numpy as jnp
from jax import Array

from recalibrax.core.cox import CoxModel, Stays
from recalibrax.core.linalg import invert
from recalibrax.core.weighting import Weighting
from recalibrax.host.assessment.transition import LaidOut
from recalibrax.host.display import p_value
from recalibrax.host.errors import Note
from recalibrax.host.inference import chi_squared_test
from recalibrax.host.runtime import compiled, in_float64

SIGNIFICANT = 0.01  # strict, since it is checked for every category of every assessment


@in_float64()
def censoring_notes(laid_out: LaidOut) -> list[Note]:
    """The score test for adding the prediction, on its link scale, to the censoring model."""
    outcome = laid_out.outcome
    if outcome.weighting.censoring is None:
        return []
    sampling = outcome.subjects.sampling
    statistic = float(_score_test(outcome.weighting, laid_out.core.model.features, outcome.row_weights.cohort))
    test = chi_squared_test("score", statistic * sampling.sum() / (sampling**2).sum(), 1)
    if not test.p_value < SIGNIFICANT:
        return []
    message = (
        f"Censoring depends on the predicted risk of {laid_out.event!r} ({p_value(test.p_value)}), which the "
        "censoring model ignores, so the estimates may be biased. Use rx.Cox with the prediction's logit, or what "
        "drives it, among the covariates."
    )
    return [Note("censoring_depends_on_prediction", message)]


@compiled
def _score_test(weighting: Weighting, features: Array, cohort: Array) -> Array:
    model = weighting.censoring
    assert model is not None
    covariates, beta = model.sets.by_stay(jnp.where(cohort > 0, features[1], 0))[:, None], jnp.zeros(1)
    if isinstance(model, CoxModel):
        covariates, beta = jnp.hstack([model.covariates, covariates]), jnp.append(model.beta, beta)
    stays = Stays.of(model.sets, covariates, weighting.sampling[:, None])
    here = stays.expand(beta)
    return here.score @ invert(here.information, stays.scale, drop_flat=True).matrix @ here.score
