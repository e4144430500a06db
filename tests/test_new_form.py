"""A form that is not linear, and learns a setting, works everywhere once it is defined and registered."""

import json
from typing import get_args

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special

import recalibrax as rx
from recalibrax.core.forms import FORMS, FormName, Parameter, PriorPart
from recalibrax.core.forms.linear import Diagonal
from recalibrax.core.statistics import FromAnchor, OnNodes

N = 1000
BUILT_IN = tuple(FORMS)


class Hinge(Diagonal):
    """Each destination's slope changes at a knot, the weighted mean of its own log-ratio."""

    name = "hinge"
    description = "an intercept for each outcome and a slope that changes at its mean log-ratio"

    def bend_count(self, destinations):
        return destinations

    def bend_parameters(self, destinations):
        return [Parameter("bend", (j,), ((j, 1 + destinations + j),)) for j in range(destinations)]

    def bends(self, log_ratios, settings):
        return (log_ratios - settings["knots"][:, None]).clip(0)

    def bend_names(self, log_ratios, settings):
        return [f"max({name} - {knot:.4f}, 0)" for name, knot in zip(log_ratios, settings["knots"], strict=True)]

    def learn(self, log_ratios, weights):
        return {"knots": np.average(log_ratios, 1, weights)}

    def settings_shapes(self, destinations):
        return {"knots": (destinations,)}

    def breaks(self, settings):
        return settings["knots"]

    def prior_parts(self, destinations):
        each_bend = np.moveaxis(self.basis(destinations), 2, 0)[-destinations:]
        return super().prior_parts(destinations) | {"bend": PriorPart(each_bend, "slope")}


@pytest.fixture(scope="module", autouse=True)
def _registered():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(FORMS, Hinge.name, Hinge())
        yield


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(0)
    logits = rng.normal(-1, 1.2, N)
    truth = special.expit(-1.2 + 0.1 * logits + 1.8 * np.maximum(logits + 1, 0))
    return special.expit(logits), (rng.random(N) < truth).astype(int)


@pytest.fixture(scope="module")
def fit(cohort):
    return rx.recalibrate(*cohort, form="hinge")


def design(risks, fitted_on):
    logits = special.logit(risks)
    return np.column_stack([np.ones(len(logits)), logits, np.maximum(logits - special.logit(fitted_on).mean(), 0)])


def logistic(events, features):
    return sm.GLM(events, features, sm.families.Binomial()).fit(tol=1e-12, cov_type="HC0")


def test_the_type_names_every_registered_form():
    assert get_args(FormName) == BUILT_IN


def test_fit_matches_statsmodels(cohort, fit):
    risks, events = cohort
    reference = logistic(events, design(risks, risks))
    assert fit.parameters == ("intercept", "slope", "bend")
    assert_allclose(fit.coefficients, reference.params, atol=1e-8)
    assert_allclose(fit.to_frame()["se"], reference.bse, atol=1e-8)
    assert_allclose([fit.intercept, fit.slope, *fit["bend"].value], reference.params, atol=1e-8)
    assert fit.lr_test.df == 3
    assert f"{reference.params[2]:.4f} max(logit(p) - {special.logit(risks).mean():.4f}, 0)" in fit.equation()
    assert "hinge form" in fit.summary()


def test_new_subjects_are_predicted_with_the_learned_knot(cohort, fit):
    new = np.array([0.05, 0.3, 0.6, 0.8])
    assert_allclose(fit.predict(new), special.expit(design(new, cohort[0]) @ fit.coefficients), atol=1e-12)


def test_the_knot_is_saved_and_checked(cohort, fit, tmp_path):
    risks, events = cohort
    path = tmp_path / "model.json"
    fit.save(path)
    assert np.array_equal(rx.load(path).predict(risks[:5]), fit.predict(risks[:5]))
    saved = json.loads(path.read_text())
    assert saved["model"].pop("settings") == {"knots": [pytest.approx(special.logit(risks).mean())]}
    path.write_text(json.dumps(saved))
    with pytest.raises(rx.InputError, match=r"damaged.*knots"):
        rx.load(path)
    rx.recalibrate(risks, events).save(path)
    assert "settings" not in json.loads(path.read_text())["model"]


