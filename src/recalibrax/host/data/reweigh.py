"""Where an outcome meets predictions: the default weights come to depend on them, and any others are tested."""

from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import Array

from recalibrax.core.cox import CoxModel, Stays
from recalibrax.core.newton import Expansion
from recalibrax.core.weighting import Weighting
from recalibrax.host.base.display import p_value
from recalibrax.host.base.errors import Note
from recalibrax.host.base.estimates import Test, chi_squared_test
from recalibrax.host.base.runtime import compiled, in_float64, put
from recalibrax.host.base.target import NONE
from recalibrax.host.base.terms import feature
from recalibrax.host.data.by_risk import RiskScores, risk_groups
from recalibrax.host.data.outcome import DEPENDENT_CENSORING, Outcome
from recalibrax.host.data.predictions import Predictions

SIGNIFICANT = 0.01  # strict, since every result is checked
_COARSE = 0.2  # the share of the ranks' variance left within groups, past which they may miss a dependence
_ALIASED = 1e-9


def reweighed(outcome: Outcome, *models: Predictions) -> Outcome:
    """The outcome to use with these predictions. Several `models` are rivals for one category, and share weights."""
    follow_up = outcome.subjects.follow_up
    plan = outcome.subjects.censoring
    if outcome.weighting.censoring is None or follow_up is None:
        return outcome
    scores = RiskScores.together([_scores(each, outcome) for each in models])
    remedy = f"Use the default, {feature('ByRisk', 'rx.ByRisk()')}, or add what drives the risk to the censoring model."
    if plan.by_risk:
        stratum = follow_up._replace(risk_group=None).strata(plan.strata)
        groups = risk_groups(follow_up, stratum, scores, outcome.subjects.sampling)
        outcome = outcome.in_risk_groups(groups)
        if _share_within(stratum, groups) <= _COARSE:
            return outcome
        remedy = (
            "Too few are followed to the horizon for finer groups of risk. Shorten the horizon, use fewer strata, or "
            "give the prediction's logit to a Cox model of censoring."
        )
    notes = [note for note in outcome.notes if note.code != DEPENDENT_CENSORING]
    test = dependence_test(outcome, scores)
    if test is not None and test.p_value < SIGNIFICANT:
        message = (
            f"Censoring depends on the predicted risk ({p_value(test.p_value)}) in a way that the censoring model "
            f"ignores, so the estimates may be biased. {remedy}"
        )
        notes.append(Note(DEPENDENT_CENSORING, message))
    return replace(outcome, notes=tuple(notes))


@in_float64()
def dependence_test(outcome: Outcome, scores: RiskScores) -> Test | None:
    """The score test for adding the predictions to the censoring model; None if they add nothing to its terms."""
    own = scores.take(outcome.kept).terms()
    terms = np.zeros((len(own), outcome.n))
    terms[:, outcome.kept] = own
    _, score, information = map(np.asarray, _expand_with(outcome.weighting, put(terms, outcome.size)))
    sampling = outcome.subjects.sampling
    fitted = len(score) - len(terms)
    flat = _ALIASED * sampling.sum()
    variances, axes = np.linalg.eigh(information)
    spanned = variances > flat
    added = int(spanned.sum() - (np.linalg.eigvalsh(information[:fitted, :fitted]) > flat).sum())
    statistic = ((score @ axes[:, spanned]) ** 2 / variances[spanned]).sum()
    return chi_squared_test("score", statistic * sampling.sum() / (sampling @ sampling), added) if added > 0 else None


def _scores(predictions: Predictions, outcome: Outcome) -> RiskScores:
    """They do not depend on which category is the reference."""
    coding = predictions.coding
    probabilities = predictions.probabilities
    if predictions.why_separate:
        risks = [risk for label, risk in zip(coding.categories, probabilities, strict=True) if label != NONE]
        return RiskScores.together([RiskScores.of(np.stack([1 - risk, risk]), 0) for risk in risks])
    preferred = coding.categories if coding.single else (NONE, outcome.target.origin, min(coding.categories, key=str))
    staying = next(label for label in preferred if label in coding.categories)
    return RiskScores.of(probabilities, coding.categories.index(staying))


def _share_within(stratum: np.ndarray, groups: np.ndarray) -> float:
    """A group that holds a share s of its stratum keeps s squared of the variance of the ranks."""
    stratum = np.unique(stratum, return_inverse=True)[1] if stratum.any() else stratum
    width = groups.max() + 1
    sizes = np.bincount(stratum * width + groups, minlength=(stratum.max() + 1) * width).reshape(-1, width)
    return float((sizes * (sizes / sizes.sum(1, keepdims=True)) ** 2).sum() / sizes.sum())


@compiled
def _expand_with(weighting: Weighting, terms: Array) -> Expansion:
    model = weighting.censoring
    assert model is not None
    covariates = model.sets.by_stay(terms.T)
    beta = jnp.zeros(len(terms))
    if isinstance(model, CoxModel):
        covariates = jnp.hstack([model.covariates, covariates])
        beta = jnp.append(model.beta, beta)
    return Stays.of(model.sets, covariates, weighting.sampling[:, None]).expand(beta)