@pytest.mark.parametrize("shortcut", [OnNodes, FromAnchor])
def test_bootstrap_matches_literal_refits(cohort, shortcut, monkeypatch):
    risks, events = cohort
    if shortcut is FromAnchor:
        monkeypatch.setattr(Hinge, "breaks", lambda *_: None)
    fit = rx.recalibrate(risks, events, form="hinge")
    counts = np.random.default_rng(1).multinomial(N, np.full(N, 1 / N), 4)
    draws = fit.bootstrap(counts=counts).draws
    resamples = [np.repeat(np.arange(N), row) for row in counts]
    refits = [logistic(events[rows], design(risks[rows], risks)).params for rows in resamples]
    assert isinstance(fit.data.shortcut, shortcut)
    assert_allclose(np.column_stack([draws["intercept"], draws["slope"], draws["bend"]]), refits, atol=1e-5)


def test_update_is_the_mode_under_its_learned_scales(cohort, tmp_path):
    risks, events = cohort
    update = rx.update(risks, events, form="hinge")
    features = design(risks, risks)
    updated = special.expit(features @ update.coefficients)
    # The prior is on the shift at the mean log odds, the slope less 1, and the bend.
    centre = features[:, 1].mean()
    intercept, slope, bend = update.coefficients
    departure = np.array([intercept + (slope - 1) * centre, slope - 1, bend])
    score = (events - updated) @ (features - [0, centre, 0])
    scales = np.array([update.record.scales[name] for name in ("intercept", "slope", "bend")])
    assert bend > 1
    assert_allclose(score, departure / scales**2, atol=1e-3)
    update.save(tmp_path / "model.json")
    assert_allclose(rx.load(tmp_path / "model.json").predict(risks), updated, atol=1e-12)


def test_posterior_under_a_wide_prior_is_the_likelihood(cohort, fit, tmp_path):
    risks, events = cohort
    post = rx.posterior(risks, events, form="hinge", prior=rx.priors.Normal(50, 50, 50), method="laplace", draws=500)
    draws = post.record.values.reshape(-1, 3)
    assert_allclose(post.record.pull.unpenalised, fit.coefficients, atol=1e-6)
    assert_allclose(post.coefficients, fit.coefficients, atol=0.03)
    assert_allclose(draws.std(0), fit.model_se, rtol=0.1)
    post.save(tmp_path / "model.json")
    mean = special.expit(draws @ design(risks, risks).T).mean(0)
    assert_allclose(rx.load(tmp_path / "model.json").predict(risks), mean, atol=1e-12)
    assert post.draws["bend"].shape == (4, 500, 1)


def test_cross_validation_scores_it_beside_the_others(cohort):
    risks, events = cohort
    validation = rx.cross_validate(risks, events, folds=3, form="hinge")
    features = design(risks, risks)
    expected = np.empty(N)
    for number in range(3):
        left_out = validation.fold == number
        expected[left_out] = logistic(events[~left_out], features[~left_out]).predict(features[left_out])
    assert list(validation.held_out) == ["none", "shrunk", "intercept", "full", "hinge"]
    assert_allclose(validation.held_out["hinge"].probabilities[1], expected, atol=1e-7)
    assert validation.difference("hinge", "full").upper < 0


def test_joint_fit_solves_its_score_equations():
    cohort = rx.simulate.competing_risks(N, [0.25, 0.2], seed=2)
    fit = rx.recalibrate(cohort.predictions, cohort.outcome(), form="hinge")
    updated = fit.predict(cohort.predictions)
    assert fit.parameters[-2:] == ("bend[1]", "bend[2]")
    for destination in (1, 2):
        log_ratio = np.log(cohort.predictions[destination] / cohort.predictions["none"])
        features = np.stack([np.ones(N), log_ratio, np.maximum(log_ratio - log_ratio.mean(), 0)])
        assert_allclose(features @ ((cohort.category == destination) - updated[destination]), 0, atol=1e-8)


def test_it_is_refused_where_a_result_holds_only_an_intercept_and_a_slope(cohort):
    with pytest.raises(rx.InputError, match="`form` must be one of"):
        rx.functional.recalibrate(*cohort, form="hinge")
    with pytest.raises(rx.InputError, match="`form` must be one of"):
        rx.study(100, form="hinge")
